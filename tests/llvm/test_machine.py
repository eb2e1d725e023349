"""Each CPU that LLVM lists gets its real features, and no step runs with another machine."""

import re
import subprocess

import pytest
from running import lanefit_cli, run, tool

import lanefit
from lanefit.llvm import client
from lanefit.targets import registry

LOCAL_ARRAY = """target triple = "{triple}"
define void @f(ptr %p) "target-cpu"="{cpu}" {{
  %slot = alloca <6 x i32>, addrspace({space})
  %x = load <6 x i32>, ptr %p
  store <6 x i32> %x, ptr addrspace({space}) %slot
  %y = load <6 x i32>, ptr addrspace({space}) %slot
  %z = add <6 x i32> %x, %y
  store <6 x i32> %z, ptr %p
  ret void
}}
"""


def messages(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False).stderr


def cpus(triple):
    listing = messages(tool("llc-22"), f"-mtriple={triple}", "-mcpu=help")
    names = re.findall(r"Select the (\S+) processor", listing)
    assert len(names) > 10
    return sorted(set(names))


def test_every_x86_cpu_has_the_features_that_clang_gives_it():
    asked = ("ssse3", "sse4.1", "avx", "fma", "avx2", "avx512bw", "avx512vbmi")
    clang = [tool("clang-22"), "--target=i686-linux-gnu", "-xc", "-", "-S", "-emit-llvm", "-o-"]
    accepted = re.split("[, \n]+", messages(*clang, "-march=nope"))
    named = [cpu for cpu in cpus("i686") if cpu in accepted]
    source = "".join(
        f'__attribute__((target("arch={cpu}"))) void f{n}(void) {{}}' for n, cpu in enumerate(named)
    )
    ir = run(*clang, "-march=i386", stdin=source)
    stated = re.findall(r'"target-cpu"="(.*?)" "target-features"="(.*?)"', ir)
    assert len(stated) > 80
    for cpu, features in stated:
        expected = {name for name in asked if f"+{name}" in features.split(",")}
        assert client.implied_features("i686-linux-gnu", cpu, "", asked) == expected, cpu


def test_every_aarch64_cpu_has_the_features_that_the_assembler_gives_it():
    needs = {
        "neon": "add v0.4s, v0.4s, v0.4s",
        "dotprod": "udot v0.4s, v0.16b, v0.16b",
        "i8mm": "usdot v0.4s, v0.16b, v0.16b",
        "fullfp16": "fadd v0.8h, v0.8h, v0.8h",
    }
    for cpu in cpus("aarch64"):
        assembler = tool("llvm-mc-22"), "-triple=aarch64", f"-mcpu={cpu}"
        errors = messages(*assembler, stdin="\n".join(needs.values()))
        expected = {name for line, name in enumerate(needs, 1) if f"<stdin>:{line}:" not in errors}
        assert "neon" in expected, cpu
        target = registry.for_machine("aarch64-linux-gnu", cpu, "")
        assert target.family == "neon", cpu
        assert target.extensions & needs.keys() == expected, cpu


def test_a_feature_that_is_turned_off_takes_those_that_need_it():
    asked = ("avx", "avx2", "sse4.1")
    assert client.implied_features("x86_64", "haswell", "+avx2,-avx", asked) == {"sse4.1"}
    assert client.implied_features("x86_64", "", "-avx,+avx2", asked) == set(asked)
    assert registry.for_machine("arm64-apple-macos", "apple-m1", "-neon").family != "neon"


@pytest.mark.parametrize("triple", ["i686", "aarch64", "hexagon", "amdgcn-amd-amdhsa"])
def test_every_cpu_fits_a_function_with_a_local_vector(triple):
    for cpu in cpus(triple):
        source = LOCAL_ARRAY.format(cpu=cpu, triple=triple, space=5 * ("amdgcn" in triple))
        assert "<6 x i32>" not in lanefit.legalize(source), cpu


def test_hidden_features_are_not_the_hosts(monkeypatch):
    monkeypatch.setenv("LANEFIT_HIDDEN_FEATURES", "avx512 avx10")
    done = lanefit_cli("legalize", "-", stdin=LOCAL_ARRAY.format(cpu="", triple="", space=0))
    assert "target-features" in done.stdout
    assert "+avx512" not in done.stdout
