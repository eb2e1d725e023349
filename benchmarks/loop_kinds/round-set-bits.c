// {"family": "round", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Eight iterations share a byte.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const int32_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++)
    if (a[i] > 0) out[i / 8] |= 1 << i % 8;
}
