// {"family": "weather", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 16}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// Totals over the readings that are present.
#include <stddef.h>
#include <stdint.h>

void kernel(int64_t *totals, const int16_t *tenths, const void *unused, size_t n) {
  int64_t heating = 0, present = 0;
  for (size_t i = 0; i < n; i++) {
    if (tenths[i] == -9999) continue;
    present++;
    if (tenths[i] < 180) heating += 180 - tenths[i];
  }
  totals[0] = heating;
  totals[1] = present;
}
