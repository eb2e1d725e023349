// {"family": "robot", "tolerance": 0, "out": {"elem": "bits", "stride": 0, "extent": 8}, "a": {"elem": "bits", "stride": 2, "extent": 2}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The shortest valid range, and its beam.
#include <stddef.h>
#include <stdint.h>

void kernel(uint32_t *result, const uint16_t *ranges, const void *unused, size_t n) {
  uint32_t nearest = 65535, beam = 0;
  for (size_t i = 0; i < n; i++)
    if (ranges[i] > 40 && ranges[i] < nearest) {
      nearest = ranges[i];
      beam = i;
    }
  result[0] = nearest;
  result[1] = beam;
}
