// {"family": "robot", "tolerance": 0, "out": {"elem": "float", "stride": 12, "extent": 12}, "a": {"elem": "float", "stride": 12, "extent": 12}, "b": {"elem": "float", "stride": 0, "extent": 48}}
// Moves a cloud of points.
#include <stddef.h>
#include <stdint.h>

void kernel(float *out, const float *in, const float *m, size_t n) {
  for (size_t i = 0; i < n; i++, in += 3, out += 3) {
    float x = in[0], y = in[1], z = in[2];
    for (int r = 0; r < 3; r++)
      out[r] = m[4 * r] * x + m[4 * r + 1] * y + m[4 * r + 2] * z + m[4 * r + 3];
  }
}
