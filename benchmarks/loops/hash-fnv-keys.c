// {"family": "hash", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 8, "extent": 8}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// FNV-1a of each eight-byte key.
#include <stddef.h>
#include <stdint.h>

static uint32_t fnv1a(const uint8_t *key, int length) {
  uint32_t hash = 2166136261u;
  for (int i = 0; i < length; i++) hash = (hash ^ key[i]) * 16777619u;
  return hash;
}

void kernel(uint32_t *out, const uint8_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = fnv1a(a + 8 * i, 8);
}
