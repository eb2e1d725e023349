// {"family": "finance", "tolerance": 0, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 16, "extent": 16}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Checks card numbers of sixteen digits.
#include <stddef.h>
#include <stdint.h>

void kernel(uint8_t *out, const char *a, const void *b, size_t n) {
  for (size_t card = 0; card < n; card++) {
    int sum = 0;
    for (int i = 0; i < 16; i++) {
      int digit = a[16 * card + i] & 15;
      if (i % 2 == 0) {
        digit *= 2;
        if (digit > 9) digit -= 9;
      }
      sum += digit;
    }
    out[card] = sum % 10 == 0;
  }
}
