// {"family": "radio", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 2, "extent": 4}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// Add, compare and select.
#include <stddef.h>
#include <stdint.h>

void kernel(int16_t *next, const int16_t *metrics, const int8_t *branch, size_t n) {
  for (size_t s = 0; s < n; s++) {
    int m0 = metrics[s] + branch[s], m1 = metrics[s + 1] - branch[s];
    int m2 = metrics[s] - branch[s], m3 = metrics[s + 1] + branch[s];
    next[2 * s] = m0 > m1 ? m0 : m1;
    next[2 * s + 1] = m2 > m3 ? m2 : m3;
  }
}
