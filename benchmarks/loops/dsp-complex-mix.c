// {"family": "dsp", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 4, "extent": 4}}
// Multiplies two streams of Q15 complex samples.
#include <stddef.h>
#include <stdint.h>

typedef struct {
  int16_t re, im;
} Sample;

static int16_t saturate(int32_t x) { return x > INT16_MAX ? INT16_MAX : x < INT16_MIN ? INT16_MIN : x; }

void kernel(Sample *out, const Sample *a, const Sample *b, size_t n) {
  for (size_t i = 0; i < n; i++) {
    int32_t re = (a[i].re * b[i].re >> 15) - (a[i].im * b[i].im >> 15);
    int32_t im = (a[i].re * b[i].im >> 15) + (a[i].im * b[i].re >> 15);
    out[i].re = saturate(re);
    out[i].im = saturate(im);
  }
}
