// {"family": "hash", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 4}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 1024}}
// CRC-32 by a table, a byte at a time.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint8_t *a, const uint32_t *b, size_t n) {
  uint32_t crc = 0xffffffff;
  for (size_t i = 0; i < n; i++) crc = b[(crc ^ a[i]) & 0xff] ^ crc >> 8;
  *out = ~crc;
}
