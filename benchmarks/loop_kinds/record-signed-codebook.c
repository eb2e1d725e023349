// {"family": "record", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 4}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 8, "extent": 8}}
// A dot product with rows of a codebook, whose signs are kept apart.
#include <stddef.h>
#include <stdint.h>

static const uint8_t rows[256][8] = {{1, 2, 3}, [99] = {8, 25, 43, 8, 8, 25, 8, 43}};

void kernel(int32_t *out, const uint8_t *a, const int8_t *b, size_t n) {
  int32_t sum = 0;
  for (size_t i = 0; i < n / 4; i++, a += 8, b += 32)
    for (int part = 0; part < 4; part++)
      for (int k = 0; k < 8; k++)
        sum += rows[a[part]][k] * b[8 * part + k] * (a[4 + part] >> k & 1 ? -1 : 1);
  *out = sum;
}
