// {"family": "tally", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 8}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The least and the greatest, of which an iteration can change only one.
#include <stddef.h>
#include <stdint.h>

void kernel(int32_t *out, const int32_t *a, const void *b, size_t n) {
  int32_t low = a[0], high = a[0];
  for (size_t i = 1; i < n; i++) {
    if (a[i] < low) low = a[i];
    else if (a[i] > high) high = a[i];
  }
  out[0] = low;
  out[1] = high;
}
