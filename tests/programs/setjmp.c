#include <setjmp.h>
#include <stdio.h>
typedef int V __attribute__((ext_vector_type(64), aligned(4)));
static jmp_buf back;
__attribute__((noinline)) void reject(int x) { if (x) longjmp(back, 1); }
__attribute__((noinline)) int f(const V *p, int i, int j, int k) {
  V saved = *p;
  saved[i] = 7;                 /* `saved` is never changed after setjmp, so C keeps its value */
  if (setjmp(back)) return saved[j];
  V trial = saved;
  trial[j] = -999;
  reject(trial[k]);
  return 0;
}
int main(void) { V v; for (int n = 0; n < 64; n++) v[n] = 100 + n; printf("%d\n", f(&v, 1, 5, 9)); }
