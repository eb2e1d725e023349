// {"family": "bits", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 8, "extent": 8}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// A byte for each bit of a set that is kept in words.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint64_t *set, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = set[i / 64] >> i % 64 & 1;
}
