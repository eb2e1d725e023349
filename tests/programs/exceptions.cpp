// Built twice: with THROWER by the compiler alone, and without it through lanefit.
#include <cstdio>

using f8 = float __attribute__((ext_vector_type(8)));
using i20 = int __attribute__((ext_vector_type(20)));
struct Failure { int step; };

f8 checked(f8 x, int step);
i20 checked(i20 x, int step);
f8 passes_on(f8 x, int steps);
void run();

#ifdef THROWER
f8 checked(f8 x, int step) { return step % 3 == 2 ? throw Failure{step} : x + 1; }
i20 checked(i20 x, int step) { return step % 4 == 3 ? throw Failure{step} : x - 1; }

int main() {
  run();
  try {
    std::printf("%g\n", passes_on(f8{1, 2, 3, 4, 5, 6, 7, 8}, 2)[7]);
    passes_on(f8(1), 5);
  } catch (Failure failure) {
    std::printf("caught %d\n", failure.step);
  }
}
#else
template <class Vector> struct Shown {
  Vector value;
  ~Shown() {
    for (int n = 0; n < __builtin_vectorelements(Vector); n++) std::printf("%g ", 1. * value[n]);
    std::puts("");
  }
};

template <class Vector> [[gnu::noinline]] Vector retry(Vector x, int steps) noexcept {
  for (int step = 0; step < steps; step++) {
    try {
      Shown<Vector> before{x * 2};
      x = checked(x * 3, step) + before.value;
    } catch (Failure failure) {
      x -= failure.step;
    }
  }
  return x;
}

inline Shown<i20> global{retry(i20(2), 2)};

f8 passes_on(f8 x, int steps) {
  Shown<f8> last{x};
  for (int step = 0; step < steps; step++) last.value = checked(last.value, step) * x;
  return last.value;
}

void run() {
  Shown<f8> floats{retry(f8{1, 2, 3, 4, 5, 6, 7, 8}, 6)};
  global.value[17] = 9;
  Shown<i20> integers{retry(global.value, 8)};
}
#endif
