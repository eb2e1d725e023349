#include <stdio.h>
typedef int Row __attribute__((vector_size(4096), aligned(4)));
/* A tiny threaded interpreter. One of its labels is called `rest`. */
__attribute__((noinline)) int run(const unsigned char *code, Row *restrict acc, const Row *restrict row) {
  static void *const ops[] = {&&add, &&rest, &&stop};
  int naps = 0;
  goto *ops[*code++];
add:
  *acc += *row;
  goto *ops[*code++];
rest:
  naps++;
  goto *ops[*code++];
stop:
  return naps;
}
static Row acc, row;
int main(void) { row += 1; const unsigned char code[] = {0, 1, 1, 1, 2}; int naps = run(code, &acc, &row); printf("naps=%d acc=%d\n", naps, acc[0]); }
