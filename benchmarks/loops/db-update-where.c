// {"family": "db", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 8, "extent": 8}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// UPDATE stock SET price = price * 9 / 10, flags = flags | 1 WHERE age > 180 AND kind <> 3.
#include <stddef.h>
#include <stdint.h>

struct item {
  uint32_t price;
  uint16_t shelf, flags;
};

void kernel(struct item *out, const uint16_t *a, const uint8_t *b, size_t n) {
  for (size_t row = 0; row < n; row++)
    if (a[row] % 365 > 180 && b[row] != 3) {
      out[row].price = out[row].price * 9 / 10;
      out[row].flags |= 1;
    }
}
