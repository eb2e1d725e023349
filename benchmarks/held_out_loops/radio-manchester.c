// {"family": "radio", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Each bit becomes two.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *line, const uint8_t *bytes, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint16_t code = 0;
    for (int bit = 0; bit < 8; bit++) code |= (bytes[i] >> bit & 1 ? 2 : 1) << 2 * bit;
    line[i] = code;
  }
}
