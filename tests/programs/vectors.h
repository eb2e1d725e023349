// Vectors that cross between main.c, which lanefit never sees, and library.c.
#include <stdint.h>

#define VECTOR(name, type, lanes) typedef type name __attribute__((ext_vector_type(lanes)))
VECTOR(f3, float, 3);
VECTOR(f8, float, 8);
VECTOR(f16, float, 16);
VECTOR(f24, float, 24);
VECTOR(i7, int32_t, 7);
VECTOR(d5, double, 5);
VECTOR(b31, uint8_t, 31);
VECTOR(w100, uint16_t, 100);
typedef struct { f8 only; } Wrapped;
typedef struct { char tag; f24 wide; i7 odd; } Mixed;

// Each side has one of each: library_f3 calls main_f3, and so on.
#define EACH_TYPE(X) X(f3, 3) X(f8, 8) X(f16, 16) X(f24, 24) X(i7, 7) X(d5, 5) X(b31, 31) X(w100, 100)
#define DECLARE(T, lanes) \
  T main_##T(signed char n, T x, double scale, T y); \
  T library_##T(T x, short n, T y, T (*callback)(signed char, T, double, T));
EACH_TYPE(DECLARE)

f8 many(f8 a, f8 b, f8 c, f8 d, f8 e, f8 f, f8 g, f8 h, f8 i, f8 j);
Wrapped wrapped(Wrapped x);
Mixed mixed(Mixed x);
float variadic(int count, ...);
float main_variadic(int count, ...);
i7 recursive(i7 x, int depth);
extern f24 constructed;
