// {"family": "physics", "tolerance": 0, "branchy": true, "out": {"elem": "float", "stride": 0, "extent": 4}, "a": {"elem": "float", "stride": 12, "extent": 12}, "b": {"elem": "float", "stride": 0, "extent": 12}}
// The Lennard-Jones energy of one atom with those within a cut-off.
#include <stddef.h>
#include <stdint.h>

void kernel(float *out, const float *a, const float *b, size_t n) {
  float energy = 0;
  for (size_t j = 0; j < n; j++) {
    float dx = a[3 * j] - b[0], dy = a[3 * j + 1] - b[1], dz = a[3 * j + 2] - b[2];
    float r2 = dx * dx + dy * dy + dz * dz + 0.25f;
    if (r2 < 1.0f) {
      float inverse6 = 1 / (r2 * r2 * r2);
      energy += 4 * inverse6 * (inverse6 - 1);
    }
  }
  *out = energy;
}
