// {"family": "robot", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// Updates log odds from a scan.
#include <stddef.h>
#include <stdint.h>

void kernel(int8_t *cells, const uint8_t *seen, const uint8_t *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    switch (seen[i] & 3) {
      case 1: if (cells[i] > -100) cells[i] -= 4; break;
      case 2: if (cells[i] < 100) cells[i] += 9; break;
      case 3: cells[i] = 0; break;
    }
  }
}
