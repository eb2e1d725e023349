// {"family": "camera", "tolerance": 0, "out": {"elem": "bits", "stride": 8, "extent": 8}, "a": {"elem": "bits", "stride": 5, "extent": 5}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Four pixels of ten bits in five bytes.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *pixels, const uint8_t *raw, const void *unused, size_t n) {
  while (n--) {
    for (int k = 0; k < 4; k++) *pixels++ = raw[k] << 2 | (raw[4] >> 2 * k & 3);
    raw += 5;
  }
}
