// {"family": "print", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 8, "extent": 8}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// An ordered dither, eight pixels to a byte.
#include <stddef.h>
#include <stdint.h>

static const uint8_t thresholds[8] = {16, 144, 48, 176, 80, 208, 112, 240};
void kernel(uint8_t *dots, const uint8_t *grey, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint8_t byte = 0;
    for (int k = 0; k < 8; k++)
      if (grey[8 * i + k] < thresholds[k]) byte |= 0x80 >> k;
    dots[i] = byte;
  }
}
