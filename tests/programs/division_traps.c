/* Integer division raises no floating-point exception that a program would unmask. */
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>

#define CHECK(T, N)                                                                    \
  {                                                                                    \
    typedef T V __attribute__((ext_vector_type(N), aligned(1)));                       \
    T a[N], b[N], out[N];                                                              \
    V x, y;                                                                            \
    for (int i = 0; i < N; i++) a[i] = 100 + i, b[i] = 7 + i;                          \
    feclearexcept(FE_ALL_EXCEPT);                                                      \
    escape(a, b, out);                                                                 \
    for (int i = 0; i < N; i++) x[i] = a[i], y[i] = b[i];                              \
    x /= y;                                                                            \
    for (int i = 0; i < N; i++) out[i] = x[i];                                         \
    escape(a, b, out);                                                                 \
    if (fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW) || out[0] != 14)         \
      printf("%s x %d\n", #T, N);                                                      \
  }
#define LENGTHS(T) CHECK(T, 2) CHECK(T, 3) CHECK(T, 6) CHECK(T, 7) CHECK(T, 10) CHECK(T, 18)

static void ignore(void *a, void *b, void *out) {}
static void (*volatile escape)(void *, void *, void *) = ignore;

int main(void) {
  LENGTHS(signed char) LENGTHS(unsigned short) LENGTHS(int) LENGTHS(unsigned)
  LENGTHS(long) LENGTHS(unsigned long)
}
