// {"family": "maps", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "float", "stride": 8, "extent": 8}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Where each point lies from a tile.
#include <stddef.h>
#include <stdint.h>

struct point { float x, y; };
void kernel(uint8_t *codes, const struct point *points, const void *unused, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int code = 0;
    if (points[i].x < 0.9f) code |= 1;
    else if (points[i].x > 1.5f) code |= 2;
    if (points[i].y < 0.8f) code |= 4;
    else if (points[i].y > 1.6f) code |= 8;
    codes[i] = code;
  }
}
