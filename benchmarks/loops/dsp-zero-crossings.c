// {"family": "dsp", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 8}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Counts the changes of sign, and finds the peak level.
#include <stddef.h>
#include <stdint.h>
#include <stdbool.h>

void kernel(int32_t *out, const int16_t *a, const void *b, size_t n) {
  int crossings = 0, peak = 0;
  bool was_negative = false;
  for (const int16_t *end = a + n; a != end; a++) {
    bool negative = *a < 0;
    if (negative != was_negative) crossings++;
    was_negative = negative;
    int level = negative ? -*a : *a;
    if (level > peak) peak = level;
  }
  out[0] = crossings;
  out[1] = peak;
}
