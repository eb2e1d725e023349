"""The worker process: answers pickled requests on its standard streams.

It runs as a script and imports nothing of lanefit, so it starts as fast as llvmlite does.
"""

import codecs
import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm

_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_BITCODE_ALLOWANCE = 2 << 30
_finished: list[Any] = []  # modules to free once the client has its answer and can go on


def _escape(error: UnicodeError) -> tuple[str, int]:
    """LLVM's strings hold any bytes, but llvmlite takes text. An escape means the same byte."""
    assert isinstance(error, UnicodeDecodeError)
    return f"\\{error.object[error.start]:02X}", error.start + 1


codecs.register_error("llvm-escape", _escape)


def _parse_unverified(source: bytes | str) -> Any:
    context = llvm.create_context()  # in a shared one, a second %S would become %S.0
    if isinstance(source, str):
        return llvm.parse_assembly(source, context)
    if source.startswith(_BITCODE_MAGICS):
        with _bounded_memory(_BITCODE_ALLOWANCE + 500 * len(source)):
            return llvm.parse_bitcode(source, context)
    return llvm.parse_assembly(source.decode("utf-8-sig", "llvm-escape"), context)


def _parse(source: bytes | str) -> Any:
    module = _parse_unverified(source)
    _finished.append(module)
    try:
        module.verify()
    except UnicodeDecodeError as error:  # llvmlite decodes the message, raw names and all
        raise RuntimeError(error.object.decode(errors="replace")) from None
    return module


@contextlib.contextmanager
def _bounded_memory(size: int) -> Iterator[None]:
    """A damaged length in bitcode would have LLVM fill all the memory there is."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or size < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _upgrade_debug_info(enabled: bool) -> None:
    """The upgrade strips invalid debug information, but aborts if anything else is invalid."""
    llvm.set_option("lanefit", f"-disable-auto-upgrade-debug-info={int(not enabled)}")


def _machine(
    triple: str, cpu: str = "", features: str = "", level: int = 3, **settings: str
) -> Any:
    """A new one each time: SPIR-V's keeps pointers into the last module that it compiled."""
    relocation = "default" if triple.startswith(("spirv", "wasm")) else "pic"
    settings = {"reloc": relocation, "codemodel": "default", **settings}
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, level, **settings)


def _pricing_machine(triple: str, cpu: str, features: str) -> Any:
    """For code that is only looked at. A loop takes little longer than a new machine's tables."""
    machine = (_machine if triple.startswith("spirv") else _kept_machine)(triple, cpu, features)
    machine.set_asm_verbosity(True)
    return machine


_kept_machine = functools.lru_cache(maxsize=8)(_machine)


def _pass_builder(machine: Any, level: int) -> Any:
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(level))


def _neutral_pass_builder() -> Any:
    """For passes that ask nothing of the machine, on a module of any architecture or of none.

    llvmlite insists on a machine, and most abort on a function that names another's CPU. BPF's
    never reads a function's attributes.
    """
    return _pass_builder(_machine("bpf"), 2)


def read(source: bytes | str, triple: str) -> tuple[str, bool]:
    """A module without a triple gets `triple`, and any gets its data layout."""
    module = _parse(source)
    stated = module.triple not in ("", "unknown-unknown-unknown")  # the latter is llvmlite's none
    if not stated:
        module.triple = triple
    if module.triple and not module.data_layout:
        with contextlib.suppress(RuntimeError):  # an architecture that this LLVM lacks
            module.data_layout = str(_machine(module.triple).target_data)
    return _without_upgrade_litter(str(module)), stated


def read_stripping_debug_info(source: bytes | str, triple: str) -> tuple[str, bool]:
    _upgrade_debug_info(True)
    try:
        return read(source, triple)
    finally:
        _upgrade_debug_info(False)


def print_unverified(source: bytes | str) -> str:
    return _without_upgrade_litter(str(_parse_unverified(source)))


def _without_upgrade_litter(text: str) -> str:
    """Upgrading the old lifetime markers leaves an invalid declaration that nothing calls."""
    for end in ("start", "end"):
        name = f"@llvm.lifetime.{end}.i64("
        if text.count(name) == 1:
            text = text.replace(f"\ndeclare void {name}i64)\n", "")
    return text


def promote_stack_slots(text: str, positions: list[int]) -> str:
    """Runs SROA on the definitions at these positions, and tidies what it leaves."""
    module = _parse(text)
    definitions = [function for function in module.functions if not function.is_declaration]
    builder = _neutral_pass_builder()
    for position in positions:
        passes = llvm.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.run(definitions[position], builder)
    return str(module)


def inline_marked(text: str) -> str:
    """Inlines the functions marked `alwaysinline`, and promotes the slots that they were passed."""
    module, passes = _parse(text), llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(module, _neutral_pass_builder())
    return str(module)


def link_and_inline(text: str, others: list[str]) -> str:
    """Each other module defines one `alwaysinline` function, which this one calls."""
    context = llvm.create_context()
    module, names = llvm.parse_assembly(text, context), []
    for each in others:
        other = llvm.parse_assembly(each, context)
        names += [function.name for function in other.functions if not function.is_declaration]
        module.link_in(other)
    for name in names:
        module.get_function(name).linkage = "internal"
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, _neutral_pass_builder())
    return str(module)


def write(text: str, bitcode: bool) -> bytes:
    module = _parse(text)
    return bytes(module.as_bitcode()) if bitcode else str(module).encode()


def emit(
    text: str,
    triple: str,
    cpu: str,
    features: str,
    level: int,
    assembly: bool,
    settings: dict[str, str],
) -> bytes:
    module, machine = _parse(text), _machine(triple, cpu, features, level, **settings)
    return _assembly(machine, module) if assembly else bytes(machine.emit_object(module))


def _assembly(machine: Any, module: Any) -> bytes:
    try:
        return bytes(machine.emit_assembly(module).encode())
    except UnicodeDecodeError as error:  # a symbol's name may be any bytes
        return error.object


def annotated_assembly(text: str, triple: str, cpu: str, features: str) -> bytes:
    """With LLVM's comments, which mark each spill and reload."""
    return _assembly(_pricing_machine(triple, cpu, features), _parse(text))


def simplify(text: str, triple: str, cpu: str, features: str, prunes: bool) -> str:
    """The -O3 pipeline without what hides a loop's shape: only short fixed loops are unrolled.

    With `prunes`, Numba's needless changes of reference counts go too.
    """
    module, tuning = _parse(text), llvm.create_pipeline_tuning_options(3)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_interleaving = tuning.loop_unrolling = False

    def run_pipeline() -> None:
        builder = llvm.create_pass_builder(_machine(triple, cpu, features), tuning)
        pipeline = builder.getModulePassManager()
        if prunes:
            pipeline.add_refprune_pass()
        pipeline.run(module, builder)

    run_pipeline()
    phis, passes = str(module).count(" = phi "), llvm.create_new_module_pass_manager()
    passes.add_loop_unroll_pass()  # the neutral machine asks for no partial unrolling
    passes.add_simplify_cfg_pass()
    passes.run(module, _neutral_pass_builder())
    if str(module).count(" = phi ") != phis:
        run_pipeline()
    return str(module)


def optimize(text: str, triple: str, cpu: str, features: str) -> str:
    """LLVM's own -O3 pipeline."""
    module, tuning = _parse(text), llvm.create_pipeline_tuning_options(3)
    tuning.slp_vectorization = True
    builder = llvm.create_pass_builder(_machine(triple, cpu, features), tuning)
    builder.getModulePassManager().run(module, builder)
    return str(module)


def vectorize_loop(text: str, triple: str, cpu: str, features: str) -> str:
    """The main loop that -O3 makes of a module's one loop, without its unrolling and epilogue.

    Scalars are only packed if the loop is not vectorized, since that takes most of the time.
    """
    llvm.set_option("lanefit", "-enable-epilogue-vectorization=false")
    try:
        for packs_scalars in (False, True):
            module, tuning = _parse(text), llvm.create_pipeline_tuning_options(3)
            tuning.loop_unrolling, tuning.slp_vectorization = False, packs_scalars
            builder = llvm.create_pass_builder(_pricing_machine(triple, cpu, features), tuning)
            builder.getModulePassManager().run(module, builder)
            if "vector.body:" in (optimized := str(module)):
                break
    finally:
        llvm.set_option("lanefit", "-enable-epilogue-vectorization=true")
    return optimized


def host() -> tuple[str, str, str]:
    """The tests hide features, to try what a machine without them would do."""
    features = llvm.get_host_cpu_features()
    hidden = tuple(os.environ.get("LANEFIT_HIDDEN_FEATURES", "").split())
    features.update({name: False for name in features if name.startswith(hidden)})
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten()


def knows_architecture(triple: str) -> bool:
    """Also if it has no code generator for it."""
    return bool(llvm.get_triple_parts(triple).Arch != "unknown")


def try_machine(triple: str, cpu: str, features: str) -> None:
    """LLVM tells only standard error of a name that it does not know, so the client reads that."""
    _machine(triple, cpu, features)


def implied_features(triple: str, cpu: str, features: str, candidates: list[str]) -> list[str]:
    """Which candidates a CPU and a feature string turn on.

    llvmlite cannot ask that directly. But LLVM inlines a function only into one that has all of
    its features. Each callee here has the caller's features and one candidate, so the calls that
    survive the inliner name the candidates that are off.
    """
    if triple.startswith("x86_64"):  # else LLVM aborts on a CPU that it does not know
        features = f"+64bit,{features}".rstrip(",")
    shared = f"{features}," if features else ""
    callees = "".join(
        f'define internal void @"{name}"(ptr %p) "target-features"="{shared}+{name}"'
        " {\n store volatile i8 0, ptr %p\n ret void\n}\n"
        for name in candidates
    )
    calls = "".join(f' call void @"{name}"(ptr %p)\n' for name in candidates)
    module = _parse(f"{callees}define void @caller(ptr %p) {{\n{calls} ret void\n}}")
    module.triple = triple
    builder = _pass_builder(_machine(triple, cpu, features), 1)
    builder.getModulePassManager().run(module, builder)
    refused = {function.name for function in module.functions}
    return [name for name in candidates if name not in refused]


_REQUESTS: dict[str, Callable[..., object]] = {
    request.__name__: request
    for request in (
        read,
        read_stripping_debug_info,
        print_unverified,
        promote_stack_slots,
        inline_marked,
        link_and_inline,
        simplify,
        write,
        emit,
        annotated_assembly,
        optimize,
        vectorize_loop,
        host,
        knows_architecture,
        try_machine,
        implied_features,
    )
}


def _end_with_the_client(lifeline: int) -> None:
    """Nothing is written to this pipe. When the client dies it closes, and SIGIO ends the worker
    even in the middle of a request.
    """
    import fcntl

    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    if sys.argv[1:]:
        _end_with_the_client(int(sys.argv[1]))
    os.dup2(2, 1)  # whatever LLVM prints must not reach the replies
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    _upgrade_debug_info(False)
    # A Hexagon packet that loads what it has just stored can give the old value under qemu 7.2.
    llvm.set_option("lanefit", "-slot1-store-slot0-load=0")
    while requests.peek(1):
        name, arguments = pickle.load(requests)
        try:
            reply = True, _REQUESTS[name](*arguments)
        except RuntimeError as error:
            reply = False, str(error)
        except UnicodeDecodeError:
            reply = False, "the module's triple or identifier is not UTF-8"
        except MemoryError:
            reply = False, "out of memory"
        pickle.dump(reply, replies)
        replies.flush()
        _finished.clear()
    os._exit(0)  # LLVM's destructors only cost time


if __name__ == "__main__":
    serve()
