// {"family": "radio", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Alpha max plus beta min.
#include <stddef.h>
#include <stdint.h>

#include <stdlib.h>
struct sample { int16_t i, q; };
void kernel(uint16_t *out, const struct sample *in, const void *unused, size_t n) {
  for (size_t k = 0; k < n; k++) {
    int i = abs(in[k].i), q = abs(in[k].q);
    out[k] = i > q ? i * 15 / 16 + q * 15 / 32 : q * 15 / 16 + i * 15 / 32;
  }
}
