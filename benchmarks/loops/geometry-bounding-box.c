// {"family": "geometry", "tolerance": 0, "out": {"elem": "float", "stride": 0, "extent": 24}, "a": {"elem": "float", "stride": 12, "extent": 12}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The box around a cloud of points.
#include <stddef.h>
#include <stdint.h>

void kernel(float *out, const float *a, const void *b, size_t n) {
  float low[3] = {1e30f, 1e30f, 1e30f}, high[3] = {-1e30f, -1e30f, -1e30f};
  for (size_t i = 0; i < n; i++)
    for (int axis = 0; axis < 3; axis++) {
      float v = a[3 * i + axis];
      if (v < low[axis]) low[axis] = v;
      if (v > high[axis]) high[axis] = v;
    }
  for (int axis = 0; axis < 3; axis++) {
    out[axis] = low[axis];
    out[3 + axis] = high[axis];
  }
}
