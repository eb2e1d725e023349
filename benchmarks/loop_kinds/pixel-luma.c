// {"family": "pixel", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// A weighted sum of three of four channels.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const void *b, int n) {
  for (int i = 0; i < n; i++, a += 4) out[i] = (25 * a[0] + 129 * a[1] + 66 * a[2] + 0x1080) >> 8;
}
