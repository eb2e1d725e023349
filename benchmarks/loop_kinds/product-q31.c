// {"family": "product", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 4, "extent": 4}}
// Rounded products of fractions of 31 bits.
#include <stddef.h>
#include <stdint.h>

void kernel(int32_t *out, const int32_t *a, const int32_t *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = ((int64_t)a[i] * b[i] + (1 << 30)) >> 31;
}
