// {"family": "fork", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// Gray with alpha, over a background that shows where the alpha is low.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *restrict out, const uint8_t *a, const uint8_t *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = a[2 * i + 1] > 127 ? a[2 * i] : b[i];
}
