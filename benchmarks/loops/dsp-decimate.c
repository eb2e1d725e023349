// {"family": "dsp", "tolerance": 0, "out": {"elem": "bits", "stride": 2, "extent": 2}, "a": {"elem": "bits", "stride": 8, "extent": 32}, "b": {"elem": "bits", "stride": 0, "extent": 16}}
// A low-pass filter of sixteen taps that keeps every fourth sample.
#include <stddef.h>
#include <stdint.h>

enum { TAPS = 16, FACTOR = 4 };

void kernel(int16_t *out, const int16_t *a, const int8_t *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int32_t sum = 0;
    for (int tap = 0; tap < TAPS; tap++) sum += a[FACTOR * i + tap] * b[tap];
    out[i] = (sum + 1024) >> 11;
  }
}
