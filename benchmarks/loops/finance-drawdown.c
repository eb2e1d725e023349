// {"family": "finance", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The worst fall of a price from an earlier peak, in ticks.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint32_t *a, const void *b, size_t n) {
  uint32_t peak = 0, worst = 0;
  for (size_t i = 0; i < n; i++) {
    if (a[i] > peak) peak = a[i];
    if (peak - a[i] > worst) worst = peak - a[i];
  }
  *out = worst;
}
