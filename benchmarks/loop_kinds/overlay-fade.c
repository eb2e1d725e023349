// {"family": "overlay", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// One side clears a pixel as a word, and the other scales its bytes.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *restrict out, const uint8_t *a, const uint8_t *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    if (b[i] < 100) __builtin_memset(out + 4 * i, 0, 4);
    else for (int c = 0; c < 4; c++) out[4 * i + c] = a[4 * i + c] * b[i] >> 8;
  }
}
