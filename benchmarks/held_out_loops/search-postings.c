// {"family": "search", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Gaps become document numbers.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *documents, const uint16_t *gaps, const void *unused, size_t n) {
  uint32_t document = 0;
  for (const uint16_t *end = gaps + n; gaps != end;) *documents++ = document += *gaps++ + 1;
}
