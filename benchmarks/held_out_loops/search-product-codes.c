// {"family": "search", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 64}}
// Distances from four codes of four bits each.
#include <stddef.h>
#include <stdint.h>

void kernel(uint16_t *distances, const uint8_t *codes, const uint8_t *tables, size_t n) {
  for (size_t i = 0; i < n; i++) {
    unsigned sum = 0;
    for (int m = 0; m < 4; m++) sum += tables[16 * m + (codes[4 * i + m] & 15)];
    distances[i] = sum;
  }
}
