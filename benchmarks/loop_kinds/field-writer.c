// {"family": "field", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Big-endian shorts through a writer, whose cursor any of its bytes might land on.
#include <stddef.h>
#include <stdint.h>

struct writer { uint8_t *next; };

__attribute__((noinline)) void put_shorts(struct writer *w, const uint16_t *a, size_t n) {
  for (size_t i = 0; i < n; i++) {
    *w->next++ = a[i] >> 8;
    *w->next++ = a[i];
  }
}

void kernel(uint8_t *out, const uint16_t *a, const void *b, size_t n) {
  put_shorts(&(struct writer){out}, a, n);
}
