// {"family": "compress", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 2, "extent": 6}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Run-length coding, as pairs of a count and a byte.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const uint8_t *a, const void *b, size_t n) {
  size_t i = 0;
  while (i < n) {
    size_t run = 1;
    while (i + run < n && run < 255 && a[i + run] == a[i]) run++;
    *out++ = run;
    *out++ = a[i];
    i += run;
  }
  *out = 0;
}
