// {"family": "net", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 2}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The Internet checksum of big-endian words.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *out, const uint8_t *a, const void *b, size_t n) {
  uint64_t sum = 0;
  while (n--) {
    sum += a[0] << 8 | a[1];
    a += 2;
  }
  while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
  *out = ~sum;
}
