// {"family": "radio", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Hard decisions on soft symbols.
#include <stddef.h>
#include <stdint.h>

static int level(int x) {
  if (x < -64) return 0;
  if (x < 0) return 1;
  if (x < 64) return 3;
  return 2;
}
void kernel(uint8_t *bits, const int8_t *symbols, const void *unused, size_t n) {
  for (size_t k = 0; k < n; k++) bits[k] = level(symbols[2 * k]) << 2 | level(symbols[2 * k + 1]);
}
