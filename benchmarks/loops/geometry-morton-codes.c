// {"family": "geometry", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Interleaves the bits of each point's two coordinates.
#include <stddef.h>
#include <stdint.h>

struct point {
  uint16_t x, y;
};

static uint32_t spread(uint32_t v) {
  v = (v | v << 8) & 0x00ff00ff;
  v = (v | v << 4) & 0x0f0f0f0f;
  v = (v | v << 2) & 0x33333333;
  return (v | v << 1) & 0x55555555;
}

void kernel(uint32_t *out, const struct point *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = spread(a[i].x) | spread(a[i].y) << 1;
}
