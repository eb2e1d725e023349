// {"family": "row", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 16, "extent": 16}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Sums of four neighbours, whose lanes need to cross blocks only once.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint32_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = a[4 * i] + a[4 * i + 1] + a[4 * i + 2] + a[4 * i + 3];
}
