// {"family": "weather", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Wind speeds in knots, to their force.
#include <stddef.h>
#include <stdint.h>

static const uint8_t limits[12] = {1, 4, 7, 11, 17, 22, 28, 34, 41, 48, 56, 64};
void kernel(uint8_t *force, const uint8_t *knots, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int f = 0;
    while (f < 12 && (knots[i] & 63) >= limits[f]) f++;
    force[i] = f;
  }
}
