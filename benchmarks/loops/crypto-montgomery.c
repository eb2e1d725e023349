// {"family": "crypto", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 2, "extent": 2}}
// Products of lattice coefficients modulo 3329, in Montgomery's form.
#include <stddef.h>
#include <stdint.h>

enum { Q = 3329, Q_INVERSE = -3327 };

static int16_t reduce(int32_t x) {
  int16_t t = (int16_t)x * Q_INVERSE;
  return (x - (int32_t)t * Q) >> 16;
}

void kernel(int16_t *out, const int16_t *a, const int16_t *b, size_t n) {
  for (unsigned i = 0; i < n; i++) out[i] = reduce((int32_t)a[i] * b[i]);
}
