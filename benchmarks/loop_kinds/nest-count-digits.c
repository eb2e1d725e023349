// {"family": "nest", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The inner loop's length depends on each number.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint32_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int digits = 1;
    for (uint32_t rest = a[i] >> (a[i] & 31); rest >= 10; rest /= 10) digits++;
    out[i] = digits;
  }
}
