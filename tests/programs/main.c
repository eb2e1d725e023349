#include <stdarg.h>
#include <stdio.h>

#include "vectors.h"

#define SHOW(label, vector, lanes) \
  do { \
    __auto_type shown = vector; \
    printf("%s", label); \
    for (int n = 0; n < lanes; n++) printf(" %a", (double)shown[n]); \
    puts(""); \
  } while (0)

#define DEFINE(T, lanes) \
  T main_##T(signed char n, T x, double scale, T y) { \
    x[0] += n + (int)scale; \
    return x - y; \
  } \
  static T ramp_##T(int start) { \
    T x; \
    for (int n = 0; n < lanes; n++) x[n] = (start + 7 * n) % 11; \
    return x; \
  }
EACH_TYPE(DEFINE)

float main_variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  f8 product = 1;
  while (count--) product *= va_arg(list, f8);
  va_end(list);
  return product[1] + product[6];
}

int main(void) {
#define CALL(T, lanes) SHOW(#T, library_##T(ramp_##T(1), 3, ramp_##T(4), main_##T), lanes);
  EACH_TYPE(CALL)
  f8 x = ramp_f8(2);
  SHOW("many", many(x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9), 8);
  SHOW("wrapped", wrapped((Wrapped){x}).only, 8);
  Mixed result = mixed((Mixed){5, ramp_f24(3), ramp_i7(6)});
  SHOW("wide", result.wide, 24);
  SHOW("odd", result.odd, 7);
  SHOW("recursive", recursive(ramp_i7(1), 4), 7);
  printf("%d %a\n", result.tag, variadic(3, x, x * 2, x - 1));
}
