// {"family": "cycle", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 16}}
// The key's length is known only at run time.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t n) {
  size_t length = 5 + (b[0] & 7);
  for (size_t i = 0; i < n; i++) out[i] = a[i] ^ b[i % length];
}
