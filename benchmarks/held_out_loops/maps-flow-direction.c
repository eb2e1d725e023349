// {"family": "maps", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 2, "extent": 6}, "b": {"elem": "bits", "stride": 2, "extent": 6}}
// The steepest way down from each cell.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *way, const int16_t *row, const int16_t *below, size_t n) {
  for (size_t x = 0; x < n; x++) {
    int around[5] = {row[x], row[x + 2], below[x], below[x + 1], below[x + 2]}, steepest = 0;
    way[x] = 0;
    for (int k = 0; k < 5; k++)
      if (row[x + 1] - around[k] > steepest) {
        steepest = row[x + 1] - around[k];
        way[x] = 1 << k;
      }
  }
}
