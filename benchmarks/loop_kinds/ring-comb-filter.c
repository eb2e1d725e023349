// {"family": "ring", "tolerance": 0, "out": {"elem": "float", "stride": 4, "extent": 4}, "a": {"elem": "float", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 1}}
// An echo, through a delay line that the loop goes round.
#include <stddef.h>
#include <stdint.h>

void kernel(float *out, const float *a, const uint8_t *b, size_t n) {
  float line[1116] = {0};
  int at = b[0];
  for (size_t i = 0; i < n; i++) {
    out[i] = line[at];
    line[at] = a[i] + 0.5f * out[i];
    if (++at >= 1116) at = 0;
  }
}
