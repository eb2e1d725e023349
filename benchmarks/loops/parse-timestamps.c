// {"family": "parse", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 8, "extent": 8}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Seconds since midnight from each HH:MM:SS, or -1 where a part starts with a letter.
#include <stddef.h>
#include <stdint.h>

static int two_digits(const char *p) { return (p[0] & 15) * 10 + (p[1] & 15); }

void kernel(int32_t *out, const char *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    const char *field = a + 8 * i;
    if ((field[0] | field[3] | field[6]) & 64) {
      out[i] = -1;
      continue;
    }
    out[i] = two_digits(field) * 3600 + two_digits(field + 3) * 60 + two_digits(field + 6);
  }
}
