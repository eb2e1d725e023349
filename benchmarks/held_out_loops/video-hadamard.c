// {"family": "video", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 4, "extent": 4}}
// The sum of absolute transformed differences of each row of four.
#include <stddef.h>
#include <stdint.h>

#include <stdlib.h>
void kernel(uint32_t *costs, const uint8_t *x, const uint8_t *y, size_t n) {
  for (size_t i = 0; i < n; i++, x += 4, y += 4) {
    int d0 = x[0] - y[0], d1 = x[1] - y[1], d2 = x[2] - y[2], d3 = x[3] - y[3];
    int s0 = d0 + d1, s1 = d2 + d3, t0 = d0 - d1, t1 = d2 - d3;
    costs[i] = abs(s0 + s1) + abs(s0 - s1) + abs(t0 + t1) + abs(t0 - t1);
  }
}
