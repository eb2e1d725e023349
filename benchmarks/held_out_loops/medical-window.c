// {"family": "medical", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Hounsfield units to grey.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *grey, const int16_t *units, const int16_t *settings, size_t n) {
  int width = 20000 + (n & 255), low = -9000;
  for (size_t i = 0; i < n; i++) {
    if (units[i] <= low) grey[i] = 0;
    else if (units[i] >= low + width) grey[i] = 255;
    else grey[i] = (units[i] - low) * 255 / width;
  }
}
