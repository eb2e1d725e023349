// {"family": "maps", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 2, "extent": 2}}
// The normalized difference of two bands, as a byte.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *index, const uint16_t *infrared, const uint16_t *red, size_t n) {
  for (size_t i = 0; i < n; i++) {
    if (infrared[i] == 0 || red[i] == 0) {
      index[i] = 255;
      continue;
    }
    float ratio = (float)(infrared[i] - red[i]) / (infrared[i] + red[i]);
    index[i] = (uint8_t)(100 * ratio + 100);
  }
}
