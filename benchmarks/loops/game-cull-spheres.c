// {"family": "game", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 4, "extent": 8}, "a": {"elem": "float", "stride": 16, "extent": 16}, "b": {"elem": "float", "stride": 0, "extent": 16}}
// Lists the bounding spheres that lie in front of a plane.
#include <stddef.h>
#include <stdint.h>

typedef struct {
  float x, y, z, radius;
} Sphere;

void kernel(uint32_t *out, const Sphere *a, const float *b, size_t n) {
  uint32_t visible = 0;
  for (uint32_t i = 0; i < n; i++) {
    float distance = a[i].x * b[0] - a[i].y * b[1] + a[i].z * b[2] - 2 * b[3];
    if (distance > -a[i].radius) out[1 + visible++] = i;
  }
  out[0] = visible;
}
