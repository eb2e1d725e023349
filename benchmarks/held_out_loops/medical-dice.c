// {"family": "medical", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 8}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// The overlap of one label in two segmentations.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *counts, const uint8_t *truth, const uint8_t *guess, size_t n) {
  uint32_t both = 0, either = 0;
  for (size_t i = 0; i < n; i++) {
    both += truth[i] % 4 == 2 && guess[i] % 4 == 2;
    either += truth[i] % 4 == 2 || guess[i] % 4 == 2;
  }
  counts[0] = both;
  counts[1] = either;
}
