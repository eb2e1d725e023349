// {"family": "print", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 3, "extent": 3}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Takes the black out.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *cmyk, const uint8_t *rgb, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int most = rgb[3 * i];
    if (rgb[3 * i + 1] > most) most = rgb[3 * i + 1];
    if (rgb[3 * i + 2] > most) most = rgb[3 * i + 2];
    for (int c = 0; c < 3; c++) cmyk[4 * i + c] = most ? (most - rgb[3 * i + c]) * 255 / most : 0;
    cmyk[4 * i + 3] = 255 - most;
  }
}
