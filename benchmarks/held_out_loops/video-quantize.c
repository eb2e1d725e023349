// {"family": "video", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 2, "extent": 2}}
// Quantizes coefficients, and finds the last one that is left.
#include <stddef.h>
#include <stdint.h>

void kernel(int16_t *levels, const int16_t *coefficients, const uint16_t *factors, size_t n) {
  int last = -1;
  for (int i = 0; i < (int)n; i++) {
    int c = coefficients[i];
    if (c > 0) levels[i] = (uint32_t)(c + 11) * factors[i] >> 26;
    else levels[i] = -(int)((uint32_t)(11 - c) * factors[i] >> 26);
    if (levels[i]) last = i;
  }
  levels[0] = last;
}
