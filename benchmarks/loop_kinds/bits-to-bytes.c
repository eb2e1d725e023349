// {"family": "bits", "tolerance": 0, "out": {"elem": "bits", "stride": 8, "extent": 8}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// A bitmap as black and white bytes.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *restrict out, const uint8_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++)
    for (int c = 0; c < 8; c++) out[8 * i + c] = a[i] & 0x80 >> c ? 255 : 0;
}
