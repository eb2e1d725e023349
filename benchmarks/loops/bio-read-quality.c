// {"family": "bio", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 0, "extent": 12}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// The GC count of a read, and how many of its bases are of low quality.
#include <stddef.h>
#include <stdint.h>

struct summary {
  uint32_t gc, poor, quality;
};

void kernel(struct summary *out, const char *a, const uint8_t *b, size_t n) {
  struct summary s = {0};
  for (size_t i = 0; i < n; i++) {
    if (a[i] == 'G' || a[i] == 'C' || a[i] == 'g' || a[i] == 'c') s.gc++;
    int phred = b[i] - 33;
    if (phred < 20) s.poor++;
    s.quality += phred;
  }
  *out = s;
}
