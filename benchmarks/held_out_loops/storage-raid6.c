// {"family": "storage", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// The Q syndrome of RAID 6, for one more disk.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *q, const uint8_t *previous, const uint8_t *disk, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint8_t x = previous[i];
    q[i] = (uint8_t)(x << 1 ^ (x & 0x80 ? 0x1d : 0)) ^ disk[i];
  }
}
