// {"family": "camera", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 2, "extent": 10}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Replaces a pixel that stands far from both neighbours of its colour.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *out, const uint16_t *in, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int left = in[i], here = in[i + 2], right = in[i + 4];
    int high = left > right ? left : right, low = left < right ? left : right;
    out[i] = here > high + 900 || here < low - 900 ? (left + right + 1) / 2 : here;
  }
}
