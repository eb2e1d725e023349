// {"family": "bits", "tolerance": 0, "out": {"elem": "bits", "stride": 8, "extent": 8}, "a": {"elem": "bits", "stride": 64, "extent": 64}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// A word with a bit for each quotation mark.
#include <stddef.h>
#include <stdint.h>

void kernel(uint64_t *out, const uint8_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint64_t marks = 0;
    for (int k = 0; k < 64; k++) marks |= (uint64_t)(a[64 * i + k] == '"') << k;
    out[i] = marks;
  }
}
