// {"family": "hash", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 4}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Adler-32, reduced as seldom as its sums allow.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint8_t *a, const void *b, size_t n) {
  uint32_t low = 1, high = 0;
  while (n > 0) {
    size_t run = n < 5552 ? n : 5552;
    n -= run;
    while (run--) {
      low += *a++;
      high += low;
    }
    low %= 65521;
    high %= 65521;
  }
  *out = high << 16 | low;
}
