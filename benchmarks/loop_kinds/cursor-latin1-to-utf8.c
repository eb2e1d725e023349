// {"family": "cursor", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Each character takes one byte or two.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint8_t c = a[i];
    if (c < 0x80) {
      *out++ = c;
    } else {
      *out++ = 0xc0 | c >> 6;
      *out++ = 0x80 | (c & 63);
    }
  }
}
