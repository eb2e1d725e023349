// {"family": "search", "tolerance": 0, "out": {"elem": "float", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// Scores postings, with lengths that are coded in a byte.
#include <stddef.h>
#include <stdint.h>

void kernel(float *scores, const uint8_t *frequencies, const uint8_t *lengths, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int length = (8 + (lengths[i] & 7)) << (lengths[i] >> 4);
    scores[i] += 2.2f * frequencies[i] / (frequencies[i] + 0.3f + 0.004f * length);
  }
}
