// {"family": "tally", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 16}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Counts that are kept in memory.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint8_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    if (a[i] < 32) out[0]++;
    else if (a[i] < 128) out[1]++;
    else out[2] += a[i];
  }
}
