// {"family": "compress", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 8}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// How many bytes the differences of a series take as zigzag varints.
#include <stddef.h>
#include <stdint.h>

void kernel(uint64_t *out, const uint32_t *a, const void *b, size_t n) {
  uint64_t bytes = 0;
  uint32_t previous = 0;
  for (size_t i = 0; i < n; i++) {
    uint32_t delta = a[i] - previous;
    uint32_t code = delta << 1 ^ (uint32_t)((int32_t)delta >> 31);
    bytes += code < 1 << 7 ? 1 : code < 1 << 14 ? 2 : code < 1 << 21 ? 3 : code < 1 << 28 ? 4 : 5;
    previous = a[i];
  }
  *out = bytes;
}
