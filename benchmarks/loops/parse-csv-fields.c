// {"family": "parse", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 8}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Counts the fields and the lines of a CSV file, minding quotes.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const char *a, const void *b, size_t n) {
  uint32_t fields = 0, lines = 0;
  int quoted = 0;
  for (size_t i = 0; i < n; i++) {
    char c = a[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      if (c == ',' || c == '\n') fields++;
      if (c == '\n') lines++;
    }
  }
  out[0] = fields;
  out[1] = lines;
}
