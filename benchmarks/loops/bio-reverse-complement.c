// {"family": "bio", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 1, "extent": 1}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The other strand of a DNA sequence.
#include <stddef.h>
#include <stdint.h>

static char complement(char base) {
  switch (base) {
  case 'A': return 'T';
  case 'C': return 'G';
  case 'G': return 'C';
  case 'T': return 'A';
  default: return 'N';
  }
}

void kernel(char *out, const char *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++) out[i] = complement(a[n - 1 - i]);
}
