"""Each kind of loop is widened, and touches only what its -O0 build does, to the same effect."""

import pytest
from loop_programs import program, results_of

from lanefit.verifier import Status

_DIGITS = 'static const u8 digits[] = "0123456789abcdef";'
_FIELDS = """struct row { u8 *to; const u8 *from; int n; };
static __attribute__((noinline, used)) void halve(struct row *s) {
  for (int i = 0; i < s->n; i++) s->to[i] = s->from[2 * i];
}"""
_SPAN = """struct span { const u8 *begin, *end; };
static __attribute__((noinline, used)) void double_all(u8 *o, struct span *s) {
  for (long i = 0; i < s->end - s->begin; i++) o[i] = 2 * s->begin[i];
}"""
_WRITER = 'struct { u8 *next; u32 n; } s = { o, k + 1 }, *w = &s; __asm__("" : "+r"(w));'
_CALL = '({ __asm__ volatile("" ::: "memory"); })'
_NOTE = """static __attribute__((noinline)) u64 note(u64 r, int i) {
  __asm__ volatile("");
  return r * 3 + i;
}"""
_FLOATS = {"types": "float float float", "has_special_floats": True}

# What the remark must say, and the program.
KINDS = [
    ("a load of stride 3", program("strided", "EACH o[i] = a[3 * i + 1];")),
    (
        "a store of stride 3",
        program("interleaved", "EACH o[3 * i] = a[i], o[3 * i + 1] = b[i], o[3 * i + 2] = 9;"),
    ),
    ("a store of stride 8", program("store_with_gaps", "EACH o[2 * i] = a[i] + 1;", "u32 u32")),
    ("a reversed load", program("reversed", "EACH o[i] = a[n - i] >> 3;", "u8 u16")),
    ("stride 2", program("by_pointer", "while (n--) { *o++ = (a[0] + a[1]) / 2; a += 2; }")),
    (
        "a load of stride 16",
        program(
            "inner_loop",
            "EACH { int s = 0; for (int c = 0; c < 16; c++) s += a[16 * i + c] * b[c]; o[i] = s; }",
            "s32 s8 s8",
            stride=16,
            is_restricted=True,
        ),
    ),
    ("a masked store", program("branch", "EACH if (a[i] > 3) o[i] = a[i];", "u32")),
    (
        "widened",
        program(
            "by_cases",
            "EACH switch (a[i]) { case 1: o[i] = b[i]; break; case 2: case 255: o[i] = 7; break;"
            " case 4: continue; default: o[i] = a[i] + 1; }",
            "u32",
        ),
    ),
    ("a lookup", program("constant_table", "EACH o[i] = digits[a[i] & 15];", helpers=_DIGITS)),
    ("a lookup", program("callers_table", "EACH o[i] = t[a[i] & 63];")),
    ("a division", program("guarded_division", "EACH o[i] = b[i] ? a[i] / b[i] : 0;")),
    ("a masked load", program("guarded_load", "EACH o[i] = a[i] & 1 ? b[i] : 0;")),
    (
        "a compressing store",
        program("compression", "int m = 0; EACH if (a[i] > 2) o[m++] = a[i]; r = m;"),
    ),
    ("a ring buffer", program("masked_ring", "EACH o[(i + 70 * k) & 255] = a[i];")),
    (
        "a ring buffer",
        program("comb", "int at = k; EACH { o[at] += a[i]; if (++at >= 100 + k) at = 0; } r = at;"),
    ),
    (
        "a ring buffer",
        program("counter_that_wraps", "u32 at = -50 * k; EACH o[at++ % (150 + k)] = a[i];"),
    ),
    (
        "a ring buffer",
        program("mask_with_holes", "u32 at = 0; EACH o[at] = a[i], at = at + 1 & 64 * k - 1;"),
    ),
    (
        "a ring buffer",
        program("ring_by_pointer", "u8 *p = o + k; EACH { *p++ = a[i]; if (p == o + 300) p = o; }"),
    ),
    (
        "a reduction",
        program("letters", 'EACH r += !__builtin_memchr("ae\\377\\1", a[i], 5);', "u8 s16"),
    ),
    ("a cycle", program("fixed_key", "EACH o[i] = a[i] ^ b[i % 48];")),
    ("widened", program("scale_of_a_block", "EACH o[i] = a[i] * b[i / 32];", "s32 s8 s16")),
    (
        "a sum that starts again",
        program("longest_run", "u32 run = 0; EACH { run = a[i] & 1 ? run + 1 : 0; r += run; }"),
    ),
    (
        "a sum with a limit",
        program(
            "best_stretch",
            "int s = 0, m = 0; EACH { s += a[i]; if (s < 0) s = 0; if (s > m) m = s; } r = m;",
            "u8 s16",
        ),
    ),
    (
        "the next of the best",
        program("first_place", "int f = -1; EACH if (a[i] == 9 && f < 0) f = i; r = f;"),
    ),
    (
        "the next of the best",
        program(
            "nearest",
            "int m = -9; EACH if (__builtin_abs(a[i] - k) < __builtin_abs(m - k)) m = a[i]; r = m;",
        ),
    ),
    ("a modular sum", program("modular", "u32 s = n; EACH s = (s + a[i]) % 251; r = s;")),
    ("a reduction", program("sum", "EACH r += a[i] * b[i];", "u8 s8 u8")),
    ("a reduction", program("sum_in_memory", "EACH o[k] += a[i];", "u32 u8")),
    ("a reduction", program("state_in_memory", "EACH { o[0] += a[i]; o[1] = b[i]; }")),
    ("a reduction", program("count", "EACH r += a[i] == 255;", stride=1)),
    (
        "the place of an extreme",
        program("place", "int m = -1; EACH if (a[i] > m) m = a[i], r = i;", "u8 s16"),
    ),
    (
        "the place of an extreme",
        program(
            "float_extreme",
            "float m = b[0]; EACH if (a[i] <= m) m = a[i], r = i; r += bits_of(m);",
            **_FLOATS,
        ),
    ),
    (
        "the place of an extreme",
        program("place_alone", "int m = 0; EACH if (a[i] < a[m]) m = i; r = m;", **_FLOATS),
    ),
    ("a last value", program("last_value", "EACH if (a[i] == 2) r = i;")),
    ("a last value", program("last_place", "EACH if (a[i] % 32 == 2) r = 3 * i + k;", "u8 u32")),
    (
        "the next of the best",
        program(
            "two_best",
            "u8 x = 0, y = 0; EACH if (a[i] > x) y = x, x = a[i], r = i;"
            " else if (a[i] > y) y = a[i]; r = r << 16 | x << 8 | y;",
        ),
    ),
    (
        "the next of the best",
        program("ties", "u8 x = 0; EACH if (a[i] > x) x = a[i], r = 1; else r += a[i] == x;"),
    ),
    ("widened", program("set_of_words", "EACH if (a[i] > 3) o[i / 64] |= 1ull << i % 64;", "u64")),
    (
        "a lookup",
        program("class_of_bytes", "EACH o[i] = b[a[i] / 32] >> a[i] % 32 & 1;", "u8 u8 u32"),
    ),
    (
        "a masked store",
        program("seldom_stored", "EACH if (a[i] == 9) o[i] = b[i] * b[i] / (b[i] | 1);", "u32"),
    ),
    (
        "the previous value",
        program("none_yet", "int last = -1; EACH { u8 x = a[i]; o[i] = x != last; last = x; }"),
    ),
    ("a scan", program("scan", "u16 s = k; EACH o[i] = s += a[i];", "u16 u16")),
    ("a scan", program("masked_scan", "u32 s = k; EACH o[i] = s = (s & 255) + a[i];", "u16 u8")),
    ("a polynomial", program("hash", "u32 h = k; EACH h = h * 31 + a[i]; r = h;")),
    (
        "the previous value",
        program("delta", "u8 p = k; EACH { u8 x = a[i]; o[i] = x - p; p = x; }"),
    ),
    (
        "a serial chain",
        program(
            "float_sum_in_order",
            "float s = 0; EACH s += a[i] / (b[i] * b[i] + 3); r = bits_of(s);",
            "float float float",
        ),
    ),
    (
        "a serial chain",
        program(
            "guarded_float_sum",
            "float s = -0.0f; EACH if (a[i] > k) s += a[i] / (b[i] * b[i] + 3); r = bits_of(s);",
            "float float float",
        ),
    ),
    (
        "a flag",
        program(
            "flag",
            "int q = k & 1; EACH { if (a[i] == 255) q = !q; else if (a[i] == 1) q = 0; r += q; }",
        ),
    ),
    ("widened", program("narrow_counter", "for (u32 i = 0; i < (u64)n + k; i++) o[i] = a[i] / 3;")),
    (
        "widened",
        program("trailing_index", "for (int i = 0, j = n - 1; i < n; j = i++) o[i] = a[j] / 3;"),
    ),
    ("a reduction", program("bitmap", "EACH r += b[i / 8] >> i % 8 & 1 ? a[i] : 0;")),
    ("widened", program("subsampled", "for (int i = k; i < n; i++) o[i] = a[i] + b[i / 2];")),
    ("a lookup", program("repeating_key", "EACH o[i] = a[i] ^ t[i & 3];")),
    ("widened", program("stored_then_loaded", "EACH { o[i] = a[i] / 3; o[i] += b[i]; }")),
    (
        "an extreme",
        program(
            "magnitude",
            "float m = 0; EACH { float x = __builtin_fabsf(a[i]); m = x > m ? x : m; }"
            " r = bits_of(m);",
            **_FLOATS,
        ),
    ),
    *(
        (
            "widened",
            program(
                f"fixed_point_{number}",
                "int u = b[0] * k, v = (s8)b[1], w = b[2] * b[3] * k;"
                " EACH { int x = ((u32)a[2 * i] * 257 * w >> 16) + (s8)a[2 * i + 1] * u - v;"
                " x >>= 6; o[2 * i] = x < 0 ? 0 : x > 255 ? 255 : x; o[2 * i + 1] = x >> k; }",
            ),
        )
        for number in range(8)  # which form is taken depends on the name
    ),
    (
        "an inner loop",
        program(
            "filter",
            "EACH { float s = 0; for (int c = 0; c < 3 * k; c++) s += a[i + c] * b[c]; o[i] = s; }",
            "float float float",
        ),
    ),
    (
        "an inner loop",
        program(
            "sum_kept_in_memory",
            "EACH for (int c = 0; c < 2 * k; c++) o[i] = o[i] * 3 + a[i + 5 * c];",
            "u32 u32",
        ),
    ),
    (
        "an inner loop",
        program(
            "window",
            "EACH { u8 s = 0; for (int y = 0; y < k; y++) for (int x = 0; x <= k; x++)"
            " s = s * 5 ^ a[i + 40 * y + x]; o[i] = s; }",
        ),
    ),
    (
        "an inner loop that diverges",
        program("digits_of", "EACH { int d = 0; for (u32 x = a[i]; x; x /= 10) d++; o[i] = d; }"),
    ),
    (
        "an inner loop that diverges",
        program(
            "common_divisor",
            "EACH { u8 x = a[i], y = b[i]; while (y) { u8 z = x % y; x = y, y = z; } o[i] = x; }",
        ),
    ),
    (
        "a gather",
        program(
            "record",
            "EACH for (int c = 0; c < 16; c++) o[16 * i + c] = t[16 * a[i] + c]"
            " * (b[i] >> c % 8 & 1 ? 3 : 5);",
            stride=16,
            is_restricted=True,
        ),
    ),
    (
        "a store of stride 9",
        program(
            "block_with_a_scale",
            "EACH { u32 m = 1; for (int c = 0; c < 9; c++) m += a[64 * i + c] * (c + b[c]);"
            " u8 *p = o + 9 * i; for (int c = 0; c < 8; c++) p[c] = 0; p[8] = m;"
            ' _Pragma("nounroll") for (int c = 0; c < 32; c++)'
            " if (a[64 * i + c] > (u8)m) p[c / 8] |= 1 << c % 8; }",
            stride=64,
            is_restricted=True,
        ),
    ),
    ("a cycle", program("key_of_any_length", "EACH o[i] = a[i] ^ t[i % (5 * k)];")),
    (
        "a cycle",
        program("ring", "int c = 0; EACH { o[i] = a[i] + t[c]; if (++c == 11 * k) c = 0; }"),
    ),
    ("a store of stride 3", program("thirds", "EACH o[i] = i % 3 ? a[i / 3] : b[i];")),
    ("a masked store", program("set_bits", "EACH if (a[i] > 99) o[i / 8] |= 1 << i % 8;")),
    (
        "a load of stride 8",
        program(
            "gathered_bits",
            "int c = 0, x = 0; EACH { x = 2 * x + (a[i] > 3); if (++c == 8) *o++ = x, x = c = 0; }",
        ),
    ),
    ("a reduction", program("tally", "EACH if (a[i] > 3) o[0]++; else o[1] += b[i];", "u32")),
    ("a reduction", program("few_bins", "EACH o[a[i] >> 6]++;", "u32")),
    ("a reduction", program("greatest_in_memory", "EACH if (a[i] > *o) *o = a[i];", "u16 u16")),
    (
        "a load of stride 4",
        program(
            "luma", "EACH o[i] = (25 * a[4 * i] + 129 * a[4 * i + 1] - 6 * a[4 * i + 2]) >> 8;"
        ),
    ),
    ("a generator", program("noise", "u32 s = k; EACH o[i] = (s = s * 69069 + k) >> 24; r = s;")),
    (
        "a reversed store",
        program(
            "mirror",
            "for (int i = 0, j = n - 1; i < j; i++, j--) { u8 x = o[i]; o[i] = o[j], o[j] = x; }",
        ),
    ),
    (
        "a compressing store",
        program("compaction", "long j = 0; EACH if (o[i] > 2) o[j++] = o[i]; r = j;"),
    ),
    (
        "a compressing store",
        program(
            "kept_structures",
            "struct s { u32 x[3]; } *p = (void *)o; const struct s *q = (void *)a;"
            " long j = 0; EACH if (q[i].x[1] & 1) { COPY(p + j, q + i, 12); j++; } r = j;",
            "u32 u32",
        ),
    ),
    (
        "a load of stride 5",
        program("fields", "for (long i = 0; i < n; i++) o[i] = a[5 * i / 8] >> 5 * i % 8 & 7;"),
    ),
    ("a gather", program("large_table", "EACH o[i] = t[a[i] + 3 * b[i]];")),
    ("a detour", program("rare_call", "EACH if (a[i] == 9) r = note(r, i);", helpers=_NOTE)),
    (
        "a detour",
        program(
            "detour_that_skips",
            "EACH { if (a[i] == 255) { r = skip(r, i); continue; } o[i] = b[i] + *t; }",
            helpers=_NOTE.replace("note", "skip"),
        ),
    ),
    (
        "widened",
        program("root", "EACH o[i] = __builtin_sqrtf((s8)a[i] + 126) > 9.5f;"),
    ),
    ("widened", program("rounding", "EACH o[i] = __builtin_lroundf(a[i] * 0.25f);")),
    ("borders", program("clamped", "EACH o[i] = a[i ? i - 1 : 0] + a[i + 1 < n ? i + 1 : i];")),
    ("borders", program("wrapped", "EACH o[i] = a[(i + n - 1) % n] - a[(i + 1) % n];")),
    ("borders", program("padded", "EACH o[i] = i >= 2 && i + 2 < n ? a[i - 2] + a[i + 2] : 0;")),
    ("a scan", program("scan_in_place", "EACH o[i + 1] = o[i] + a[i];", "u16 u16")),
    (
        "a compressing store",
        program("escapes", "EACH { if (a[i] < 3) *o++ = 92; *o++ = a[i]; }"),
    ),
    (
        "a compressing store",
        program(
            "one_byte_or_two",
            "long j = 0; EACH if (a[i] < 128) o[j++] = a[i];"
            " else o[j++] = a[i] >> 6, o[j++] = a[i] & 63; r = j;",
        ),
    ),
    (
        "a reduction",
        program(
            "least_else_greatest",
            "int l = 255, h = k; EACH if (a[i] < l) l = a[i]; else if (a[i] > h) h = a[i];"
            " r = l << 8 | h;",
        ),
    ),
    (
        "an extreme",
        program(
            "float_range",
            "float l = b[0], h = b[0]; EACH if (a[i] < l) l = a[i]; else if (a[i] > h) h = a[i];"
            " r = bits_of(l) * 3 + bits_of(h);",
            **_FLOATS,
        ),
    ),
    ("an early exit", program("search", "EACH if (a[i] == 9) return i + 1;")),
    ("an early exit", program("string", "for (; *a; a++) r += *a > 64;", is_terminated=True)),
    (
        "an early exit",
        program(
            "error_exit", "EACH { o[2 * i] = b[i]; if (a[i] == 9) return i; o[2 * i + 1] = 1; }"
        ),
    ),
    ("widened", program("bounds_check", "EACH { if (i >= 70 * k) return 1; o[i] = a[2 * i]; }")),
    ("widened", program("run_time_stride", "EACH o[i] = a[k * i] >> 4;", "u8 u16")),
    (
        "a test for overlap",
        program("reloaded_fields", "halve(&(struct row){ o, a, n });", helpers=_FIELDS),
    ),
    (
        "a store of rows",
        program(
            "block",
            "EACH for (int c = 0; c < 8; c++) o[(7 + k) * i + c] = (a[9 * k * i + c] + b[c]) / 2;",
            stride=36,
        ),
    ),
    (
        "a load of rows",
        program(
            "block_upward",
            "EACH for (int c = 0; c < 16; c++) r += a[(15 + k) * (n - i) + c] ^ b[16 * i + c];",
            stride=20,
        ),
    ),
    (
        "a test for overlap",
        program(
            "rows_that_come_to_overlap",
            "for (int y = 0; y <= k; y++, o += n + 30, a += n) EACH o[i] = a[i] * b[0] >> 3;",
            stride=6,
        ),
    ),
    (
        "stores down columns",
        program(
            "filter_down_columns",
            "long w = n + k; EACH { o[i] = a[i];"
            " for (long y = 1; y <= k; y++) o[y * w + i] = o[y * w - w + i] / 2 + a[y * w + i]; }",
            "u16 u16",
            stride=6,
        ),
    ),
    (
        "stores down columns",
        program(
            "columns_that_overlap",
            "EACH for (long y = 0; y <= k; y++) o[y * 9 * k + i] += a[y * 9 * k + i] & y;",
        ),
    ),
    (
        "a load of stride 10",
        program(
            "best_of_a_row",
            "EACH { int at = 0; for (int c = 1; c < 5; c++)"
            " if (a[5 * i + c] > a[5 * i + at]) at = c; o[i] = at; }",
            "u8 s16",
            stride=5,
        ),
    ),
    *(
        (
            "a load of stride 2",
            program(
                f"digits_{room}_bits_apart",
                "EACH { int w = 0; for (int c = 0; c < 2; c++) { int x = a[2 * i + c];"
                f" w = (w << {room}) + (x - 65u < 26 ? x - 65 : x - 48u < 10 ? x - 22 : 0);"
                " } o[i] = w >> 3; }",
            ),
        )
        for room in (5, 6)
    ),
    (
        "a store of stride 4",
        program(
            "pixel_as_word_or_bytes",
            "EACH if (b[i] < 3) COPY(o + 4 * i, a + 4 * i, 4); else if (b[i] != 255)"
            " for (int c = 0; c < 3; c++) o[4 * i + c] = a[4 * i + c] * b[i] >> 8;",
            stride=4,
            is_restricted=True,
        ),
    ),
    (
        "a store of stride 16",
        program(
            "cleared_or_computed",
            "EACH if (b[i] < 3) FILL(o + 4 * i, 0, 14);"
            " else for (int c = 0; c < 4; c++) o[4 * i + c] = a[i] * (c + 3);",
            "u32 u32",
            stride=4,
        ),
    ),
    ("an early exit", program("blank_line", 'EACH if (!DIFFER(a + i, "\\1\\2\\1", 3)) return i;')),
    *(
        (
            "a test for overlap",
            program(name, f"{_WRITER} EACH {{ {body} }} r = w->next - o + w->n;"),
        )
        for name, body in {
            "end_in_a_field": "*w->next++ = a[i] >> 4, *w->next++ = a[i] & 15;",
            "generator_in_a_field": "w->n = w->n * 69069 + 1; o[i] = w->n >> 24;",
            "append": f"if (w->next - o == w->n) w->n *= 2, {_CALL}; *w->next++ = a[i] / 3;",
        }.items()
    ),
    (
        "widened",
        program("inclusive", "for (long i = 0, on = 1; on; on = i < n, i += on) o[i] = a[2 * i];"),
    ),
    (
        "a load of stride 3",
        program(
            "last_chunk_is_short",
            "for (u32 left = n, m; left; left -= m, a += m) m = left < 3 ? left : 3, *o++ = *a;",
        ),
    ),
    (
        "a load of stride 3",
        program(
            "distance_to_the_end",
            "for (const u8 *end = a + n; end - a >= 3; a += 3) *o++ = a[0] - a[2];",
        ),
    ),
    ("a load of stride 2", program("either_of_a_pair", "EACH o[i] = a[2 * i + (b[i] > 3)];")),
    ("a store of stride 4", program("other_byte_order", "EACH o[i ^ 3] = a[i];")),
    (
        "a store of stride 3",
        program("one_hot", "EACH { FILL(o + 3 * i, 0, 3); o[3 * i + a[i] % 3] = 1; }"),
    ),
    (
        "widened",
        program(
            "local_palette",
            "EACH { u8 p[] = { a[i], a[i + 1], (a[i] + a[i + 1]) / 2, 0 }; o[i] = p[b[i] & 3]; }",
        ),
    ),
    (
        "a running extreme",
        program("peak", "float p = b[0]; EACH { if (a[i] > p) p = a[i]; o[i] = p; }", **_FLOATS),
    ),
    (
        "a running last value",
        program("gaps_filled", "u16 x = k; EACH { if (a[i] > 3) x = a[i]; o[i] = x; }", "u16 u16"),
    ),
    ("a reduction", program("equal_keys", "EACH r += !DIFFER(a + 3 * i, b, 3);")),
    *(
        (
            "widened",
            program(
                f"checked_{op}",
                f"EACH {{ {type_} w; o[i] = __builtin_{op}_overflow(a[i], b[i], &w) ? 7 : w; }}",
                f"{type_} {type_} {type_}",
            ),
        )
        for op, type_ in (("add", "s32"), ("sub", "u8"), ("mul", "s16"))
    ),
    (
        "a test for overlap",
        program(
            "ends_read_again",
            "struct span s = { a, a + n }; double_all(o, &s);",
            helpers=_SPAN,
        ),
    ),
    ("a masked load", program("either_array", "EACH o[i] = a[2 * i] > 9 ? a[2 * i + 1] : b[i];")),
    (
        "a load of stride 3",
        program(
            "either_pixel",
            "EACH { const u8 *p = a[3 * i] > 9 ? a + 3 * i : a[3 * i] > 2 ? b + 3 * i : t;"
            " o[i] = p[2] - p[1]; }",
        ),
    ),
    *(
        (
            "a store of stride 8",
            program(
                f"bits_to_bytes_{number}",
                f"EACH for (int c = 0; c < 8; c++) o[8 * i + c] = {bit};",
                stride=8,
                is_restricted=True,
            ),
        )
        for number, bit in enumerate(
            ("a[i] & 128 >> c ? 255 : 0", "(a[i] >> c & 1) * 85 + 3", "(s8)(a[i] << c) >> 6")
        )
    ),
    *(
        (
            f"a load of stride {count * size}",
            program(
                f"row_{name}",
                f"EACH {{ {total} s = 0; for (int c = 0; c < {count}; c++) "
                f"{{ {element} x = a[{count} * i + c]; {fold}; }} o[i] = s; }}",
                f"{total} {element}",
                stride=count,
            ),
        )
        for name, total, element, size, count, fold in (
            ("greatest", "u8", "u8", 1, 32, "s = x > s ? x : s"),
            ("least", "s16", "s16", 2, 24, "s = x < s ? x : s"),
            ("parity", "u32", "u32", 4, 12, "s ^= x"),
            ("signed_sum", "s32", "s8", 1, 8, "s += x"),
            ("count", "u32", "u8", 1, 16, "s += x > 2"),
            ("any", "u8", "u16", 2, 16, "s |= x == 1"),
        )
    ),
    (
        "a load of stride 64",
        program(
            "word_of_tests",
            "EACH { u64 m = 0; for (int c = 0; c < 64; c++) m |= (u64)(a[64 * i + c] > 2) << c;"
            " o[i] = m; }",
            "u64",
            stride=64,
        ),
    ),
    (
        "a compressing store",
        program(
            "three_tests",
            "int m = 0; EACH if (a[i] > 1 && a[i] != b[i] && b[i] & 3) o[m++] = i; r = m;",
            "u32",
        ),
    ),
    *(
        ("widened", program(f"bit_set_{word}", f"EACH if ({test}) r += b[i];", f"u8 {word} u16"))
        for word, test in (
            ("u8", "a[i >> 3] >> (i & 7) & 1"),
            ("u32", "a[i >> 5] >> (i & 31) & 1"),
            ("u64", "a[i / 64] & 1ull << i % 64"),
        )
    ),
    (
        "widened",
        program("long_product", "EACH o[i] = (s64)a[i] * b[i] + (1 << 30) >> 31;", "s8 s32 s32"),
    ),
    ("a load of stride 2", program("halved", "for (int x = 0; x < n; x += 2) o[x >> 1] = a[x];")),
    ("a test for overlap", program("overlap", "EACH o[i] = (a[i] + a[i + 1] + b[i]) / 3;")),
]
PROGRAMS = [each for _, each in KINDS]


@pytest.mark.parametrize("subject", ["loops-x86", "loops-aarch64", "loops-hexagon"])
def test_each_kind_is_widened_and_right(subject):
    """One test for all, since they are compiled together."""
    found = results_of(PROGRAMS, subject)
    wrong = {n: x.verdict.detail for n, x in found.items() if x.verdict.status is not Status.SAME}
    assert wrong == {}
    assert [p.name for words, p in KINDS if words not in " ".join(found[p.name].remarks)] == []
    assert [name for name, each in found.items() if not each.widened] == []


def test_the_kinds_that_need_wide_pointers():
    programs = [
        program("mean", "double s = k; EACH s += (double)a[i] * b[i]; r = bits_of(s);", "u8 s16"),
        program("first_null", "EACH if (!((void **)a)[i]) return i + 1;", "u8 u64"),
    ]
    found = results_of(programs, flags=["-O2", "-march=x86-64-v2", "-fno-strict-aliasing"])
    assert {(each.verdict.status, each.widened) for each in found.values()} == {(Status.SAME, 1)}
    assert "an exact sum" in found["mean"].remarks[0]


def test_loops_that_gain_much_are_widened_unasked():
    names = "hash", "constant_table", "guarded_division", "compression", "place", "search"
    names += "local_palette", "either_array", "end_in_a_field", "equal_keys"
    names += "row_greatest", "row_any", "three_tests", "long_product", "word_of_tests"
    found = results_of([each for each in PROGRAMS if each.name in names], is_eager=False)
    assert {(each.verdict.status, each.widened) for each in found.values()} == {(Status.SAME, 1)}
