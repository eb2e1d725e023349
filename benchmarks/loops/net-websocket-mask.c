// {"family": "net", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 4}}
// Unmasks a frame's payload with its four-byte key.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = a[i] ^ b[i % 4];
}
