// {"family": "nest", "tolerance": 0, "out": {"elem": "bits", "stride": 8, "extent": 8}, "a": {"elem": "bits", "stride": 8, "extent": 8}, "b": {"elem": "bits", "stride": 0, "extent": 16}}
// Enciphers blocks, each in 32 rounds.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint32_t *a, const uint32_t *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    uint32_t x = a[2 * i], y = a[2 * i + 1], sum = 0;
    for (int round = 0; round < 32; round++) {
      x += ((y << 4 ^ y >> 5) + y) ^ (sum + b[sum & 3]);
      sum += 0x9e3779b9;
      y += ((x << 4 ^ x >> 5) + x) ^ (sum + b[sum >> 11 & 3]);
    }
    out[2 * i] = x;
    out[2 * i + 1] = y;
  }
}
