// {"family": "bio", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 4}, "a": {"elem": "bits", "stride": 2, "extent": 4}, "b": {"elem": "bits", "stride": 1, "extent": 2}}
// One row of a local alignment's score matrix.
#include <stddef.h>
#include <stdint.h>

static int max(int x, int y) { return x > y ? x : y; }

void kernel(int16_t *out, const int16_t *a, const uint8_t *b, size_t n) {
  const int match = 2, mismatch = -1, gap = 2;
  int base = b[0] & 3;
  out[0] = 0;
  for (size_t j = 1; j <= n; j++) {
    int diagonal = a[j - 1] + ((b[j] & 3) == base ? match : mismatch);
    out[j] = max(max(0, diagonal), max(a[j] - gap, out[j - 1] - gap));
  }
}
