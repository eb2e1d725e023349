// {"family": "plain", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 2, "extent": 2}}
// Two channels into one stream, which LLVM does as well as can be done.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *out, const uint16_t *left, const uint16_t *right, size_t n) {
  for (size_t i = 0; i < n; i++) {
    out[2 * i] = left[i];
    out[2 * i + 1] = right[i];
  }
}
