// {"family": "game", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 3, "extent": 9}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// One row of the next generation of Life, from three rows that are n + 2 cells wide.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const void *b, size_t n) {
  int width = n + 2;
  for (int x = 1; x < width - 1; x++) {
    int neighbours = 0;
    for (int dy = -1; dy <= 1; dy++)
      for (int dx = -1; dx <= 1; dx++)
        if (dx || dy) neighbours += a[(1 + dy) * width + x + dx] & 1;
    out[x - 1] = neighbours == 3 || (neighbours == 2 && (a[width + x] & 1));
  }
}
