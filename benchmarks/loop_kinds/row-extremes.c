// {"family": "row", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 96, "extent": 96}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The least and the greatest sample of each row.
#include <stddef.h>
#include <stdint.h>

void kernel(int16_t *out, const int16_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int16_t low = INT16_MAX, high = INT16_MIN;
    for (int k = 0; k < 48; k++) {
      if (a[48 * i + k] < low) low = a[48 * i + k];
      if (a[48 * i + k] > high) high = a[48 * i + k];
    }
    out[2 * i] = low;
    out[2 * i + 1] = high;
  }
}
