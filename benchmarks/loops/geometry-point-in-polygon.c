// {"family": "geometry", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 4}, "a": {"elem": "float", "stride": 8, "extent": 8}, "b": {"elem": "float", "stride": 0, "extent": 8}}
// Counts the edges that a ray from the point crosses.
#include <stddef.h>
#include <stdint.h>

void kernel(int *out, const float *a, const float *b, size_t n) {
  float x = b[0], y = b[1];
  int inside = 0;
  for (size_t i = 0, j = n - 1; i < n; j = i++) {
    float xi = a[2 * i], yi = a[2 * i + 1], xj = a[2 * j], yj = a[2 * j + 1];
    if ((yi > y) != (yj > y) && x < (xj - xi) * (y - yi) / (yj - yi) + xi) inside = !inside;
  }
  *out = inside;
}
