// {"family": "physics", "tolerance": 0, "branchy": true, "out": {"elem": "float", "stride": 16, "extent": 16}, "a": {"elem": "float", "stride": 16, "extent": 16}, "b": {"elem": "float", "stride": 0, "extent": 4}}
// Moves particles under gravity, and bounces them off the floor.
#include <stddef.h>
#include <stdint.h>

typedef struct {
  float x, y, vx, vy;
} Particle;

void kernel(Particle *out, const Particle *a, const float *b, size_t n) {
  float dt = *b * 0.25f;
  for (size_t i = 0; i < n; i++) {
    Particle p = a[i];
    p.vy -= 9.81f * dt;
    p.x += p.vx * dt;
    p.y += p.vy * dt;
    if (p.y < 0.6f) {
      p.y = 1.2f - p.y;
      p.vy *= -0.8f;
    }
    out[i] = p;
  }
}
