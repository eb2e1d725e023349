// {"family": "border", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Three taps, with the row's ends repeated.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const void *b, int n) {
  for (int i = 0; i < n; i++) {
    int left = i > 0 ? i - 1 : 0, right = i < n - 1 ? i + 1 : n - 1;
    out[i] = (a[left] + 2 * a[i] + a[right] + 2) / 4;
  }
}
