// Kernels in C's vector extensions. Those outside `#ifdef __clang__` also build with GCC.
#include <stdint.h>
#include <string.h>

#define VECTOR(type, lanes) type __attribute__((vector_size(sizeof(type) * (lanes))))
#define AS(type, lanes, x) __builtin_convertvector(x, VECTOR(type, lanes))
#define LOAD(type, lanes, from) ({ VECTOR(type, lanes) v_; memcpy(&v_, from, sizeof(type) * (lanes)); v_; })
#define STORE(to, lanes, x) ({ __auto_type v_ = x; memcpy(to, &v_, sizeof *(to) * (lanes)); })
#define KERNEL(name, Out, A, B) \
  void name(Out *restrict out, const A *restrict a, const B *restrict b, int blocks)
#define EACH_BLOCK for (long i = 0; i < blocks; i++)

// The 4, 16 or 32 numbers n, n + s, n + 2s ...
#define STEPS4(n, s) n, n + s, n + 2 * s, n + 3 * s
#define STEPS16(n, s) STEPS4(n, s), STEPS4(n + 4 * s, s), STEPS4(n + 8 * s, s), STEPS4(n + 12 * s, s)
#define STEPS32(n, s) STEPS16(n, s), STEPS16(n + 16 * s, s)
#define STEPS64(n, s) STEPS32(n, s), STEPS32(n + 32 * s, s)

KERNEL(horner, float, float, float) {
  EACH_BLOCK {
    VECTOR(float, 256) x = LOAD(float, 256, a + 256 * i), y = LOAD(float, 256, b + 256 * i);
    VECTOR(float, 256) p = x * 0.5f + y, q = y * 0.25f + x;
    q = q * y + p, p = p * x + 1.5f;
    q = q * y + p, p = p * x + 0.75f;
    STORE(out + 256 * i, 256, p * q + x);
  }
}

KERNEL(blur, uint8_t, uint8_t, uint8_t) {
#define TAP(row, n) AS(uint16_t, 256, LOAD(uint8_t, 256, row + 256 * i + n))
  EACH_BLOCK {
    VECTOR(uint16_t, 256) sum = (TAP(a, 0) + TAP(a, 2) + TAP(b, 0) + TAP(b, 2)) * 3;
    sum += (TAP(a, 1) + TAP(b, 1)) * 10;
    STORE(out + 256 * i, 256, AS(uint8_t, 256, (sum + 16) >> 5));
  }
}

KERNEL(fir, int16_t, int16_t, int16_t) {
  static const int16_t taps[8] = {-310, 1205, -3011, 18500, 18500, -3011, 1205, -310};
  EACH_BLOCK {
    VECTOR(int32_t, 128) sum = {0};
    for (int n = 0; n < 8; n++) sum += AS(int32_t, 128, LOAD(int16_t, 128, a + 128 * i + n)) * taps[n];
    sum = (sum + 16384) >> 15;
    VECTOR(int32_t, 128) high = sum > 32767, low = sum < -32768;
    sum = (sum & ~(high | low)) | (high & 32767) | (low & -32768);
    STORE(out + 128 * i, 128, AS(int16_t, 128, sum));
  }
}

KERNEL(rgb_to_gray, uint8_t, uint8_t, uint8_t) {
  EACH_BLOCK {
    VECTOR(uint8_t, 128) front = LOAD(uint8_t, 128, a + 192 * i), back = {0};
    memcpy(&back, a + 192 * i + 128, 64);
#define CHANNEL(n) AS(uint16_t, 64, __builtin_shufflevector(front, back, STEPS64(n, 3)))
    VECTOR(uint16_t, 64) luma = CHANNEL(0) * 77 + CHANNEL(1) * 150 + CHANNEL(2) * 29 + 128;
    STORE(out + 64 * i, 64, AS(uint8_t, 64, luma >> 8));
  }
}

KERNEL(transpose, uint8_t, uint8_t, uint8_t) {
#define COLUMNS(n) STEPS16(n, 16), STEPS16(n + 1, 16), STEPS16(n + 2, 16), STEPS16(n + 3, 16)
  EACH_BLOCK {
    VECTOR(uint8_t, 256) x = LOAD(uint8_t, 256, a + 256 * i);
    STORE(out + 256 * i, 256, __builtin_shufflevector(x, x, COLUMNS(0), COLUMNS(4), COLUMNS(8), COLUMNS(12)));
  }
}

KERNEL(buckets, uint32_t, uint32_t, uint32_t) {
  EACH_BLOCK STORE(out + 64 * i, 64, LOAD(uint32_t, 64, a + 64 * i) % (b[0] >> 14 | 1));
}

KERNEL(unpremultiply, uint8_t, uint8_t, uint8_t) {
  EACH_BLOCK {
    VECTOR(uint16_t, 64) alpha = AS(uint16_t, 64, LOAD(uint8_t, 64, b + 64 * i));
    VECTOR(uint16_t, 64) full = AS(uint16_t, 64, LOAD(uint8_t, 64, a + 64 * i)) * 255 / (alpha - (alpha == 0));
    STORE(out + 64 * i, 64, AS(uint8_t, 64, full | (full > 255)));
  }
}

KERNEL(tone_curve, uint8_t, uint8_t, uint8_t) {
  VECTOR(uint8_t, 256) table = LOAD(uint8_t, 256, b);
  EACH_BLOCK {
    VECTOR(uint8_t, 256) x = LOAD(uint8_t, 256, a + 256 * i);
#ifdef __clang__
    STORE(out + 256 * i, 256, __builtin_shufflevector(table, x));
#else
    STORE(out + 256 * i, 256, __builtin_shuffle(table, x));
#endif
  }
}

#ifdef __clang__  // odd lengths, reductions and element-wise builtins
#undef VECTOR
#define VECTOR(type, lanes) type __attribute__((ext_vector_type(lanes)))

KERNEL(dot_bytes, int32_t, uint8_t, int8_t) {
  EACH_BLOCK out[i] = __builtin_reduce_add(AS(int32_t, 384, LOAD(uint8_t, 384, a + 384 * i)) *
                                           AS(int32_t, 384, LOAD(int8_t, 384, b + 384 * i)));
}

KERNEL(dot_loop, int32_t, int16_t, int16_t) {
  EACH_BLOCK {
    VECTOR(int32_t, 32) sums = 0;
    for (int n = 0; n < 64; n++)
      sums += AS(int32_t, 32, LOAD(int16_t, 32, a + 32 * (i + n)) >> 4) * AS(int32_t, 32, LOAD(int16_t, 32, b + 32 * n) >> 4);
    out[i] = __builtin_reduce_add(sums);
  }
}

KERNEL(running_mean, float, float, float) {
  EACH_BLOCK {
    VECTOR(float, 24) mean = LOAD(float, 24, b + 24 * i);
    for (int n = 0; n < 64; n++) mean = mean * 0.875f + LOAD(float, 24, a + 24 * (i + n)) * 0.125f;
    STORE(out + 24 * i, 24, mean);
  }
}

KERNEL(add_saturated, uint8_t, uint8_t, uint8_t) {
  EACH_BLOCK STORE(out + 31 * i, 31, __builtin_elementwise_add_sat(LOAD(uint8_t, 31, a + 31 * i),
                                                                   LOAD(uint8_t, 31, b + 31 * i)));
}

KERNEL(block_difference, int32_t, uint8_t, uint8_t) {
  EACH_BLOCK out[i] = __builtin_reduce_add(__builtin_elementwise_abs(
      AS(int32_t, 81, LOAD(uint8_t, 81, a + 81 * i)) - AS(int32_t, 81, LOAD(uint8_t, 81, b + 81 * i))));
}

KERNEL(count_matches, int32_t, uint8_t, uint8_t) {
  EACH_BLOCK {
    VECTOR(uint8_t, 200) differing = LOAD(uint8_t, 200, a + 200 * i) ^ LOAD(uint8_t, 200, b + 200 * i);
    out[i] = -__builtin_reduce_add(AS(int32_t, 200, (differing & 3) == 0));
  }
}

KERNEL(argmax, uint16_t, int16_t, int16_t) {
  const VECTOR(uint16_t, 96) places = {STEPS64(0, 1), STEPS32(64, 1)};
  EACH_BLOCK {
    VECTOR(int16_t, 96) scores = LOAD(int16_t, 96, a + 96 * i);
    out[i] = __builtin_reduce_min(scores == __builtin_reduce_max(scores) ? places : (uint16_t)0xFFFF);
  }
}
#endif
