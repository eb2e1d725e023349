#include <stdarg.h>

#include "vectors.h"

#define DEFINE(T, lanes) \
  static __attribute__((noinline)) T hidden_##T(T x, T y) { return x * y + x / (y * y + 1); } \
  T library_##T(T x, short n, T y, T (*callback)(signed char, T, double, T)) { \
    T sum = hidden_##T(x, y); \
    for (int i = 0; i < n; i++) { \
      sum += main_##T(-i, sum, 2, y) - callback(i, y, 1, x); \
      sum[i * 5 % lanes] = x[i % lanes]; \
    } \
    return sum; \
  }
EACH_TYPE(DEFINE)

f8 many(f8 a, f8 b, f8 c, f8 d, f8 e, f8 f, f8 g, f8 h, f8 i, f8 j) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j.s76543210;
}

Wrapped wrapped(Wrapped x) { return (Wrapped){x.only * x.only}; }

Mixed mixed(Mixed x) {
  x.wide = x.wide * x.tag + constructed;
  x.odd %= x.tag++;
  return x;
}

float variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  f8 sum = 0;
  while (count--) sum += va_arg(list, f8);
  va_end(list);
  return sum[0] + sum[7] + main_variadic(2, sum, sum + 1);
}

i7 recursive(i7 x, int depth) { return depth ? recursive(x * 3, depth - 1) - (x >> 1) : x; }

f24 constructed = 1;
static volatile float three = 3;
__attribute__((constructor)) static void construct(void) { constructed *= three; }
