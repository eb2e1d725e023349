"""A target changes only what concerns vectors."""

import re

import numpy as np
import pytest
from running import run, tool

import lanefit
from lanefit import LanefitError

VECTOR = "typedef int V __attribute__((ext_vector_type(24), aligned(4)));\n"
ADD = VECTOR + "void add(V *o, const V *a) { *o += *a; }\n"
COUNT = (
    VECTOR
    + """_Thread_local int mine = 5, zero; extern _Thread_local long theirs; int total;
void count(const V *v) {
  mine++; zero += 2; theirs += 3;
  __atomic_fetch_add(&total, __builtin_reduce_add(*v), __ATOMIC_SEQ_CST);
}"""
)


def ir_of(source, *flags):
    return run(tool("clang-22"), "-O2", "-S", "-emit-llvm", "-xc", "-", "-o-", *flags, stdin=source)


def assembly(ir, target=None, **options):
    return lanefit.compile(ir, target, assembly=True, **options).decode()


def test_wasm_keeps_atomics_and_thread_locals():
    code = assembly(ir_of(COUNT, "--target=wasm32", "-matomics", "-mbulk-memory"), "wasm")
    assert all(word in code for word in ("i32.atomic.rmw.add", "__tls_base", "i32x4.add"))


def test_wasm_refuses_to_change_how_vectors_are_passed():
    source = "typedef int V __attribute__((vector_size(16))); V twice(V x) { return x + x; }"
    with pytest.raises(LanefitError, match="@twice passes vectors as scalars"):
        assembly(ir_of(source, "--target=wasm32"), "wasm")
    assert "i32x4" in assembly(ir_of(ADD, "--target=wasm32"), "wasm")


def test_aarch64_keeps_atomics_and_reserved_registers_but_not_sve():
    loads = "".join(f"long v{n} = p[{n}];" for n in range(24))
    stores = "".join(f"p[{n}] = v{n};" for n in range(24))
    divide = "void divide(long __attribute__((vector_size(16))) *p) { p[0] *= p[1]; }"
    source = f"{COUNT} {divide} void mix(volatile long *p) {{ {loads} {stores} }}"
    ir = ir_of(source, "--target=aarch64-linux-gnu", "-mcpu=neoverse-v2", "-ffixed-x18")
    code = assembly(ir, "neon")
    assert "ldaddal" in code
    assert not re.search(r"\b(?:x18|z\d+)\b", code)


@pytest.mark.parametrize("options", [{"features": "+bmi2"}, {"target": "avx2"}, {"cpu": "znver3"}])
def test_retpolines_stay(options):
    ir = ir_of(ADD + "int indirect(int (*f)(int)) { return f(1) + 1; }", "-mretpoline")
    assert "__llvm_retpoline" in assembly(ir, **options)


def test_features_add_to_a_functions_own():
    ir = ir_of(ADD + "int shift(int x, int n) { return x << n; }", "-mavx2")
    code = assembly(ir, features="+bmi2")
    assert "ymm" in code
    assert "shlx" in code


def test_a_level_of_x86_has_no_instruction_of_a_newer_one():
    ir = ir_of(ADD + "int shift(int x, int n) { return x << n; }", "-march=haswell")
    assert not re.search("ymm|shlx", assembly(ir, "sse2"))


@pytest.mark.parametrize(
    ("statement", "moves"),
    [
        ("__builtin_ia32_pause();", True),
        ('asm volatile("nop");', True),
        ("(*o)[0] = __builtin_ia32_pext_si((*a)[0], (*a)[1]);", True),
        ("*(B *)o = __builtin_ia32_pshufb256(*(B *)o, *(B *)a);", False),
    ],
)
def test_a_function_keeps_its_vector_unit_only_if_it_needs_it(statement, moves):
    source = VECTOR + "typedef char B __attribute__((vector_size(32)));"
    ir = ir_of(f"{source} void add(V *o, V *a) {{ {statement} *o += *a; }}", "-march=haswell")
    assert ("ymm" not in assembly(ir, "sse2")) == moves


@pytest.mark.parametrize("target", [None, "avx512"])
@pytest.mark.parametrize("bits", [128, 256, 512])
def test_the_preferred_width_holds(bits, target):
    ir = ir_of(ADD, "-march=skylake-avx512", f"-mprefer-vector-width={bits}")
    assert max(map(int, re.findall(r"<(\d+) x i32>", lanefit.legalize(ir, target)))) == bits // 32
    assert bits == 512 or "zmm" not in assembly(ir, target)


@pytest.mark.parametrize(
    ("flags", "target", "registers"),
    [
        (["-mno-sse", "-msoft-float", "-Xclang", "-msoft-float"], "avx2", "[xy]mm"),
        (["-mno-sse"], "avx2", "[xy]mm"),
        (["--target=aarch64-linux-gnu", "-mgeneral-regs-only"], "neon", r"\b[vq]\d"),
    ],
)
def test_kernel_code_leaves_the_vector_registers_alone(flags, target, registers):
    assert not re.search(registers, assembly(ir_of(ADD, *flags), target))


def test_streaming_stores_stay():
    source = """typedef float W __attribute__((vector_size(128)));
    void fill(W *d, long n) {
      for (long i = 0; i < n; i++) __builtin_nontemporal_store((W){} + 2, d + i);
    }"""
    stores = re.findall(r"(\w+)\s+%ymm\d+, .*\(", assembly(ir_of(source, "-mavx2")))
    assert set(stores) == {"vmovntps"}


WAVE = """target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) %p) {attributes} {{
  %x = load <6 x i32>, ptr addrspace(1) %p, align 4
  %s = call i32 @llvm.vector.reduce.add(<6 x i32> %x)
  %last = call i32 @llvm.amdgcn.readlane(i32 %s, i32 31)
  store i32 %last, ptr addrspace(1) %p, align 4
  ret void
}}"""


@pytest.mark.parametrize(
    ("attributes", "size"),
    [
        ('"target-cpu"="gfx1100" "target-features"="+wavefrontsize64"', 64),
        ('"target-cpu"="gfx942"', 64),
        ('"target-cpu"="gfx1030"', 32),
    ],
)
def test_the_size_of_a_wave_stays(attributes, size):
    assert f".wavefront_size: {size}" in assembly(WAVE.format(attributes=attributes), "gfx1100")


def test_a_wave_that_the_chip_lacks_is_refused():
    with pytest.raises(LanefitError, match="@k works across a wave of 32"):
        assembly(WAVE.format(attributes='"target-cpu"="gfx1100"'), "gfx942")


@pytest.mark.parametrize("model", ["medium", "large"])
def test_the_code_model_stays(model, tmp_path):
    source = VECTOR + "char a[3ul << 30], b[3ul << 30]; V v;"
    source += "int main(void) { *(V *)a += v; *(V *)b += v; }"
    (tmp_path / "big.o").write_bytes(lanefit.compile(ir_of(source, f"-mcmodel={model}")))
    run(tool("clang-22"), "big.o", cwd=tmp_path)


def test_the_abi_of_risc_v_stays():
    code = lanefit.compile(ir_of(ADD, "--target=riscv64-linux-gnu", "-mabi=lp64"))
    soft_floats = code[48] & 6 == 0  # in the flags of the ELF header
    assert soft_floats


@pytest.mark.parametrize("spelling", ["intrinsic", "direct"])
def test_thread_locals_are_emulated_where_the_system_needs_it(spelling, tmp_path):
    ir = ir_of(COUNT, "--target=x86_64-linux-android21")
    if spelling == "direct":
        ir = re.sub(r"tail call .*threadlocal.*(@\w+)\)", r"getelementptr i8, ptr \1, i64 0", ir)
    assert "%fs:" not in assembly(ir)
    assert "%fs:" in assembly(ir.replace("android21", "android29"))
    (tmp_path / "count.o").write_bytes(lanefit.compile(ir))
    main = """#include <pthread.h>
    int printf(const char *, ...); extern _Thread_local int mine, zero; _Thread_local long theirs;
    void count(int *);
    void *work(void *p) { count((int[24]){}); printf("%d %d %ld,", mine, zero, theirs); return p; }
    int main() { pthread_t t;
      work(0); pthread_create(&t, 0, work, 0); pthread_join(t, 0); work(0); }
    """
    run(tool("clang-22"), "-femulated-tls", "count.o", "-xc", "-", stdin=main, cwd=tmp_path)
    assert run(tmp_path / "a.out") == "6 2 3,6 2 3,7 4 6,"


@pytest.mark.parametrize("stated", ["callee", "caller"])
@pytest.mark.parametrize("indirectly", [False, True])
def test_a_function_that_states_no_machine_agrees_with_one_that_does(stated, indirectly):
    attributes = {"callee": "", "caller": "", stated: '"target-cpu"="x86-64"'}
    library = lanefit.jit(f"""target triple = "x86_64-unknown-linux-gnu"
    @address = global ptr @product
    define <8 x float> @product(<8 x float> %a, <8 x float> %b) noinline {attributes["callee"]} {{
      %r = fmul <8 x float> %a, %b
      ret <8 x float> %r
    }}
    define void @kernel(ptr %p, ptr %q) {attributes["caller"]} {{
      %f = load ptr, ptr @address
      %a = load <8 x float>, ptr %p, align 4
      %b = load <8 x float>, ptr %q, align 4
      %r = call <8 x float> {"%f" if indirectly else "@product"}(<8 x float> %a, <8 x float> %b)
      store <8 x float> %r, ptr %p, align 4
      ret void
    }}""")
    a, b = np.arange(8, dtype="f4"), np.full(8, 3, "f4")
    library.kernel(a, b)
    assert list(a) == list(range(0, 24, 3))


def test_turning_hvx_on_keeps_how_vectors_are_passed():
    source = """target triple = "hexagon-unknown-linux-musl"
    define <32 x i32> @twice(<32 x i32> %x) "target-cpu"="hexagonv66" {
      %y = add <32 x i32> %x, %x
      ret <32 x i32> %y
    }"""
    entry, body = assembly(source, "hvx").split("lanefit.body.twice.1:")
    assert "vmem" not in entry
    assert "vmem" in body


def test_optimizing_for_size_keeps_loops_short():
    source = "typedef float V __attribute__((vector_size(512))); void f(V *p) { *p *= *p; }"
    fast, small = (assembly(ir_of(source, "-mavx2", level)) for level in ("-O2", "-Os"))
    assert small.count("vmulps") == 1 < fast.count("vmulps")


@pytest.mark.parametrize("target", [None, "neon"])
def test_streaming_mode_has_no_neon(target):
    source = """typedef unsigned char B __attribute__((ext_vector_type(48)));
    typedef unsigned short W __attribute__((ext_vector_type(48)));
    void mean(B *p, B *q) __arm_streaming {
      W sum = __builtin_convertvector(*p, W) + __builtin_convertvector(*q, W) + 1;
      *p = __builtin_convertvector(sum >> 1, B);
    }"""
    ir = ir_of(source, "--target=aarch64-linux-gnu", "-march=armv9-a+sme")
    assert not re.search(r"\bv\d+\.", assembly(ir, target))


QUOTIENTS = """
void divide(unsigned short *restrict out, const unsigned char *restrict in, long n) {
  for (long i = 0; i < n; i++) out[i] = 1000u / (in[i] | 1);
}"""


@pytest.mark.parametrize("source", [ADD, QUOTIENTS])
def test_sse4a_is_kept_out_of_avx_code(source):
    ir = ir_of(source, "-march=znver3", "-fno-vectorize", "-fno-unroll-loops")
    assert ',-sse4a"' in lanefit.legalize(ir, optimize=True)


def test_sse4a_stays_where_it_is_needed_or_harmless():
    own = "#include <ammintrin.h>\n" + ADD.replace(
        "; }", "; _mm_stream_ss((float *)o, *(__m128 *)a); }"
    )
    for source, cpu in ((own, "znver3"), (ADD, "amdfam10"), (ADD, "bdver4")):
        assert ',-sse4a"' not in lanefit.legalize(ir_of(source, f"-march={cpu}"))
