// {"family": "medical", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 2, "extent": 6}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The places of the peaks of a trace.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *places, const int16_t *trace, const void *unused, size_t n) {
  size_t found = 0;
  for (size_t i = 1; i <= n; i++)
    if (trace[i] > 9000 && trace[i] > trace[i - 1] && trace[i] >= trace[i + 1]) places[found++] = i;
}
