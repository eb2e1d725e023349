// Compares a kernel with libmvec's double function NAME on every float, for math_accuracy.py.
// One reference value serves both x and -x, and arguments are kept off libmvec's slow paths.
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef double Doubles __attribute__((ext_vector_type(4)));
typedef float Floats __attribute__((ext_vector_type(4)));
typedef int64_t Longs __attribute__((ext_vector_type(4)));
typedef void Kernel(float *out, const float *x, const float *y, int64_t count);

#define JOIN(a, b) a##b
#define NAMED(prefix, name) JOIN(prefix, name)
#define REFERENCE NAMED(_ZGVdN4v_, NAME)
#define IS(name) (NAMED(is_, NAME) == is_##name)
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
#define abs __builtin_elementwise_abs

enum { is_exp, is_exp2, is_log, is_log2, is_sin, is_cos, is_tanh, is_erf };
enum { BLOCK = 2048 };
Doubles REFERENCE(Doubles);

// The right results for a size, and for its negation.
static void expect(Doubles size, Doubles wanted[2]) {
  if (IS(exp) || IS(exp2)) {
    wanted[0] = REFERENCE(min(size, (Doubles)200));
    wanted[1] = 1 / wanted[0];
  } else {
    wanted[0] = REFERENCE(size);
    wanted[1] = IS(cos) ? wanted[0] : -wanted[0];
    if (IS(log) || IS(log2)) wanted[1] = size == 0 ? wanted[0] : (Doubles)NAN;
  }
  for (int side = 0; side < 2; side++) wanted[side] = size == size ? wanted[side] : size;
}

// A wrong NaN or sign counts as infinite. An infinity counts as 2^128.
static Doubles error_of(Doubles got, Doubles wanted) {
  Doubles overflow = 0x1p128, exact = max(min(wanted, overflow), -overflow);
  Doubles binade = (Doubles)((Longs)exact & 0x7FF0000000000000);
  Doubles ulp = min(max(binade, (Doubles)0x1p-126), (Doubles)0x1p127) * 0x1p-23;
  Doubles error = abs(max(min(got, overflow), -overflow) - exact) / ulp;
  Longs is_wrong = (((Longs)got ^ (Longs)wanted) < 0) | (got != got);
  is_wrong = wanted == wanted ? is_wrong : got == got;
  return is_wrong ? (Doubles)INFINITY : wanted == wanted ? error : (Doubles)0;
}

double worst_error(Kernel *kernel, int stride, float *where) {
  static _Alignas(32) float x[2][BLOCK], got[2][BLOCK];
  double worst = 0;
  for (uint64_t start = 0; start < 1u << 31; start += (uint64_t)BLOCK * stride) {
    for (uint32_t n = 0; n < BLOCK; n++) {
      uint32_t bits = (start + (uint64_t)n * stride) & 0x7FFFFFFF;
      memcpy(&x[0][n], &bits, sizeof bits);
      x[1][n] = -x[0][n];
    }
    kernel(got[0], x[0], x[0], 2 * BLOCK);
    for (int n = 0; n < BLOCK; n += 4) {
      Doubles wanted[2];
      expect(__builtin_convertvector(*(Floats *)&x[0][n], Doubles), wanted);
      for (int side = 0; side < 2; side++) {
        Doubles results = __builtin_convertvector(*(Floats *)&got[side][n], Doubles);
        Doubles errors = error_of(results, wanted[side]);
        if (!__builtin_reduce_or(errors > worst)) continue;
        for (int lane = 0; lane < 4; lane++)
          if (errors[lane] > worst) worst = errors[lane], *where = x[side][n + lane];
      }
    }
  }
  return worst;
}
