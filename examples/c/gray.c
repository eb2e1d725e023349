#include <stddef.h>
#include <stdint.h>

void gray(uint8_t *out, const uint8_t *rgb, size_t n) {
  for (size_t i = 0; i < n; i++)
    out[i] = (54 * rgb[3 * i] + 183 * rgb[3 * i + 1] + 19 * rgb[3 * i + 2] + 128) >> 8;
}
