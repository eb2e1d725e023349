// {"family": "db", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 16}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// The sum and the count of a column whose nulls are marked in a bitmap.
#include <stddef.h>
#include <stdint.h>

void kernel(int64_t *out, const int32_t *a, const uint8_t *b, size_t n) {
  int64_t sum = 0, count = 0;
  for (size_t row = 0; row < n; row++) {
    if (!(b[row / 8] >> row % 8 & 1)) continue;
    sum += a[row];
    count++;
  }
  out[0] = sum;
  out[1] = count;
}
