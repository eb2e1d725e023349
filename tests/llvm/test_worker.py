"""The LLVM worker under threads, forks and signals, and llvmlite's traps that it steps around."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lanefit
from lanefit import LanefitError
from lanefit.llvm import client
from lanefit.targets.x86 import record as x86

# LLVM takes far longer over this than a test waits.
SLOW = """define void @f(ptr %p) {
  %x = load i262144, ptr %p
  %y = mul i262144 %x, %x
  store i262144 %y, ptr %p
  ret void
}"""


def answers_correctly(number):
    return f"global i32 {number}\n" in client.read(f"@g = global i32 {number}")[0]


def processor_ticks(pid):
    """None once the process has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else int(fields[10]) + int(fields[11])


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(answers_correctly, range(200)))


def test_threads_compile_what_one_thread_does():
    sources = [
        f"define void @f(ptr %p) {{\n%x = load <{n} x i16>, ptr %p\n%y = udiv <{n} x i16> %x, %x\n"
        f"store <{n} x i16> %y, ptr %p\nret void\n}}"
        for n in range(9, 200, 12)
    ]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: lanefit.compile(each, "avx2"), sources))
    assert together == [lanefit.compile(each, "avx2") for each in sources]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_in_the_middle_of_another_threads_request():
    done, results = threading.Event(), []

    def keep_asking():
        while not done.is_set():
            results.append(answers_correctly(1))

    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        wait_until(lambda: results)
        for _ in range(3):
            if not (child := os.fork()):
                try:
                    signal.alarm(60)
                    os._exit(0 if answers_correctly(2) else 1)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        thread.join()
    assert all(results)
    assert answers_correctly(3)


def test_a_worker_that_was_killed_is_replaced():
    process = client.start().process
    process.kill()
    wait_until(lambda: processor_ticks(process.pid) is None)
    assert answers_correctly(4)


@pytest.fixture
def busy_caller():
    """A process whose worker is in the middle of a long request, and that worker's id."""
    program = f"""
import lanefit, signal
from lanefit.llvm import client
signal.signal(signal.SIGINT, signal.default_int_handler)
client.host()
print(client.start().process.pid, flush=True)
try:
    lanefit.compile({SLOW!r})
except KeyboardInterrupt:
    print("@after = global" in lanefit.legalize("@after = global i8 0"))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as caller:
        worker = int(caller.stdout.readline())
        idle = processor_ticks(worker)
        wait_until(lambda: processor_ticks(worker) > idle + 10)
        yield caller, worker
        caller.kill()


def test_ctrl_c_ends_the_request_and_the_next_one_works(busy_caller):
    caller, worker = busy_caller
    caller.send_signal(signal.SIGINT)
    assert caller.stdout.read() == b"True\n"
    assert processor_ticks(worker) is None


def test_the_worker_ends_when_its_caller_is_killed(busy_caller):
    caller, worker = busy_caller
    caller.kill()
    wait_until(lambda: processor_ticks(worker) is None)


def test_the_hosts_listed_features_are_those_that_llvm_derives():
    triple, cpu, features = client.host()
    if not triple.startswith("x86"):
        pytest.skip("the host is not x86")
    derived = client.implied_features(triple, cpu, f"{features},-xop", x86.FEATURES)
    assert client.implied_features(triple, cpu, features, x86.FEATURES) == derived


def test_an_abort_while_parsing_spares_the_caller():
    mistyped = "define void @f() {\ncall i8 @llvm.x86.sse41.pmaxsd(i8 0, float 0.0)\nret void\n}"
    with pytest.raises(client.StoppedError, match=r"^LLVM stopped: Assertion"):
        client.read(mistyped)
    assert answers_correctly(5)


def test_inline_assembly_for_the_host_compiles_and_runs():
    source = """module asm ".text"
    define i32 @f(i32 %x) {
      %y = call i32 asm sideeffect "nop", "=r,0"(i32 %x)
      ret i32 %y
    }"""
    assert lanefit.jit(source).f(7) == 7


def test_inline_assembly_for_another_architecture_is_an_error_but_for_legalize():
    target = "neon" if client.host()[0].startswith("x86") else "sse2"
    source = 'define void @f() {\ncall void asm sideeffect "nop", ""()\nret void\n}'
    assert 'asm sideeffect "nop"' in lanefit.legalize(source, target)
    with pytest.raises(LanefitError, match=r"(?i)inline asm"):
        lanefit.compile(source, target)


def test_a_width_limit_from_clang_does_not_abort_code_generation():
    source = """target triple = "x86_64-unknown-linux-gnu"
    define void @f(ptr %p, ptr %q) #0 {
      %x = load <64 x i8>, ptr %p
      %y = load <64 x i8>, ptr %q
      %r = udiv <64 x i8> %x, %y
      store <64 x i8> %r, ptr %p
      ret void
    }
    attributes #0 = { "target-cpu"="x86-64-v4" "min-legal-vector-width"="0" }"""
    assert b"zmm" in lanefit.compile(source, assembly=True)


def test_ir_that_lanefit_wrote_wrongly_is_not_blamed_on_a_line_of_the_input():
    with pytest.raises(LanefitError, match=r"^internal error: .*expected type.*report it"):
        client.write("@g = global")
