// {"family": "camera", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 2, "extent": 2}}
// Divides out the sensor's uneven gain.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *out, const uint16_t *frame, const uint16_t *flat, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint32_t level = flat[i] ? (uint32_t)frame[i] * 4096 / flat[i] : 0;
    out[i] = level > 65535 ? 65535 : level;
  }
}
