// {"family": "storage", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 16, "extent": 16}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Marks the blocks that hold nothing.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *is_empty, const uint32_t *words, const void *unused, size_t n) {
  for (size_t block = 0; block < n; block++) {
    uint32_t any = 0;
    for (int k = 0; k < 4; k++) any |= words[4 * block + k] & 0x01010101;
    is_empty[block] = any == 0;
  }
}
