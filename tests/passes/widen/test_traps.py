"""Loops that look like a kind that is widened, and differ from it in what is easily missed."""

import os
import re
import subprocess
import sys

import pytest
from loop_programs import program, results_of

from lanefit.verifier import Status

_MIX = "x ^= x >> 3; x *= 77;" * 30
_CASES = " ".join(f"case {n * n}:" for n in range(1200))
_ROWS_OF_A_TABLE = """
static const signed char table[4096] = {1, 2, 3, [4095] = 4};
void widened(signed char *restrict o, const short *a, long n) {
  for (long i = 0; i < n; i++) o[i] = table[a[i] & 4095];
}
void left(float **rows, int k) {
  float *o = *rows;
  for (int c = 0; c < 8; c++) o[c] = table[k + c];
}
"""
_LAST_VALUE = """
char last(const char *a, const char *b, long n) {
  char kept = 0;
  for (long i = 0; i < n; i++) if (a[i] == 6) kept = b[i];
  return kept;
}
"""
PROGRAMS = [
    program(
        "dear_value_that_is_stored_but_never_kept",
        "EACH { *o = b[i] / (a[i] | 1); o += a[i] == 0x12345; }",
        "u32 u32 u32",
    ),
    program(
        "guard_that_only_a_load_two_loops_down_uses",
        "for (long row = 0; row <= k; row++) { u64 v = 0; for (int i = 0; i < n; i++) { u32 s = 0;"
        " for (long c = 0; c < (i & 7); c++) if (a[row + i] & 1) s += a[row + n - i + c];"
        " v += s; } r = r * 31 + v; }",
    ),
    program(
        "gather_from_what_a_column_writes",
        "EACH { u32 s = a[b[i] & 127];"
        " for (int c = 1; c <= k; c++) o[(64 + k) * c + i] = s += (s16)s; }",
    ),
    program(
        "field_that_the_output_runs_over",
        "EACH { o[70] = o[70] * 5 + 1; o[i] = o[70] >> 2; }",
    ),
    program(
        "rounded_terms_that_never_change",
        "EACH { u64 s = 0; for (int c = 0; c < 8; c++) s += (u32)__builtin_lroundf(a[c] * 0.3f);"
        " r = r * 31 + s; }",
        "u8 s16",
    ),
    program(
        "sixteen_tests_as_bits",
        "EACH { u64 s = 0; for (int c = 0; c < 16; c++) s += a[16 * i + c] > 2 ? 1ull << c : 0;"
        " o[i] = s; }",
        "u64",
        stride=16,
        is_restricted=True,
    ),
    program(
        "serial_value_that_is_loaded_again",
        "u8 s = k, p = 1; EACH { o[2 * i] = s >> 1 ^ p; ((u8 *)o)[n * 2 + i] = 1;"
        " s = (s >> 2) + o[2 * i] * a[i]; p = p * p + s; } r = s;",
    ),
    program(
        "counter_that_is_masked",
        "u32 h = k; EACH { h = (h + 0x12345679) & 0x7fffffff; o[i] = h ^ a[i]; } r = h;",
        "u32",
    ),
    program(
        "wide_counter_that_wraps_as_a_narrow_one",
        "u64 h = 0xffffff90 + k; EACH { h = (u32)(h + 1); o[i] = h + a[i]; } r = h;",
        "u64",
    ),
    *(
        program(
            f"{name}_zero_that_wins",
            'for (int c = 0; c < 9 * k; c++) { float m = 9; __asm__ volatile("");'
            f" EACH if (a[i + c] {relation} m) m = a[i + c]; r = 3 * r + (bits_of(m) >> 60); }}",
            "float float float",
            has_special_floats=True,
        )
        for name, relation in (("first", "<"), ("last", "<="))
    ),
    program(
        "inner_loop_that_reads_the_output",
        "EACH { u8 s = 1; for (int c = 0; c < 3 * k; c++) s = s * 3 + o[i + c - 9]; o[i] = s; }",
    ),
    program(
        "inner_loop_that_some_iterations_skip",
        "EACH { u32 s = 0; for (int c = 0; c < (a[i] & 3); c++) s = s * 7 + b[i + c] / a[i];"
        " o[i] = s; }",
    ),
    program("tally_that_nothing_adds_to", "EACH if (a[i] == 77 && b[i] == 78) o[k]++;", "u32"),
    program("appends_with_a_gap", "EACH { if (a[i] & 1) o[r] = 7, r += 2; o[r++] = b[i]; }"),
    program(
        "length_of_a_key_behind_an_exit",
        "EACH { if (i >= 70 * k) break; o[i] = a[i] ^ t[i % (1 + (*b & 7))]; }",
    ),
    program(
        "last_iteration_that_reads_the_running_result",
        "for (int m = 1; m < 70; m++) { u8 s = k; const u8 *p = o + (n & 1);"
        " for (int i = 0; i <= m; i++) o[m + (n & 1)] = s += p[i]; r = r * 3 + s; }",
    ),
    program("exact_sum_from_a_fraction", "double s = k / 10.0; EACH s += a[i]; r = bits_of(s);"),
    program("compaction_ahead_of_itself", "EACH if (o[i] & 1) o[k - 1 + r++] = o[i] + 2;"),
    program("cursor_that_wraps", "s8 at = 100; EACH if (a[i] & 1) o[at++] = a[i]; r = at;"),
    program(
        "two_contests_of_one_candidate",
        "int x = 0, y = 0, p = 0, q = 0; EACH { int v = a[i], c = b[i];"
        " if (c & 1 && v > x) x = v, p = i; if (c & 2 && v > y) y = v, q = i; } r = p * 1000 + q;",
        "u8 s32",
    ),
    program(
        "load_behind_an_exit_that_never_changes",
        "EACH { o[i] = a[i]; if (k == 2) break; if (t[0] == 9) return 1; o[i] += t[0]; }",
    ),
    program(
        "load_that_guards_its_neighbour",
        "EACH if (a[i] & 1 && b[2 * i] > 2) o[i] = b[2 * i + 1];",
    ),
    program("load_guarded_by_its_own_sum", "u32 s = 0; EACH if (s < 900) s += b[i]; r = s;"),
    program("many_squarings", f"u64 x = k; EACH {{ x += a[i]; {'x *= x;' * 40} }} r = x;"),
    program(
        "previous_value_of_many_rounds",
        f"u32 x = a[-1]; {_MIX} EACH {{ u32 last = x; x = a[i]; {_MIX} o[i] = x - last; }}",
        "u32 u32",
    ),
    program(
        "exit_by_a_long_switch",
        f"EACH {{ switch (a[i]) {{ {_CASES} return i; }} o[i] = 1 + a[i]; }}",
        "u8 u32",
    ),
    program(
        "table_that_is_longer_than_its_declaration",
        "EACH o[i] = ((const u8 *)&start)[a[i] & 63];",
        helpers='extern const u32 start __asm__("table");',
        is_restricted=True,
    ),
    program(
        "largest_and_least_products_of_words",
        "EACH r += (s64)(s16)(a[i] & 1 ? a[i] : 32768) * (s16)(32767 + (b[i] >> 9 & 1));",
        "u8 u16 u16",
    ),
    program("largest_squares", "EACH { s16 x = a[i] << 15; r += x * x; }", "u8 u16"),
    program("sum_of_doublewords", "EACH r += a[i];", "u8 u32"),
    program(
        "sum_of_a_row_that_a_store_may_meet",
        'EACH { u32 s = 9; _Pragma("nounroll") for (int c = 0; c < 32; c++) s += t[(a[i] & 7) + c];'
        " o[4 * i] = s; }",
    ),
    program(
        "guarded_nest_in_a_nest_that_diverges",
        "EACH { u32 s = k; for (s64 p = i; p < i + 2 * k; p++) for (s64 e = 1; e < k; e++)"
        " s = s * 3 ^ a[n - i + e]; r += s; if (i % 3 == 0) o[2 * i] = 1; }",
    ),
]


@pytest.fixture(scope="module")
def results():
    return results_of(PROGRAMS, flags=["-O2", "-march=x86-64-v2"])


@pytest.mark.parametrize("name", [each.name for each in PROGRAMS])
def test_it_does_what_it_did(name, results):
    assert results[name].verdict.status is Status.SAME, results[name]


def test_llvm_does_not_pipeline_what_is_left_of_a_loop_in_place():
    body = "u32 v = 0; EACH { u64 x = o[3 * n - 3 * i]; o[3 * n - 3 * i] = 4 * x; v ^= !!a[i]; }"
    (found,) = results_of([program("left", f"{body} r = v;", "s64 s64")], "loops-hexagon").values()
    assert (found.verdict.status, found.widened) == (Status.SAME, 1)


def test_llvm_does_not_pipeline_a_loop_that_is_in_stages():
    quotients = program("quotients", "EACH o[k] += a[i + 33] / k;", "u32 s16")
    (found,) = results_of([quotients], "loops-hexagon").values()
    assert found.verdict.status is Status.SAME, found.verdict.detail


def test_hexagon_rotates_by_any_amount():
    """The calls keep the reference, which the same LLVM compiles, from making rotations too."""
    shift = "static inline u32 left(u32 x, u32 n) { return x << (n & 31); }"
    body = """EACH o[i] = a[3 * i];
    for (u32 c = 30; c < 66 + k; c += k + 1) {
      u32 x = n * c + 12345;
      r = r * 31 + (x | ~left(1, c)) + (left(x, c) | x >> (-c & 31));
    }"""
    (found,) = results_of([program("turns", body, helpers=shift)], "loops-hexagon").values()
    assert (found.verdict.status, bool(found.widened)) == (Status.SAME, True)


def test_hexagon_keeps_the_nans_and_zeros_of_a_choice_between_floats():
    loops = {
        "magnitude": "float m = 0; EACH { float x = __builtin_fabsf(a[i]); m = m > x ? m : x; }",
        "least": "float m = 0; EACH if (a[i] < m) m = a[i];",
        "unordered": "float m = 9; EACH { o[i] = !(a[i] >= b[i]) ? a[i] : 3 * b[i]; m = o[i]; }",
        "last_greatest": "float m = -0.0; EACH if (a[i] >= m) m = a[i];",
    }
    options = {"types": "float float float", "has_special_floats": True}
    programs = [program(k, f"{v} r = bits_of(m);", **options) for k, v in loops.items()]
    for found in results_of(programs, "loops-hexagon").values():
        assert (found.verdict.status, found.widened) == (Status.SAME, 1), found


def _widened_ir(tmp_path, text, cpu):
    source = tmp_path / "loops.c"
    source.write_text(text)
    flags = "-O3", "--target=x86_64-linux-gnu", cpu, "-S", "-emit-llvm", "-o", "-"
    command = [sys.executable, "-m", "lanefit", "cc", "clang-22", *flags, source]
    return subprocess.check_output(command, text=True, env={**os.environ, "LANEFIT_WIDEN_ALL": "1"})


def test_a_table_that_a_step_reads_still_aliases_nothing_in_other_functions(tmp_path):
    ir = _widened_ir(tmp_path, _ROWS_OF_A_TABLE, "-march=x86-64-v3")
    widened, left = ir.split("@left(")
    assert " x i8>" in widened
    assert "store <8 x float>" in left


def test_the_lane_of_a_last_value_is_defined_when_no_lane_has_one(tmp_path):
    """With poison as the index, LLVM reads the stack at whatever a register held."""
    ir = _widened_ir(tmp_path, _LAST_VALUE, "-march=skylake-avx512")
    indices = re.findall(r"extractelement <\d+ x i8> \S+, i\d+ (%\S+)", ir)
    assert indices
    assert [each for each in indices if f"{each} = freeze " not in ir] == []


def test_a_first_value_that_no_element_can_have_does_not_bar_the_steps(tmp_path):
    source = """void starts(char *restrict o, const unsigned char *a, long n) {
      int last = -1;
      for (long i = 0; i < n; i++) o[i] = a[i] != last, last = a[i];
    }"""
    assert re.search(r"icmp \w+ <32 x i8>", _widened_ir(tmp_path, source, "-march=x86-64-v3"))


def test_a_lookup_in_few_lanes_may_decide_its_own_guard(tmp_path):
    source = """extern const unsigned char table[256];
    int all(short *o, const int *a, long n) {
      int holds = 1;
      for (long i = 0; i < n; i++) {
        o[2 - 3 * i] = 0;
        if (a[i]) holds = holds && table[a[i] & 255] >= a[i];
      }
      return holds;
    }"""
    assert re.search(r"<\d+ x i32>", _widened_ir(tmp_path, source, "-march=core2"))


def test_a_step_that_is_one_slice_is_not_sliced_for_ever():
    body = """u16 h = k; u32 s = -1;
    for (s64 j = k; j <= 37; j++) {
      int i = j, x = a[4 * i + 2] * 3, y = b[i] * 3;
      h = ((u32)h << 5) - h + ((x | y) ^ x / 128);
      if (y == 2) s += 255; else s--;
    }
    r = h * 31 + s;"""
    programs = [program("one_slice", body, "double double double", is_restricted=True)]
    (found,) = results_of(programs, flags=["-O3", "-march=sandybridge"]).values()
    assert (found.verdict.status, found.widened) == (Status.SAME, 1)
