// {"family": "finance", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 1, "extent": 1}}
// A fee in cents, at a rate that depends on the amount and on the customer.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *out, const uint32_t *a, const uint8_t *b, size_t n) {
  static const uint8_t discount[4] = {0, 5, 10, 25};
  for (size_t i = 0; i < n; i++) {
    uint32_t cents = a[i] & 0xfffff, basis_points;
    if (cents < 10000)
      basis_points = 290;
    else if (cents < 500000)
      basis_points = 220;
    else
      basis_points = 150;
    uint32_t fee = 30 + (cents * basis_points + 5000) / 10000;
    out[i] = fee - fee * discount[b[i] & 3] / 100;
  }
}
