// {"family": "video", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// A loop filter across an edge.
#include <stddef.h>
#include <stdint.h>

#include <stdlib.h>
static int clip(int x, int low, int high) { return x < low ? low : x > high ? high : x; }
void kernel(uint8_t *out, const uint8_t *p, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int p1 = p[i], p0 = p[i + 1], q0 = p[i + 2], q1 = p[i + 3];
    if (abs(p0 - q0) < 120 && abs(p1 - p0) < 160 && abs(q1 - q0) < 160)
      out[i] = clip(p0 + clip(((q0 - p0) * 4 + p1 - q1 + 4) >> 3, -9, 9), 0, 255);
  }
}
