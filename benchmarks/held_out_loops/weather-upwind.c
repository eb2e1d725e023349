// {"family": "weather", "tolerance": 0, "branchy": true, "out": {"elem": "float", "stride": 4, "extent": 4}, "a": {"elem": "float", "stride": 4, "extent": 12}, "b": {"elem": "float", "stride": 4, "extent": 4}}
// One step of advection.
#include <stddef.h>
#include <stdint.h>

void kernel(float *next, const float *field, const float *wind, size_t n) {
  for (size_t i = 0; i < n; i++) {
    float u = wind[i] - 1.25f;
    if (u > 0) next[i] = field[i + 1] - 0.1f * u * (field[i + 1] - field[i]);
    else next[i] = field[i + 1] - 0.1f * u * (field[i + 2] - field[i + 1]);
  }
}
