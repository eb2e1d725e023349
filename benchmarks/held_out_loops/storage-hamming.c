// {"family": "storage", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Hamming(7,4) codes of the low nibbles.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *codes, const uint8_t *data, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int d = data[i] & 15;
    int p1 = __builtin_parity(d & 11), p2 = __builtin_parity(d & 13), p3 = __builtin_parity(d & 14);
    codes[i] = p1 | p2 << 1 | (d & 1) << 2 | p3 << 3 | (d >> 1) << 4;
  }
}
