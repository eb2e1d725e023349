"""Decides which target each function is fitted to, and has LLVM generate code for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module

from lanefit.errors import LanefitError, UsageError
from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import unquoted
from lanefit.llvm import client, constructors, features, passing, thread_locals, thunks
from lanefit.targets import registry
from lanefit.targets.target import Target

VECTOR_LIBRARIES = ("builtin", "libmvec", "sleef")
_OWN_EMITTERS = ("amdgpu", "spirv")
_CALL = re.compile(r" (?:call|invoke) (?![^\n]*(?:@llvm\.|@lanefit\.| asm ))")
_CODE_MODELS = {"2": "kernel", "3": "medium", "4": "large"}  # by the value of the module flag


@dataclass(frozen=True)
class Options:
    """What the user asked for. With no target, each function is fitted to its own features."""

    target: str | None = None
    cpu: str = ""
    features: str = ""
    veclib: str = ""
    regalloc: str = "llvm"
    optimize: bool = False  # run LLVM's -O3 first, with the loop widener in it


class Machine:
    def __init__(self, options: Options, *, is_final: bool = True) -> None:
        """It is final if no other tool optimizes the result."""
        if options.veclib not in ("", *VECTOR_LIBRARIES):
            known = ", ".join(VECTOR_LIBRARIES)
            raise UsageError(
                f"unknown vector library '{options.veclib}'; the libraries are {known}"
            )
        self.options, self.is_final = options, is_final
        self._named = options.target and registry.named(
            options.target, options.cpu, options.features
        )
        self._fitted_as: dict[Definition, Target | None] = {}
        self.unfitted: dict[str, str] = {}  # each function's text, for an emitter to fall back on
        self.target = self._named or registry.GENERIC[0]  # for functions that state nothing

    @property
    def default_triple(self) -> str:
        """For a module that has none. A generic target leaves it without."""
        return self._named.triple if self._named else client.host()[0]

    def anew(self) -> Machine:
        """The same machine, for another module."""
        return Machine(self.options, is_final=self.is_final)

    def retarget(
        self, module: Module, is_fitted: Callable[[Definition], bool] = Definition.mentions_vectors
    ) -> None:
        """Settles the module's target, and writes it into the attributes of the functions."""
        options = self.options
        if not self._named:
            refinements = options.cpu, options.features
            if module.triple_was_stated:
                cpu = registry.checked_cpu(module.triple, *refinements)
                self.target = registry.for_machine(module.triple, cpu, options.features)
            else:
                self.target = registry.named("native", *refinements)
        elif self.target.triple and not registry.same_architecture(
            self.target.triple, module.triple
        ):
            raise LanefitError(
                f"the target '{self.target.name}' is for"
                f" {registry.architecture(self.target.triple)},"
                f" but the module's triple is '{module.triple}'"
            )
        if self.target.triple:
            self._retarget_functions(module, is_fitted)
            for definition in filter(is_fitted, module.definitions()):
                self._drop_slow_features(definition)
        if self.target.family in _OWN_EMITTERS:
            self.unfitted = {unquoted(each.name): each.text for each in module.definitions()}

    def _retarget_functions(self, module: Module, is_fitted: Callable[[Definition], bool]) -> None:
        is_asked = bool(self._named or self.options.cpu or self.options.features)
        owns = {
            definition: _own_target(definition)
            for definition in module.definitions()
            if is_asked or is_fitted(definition)
        }
        borrowed = passing.borrowed_conventions(owns)
        moving: dict[Definition, Target] = {}
        crossings: dict[Definition, passing.Crossings] = {}
        for definition, stated in owns.items():
            if not (own := stated or borrowed.get(definition)):
                if is_fitted(definition):
                    self._move(definition, self.target)
                continue
            new = self._asked_for(definition, own) if stated else self.target
            self._state_in_full(definition, own)
            if new is own and _as_preferred(definition, own) is not own:
                self._fitted_as[definition] = _as_preferred(definition, own)
                continue
            found = passing.crossings(definition, own, new)
            if found and not found.can_be_rerouted(definition):
                self._fitted_as[definition] = passing.within_limit(definition, own)
                continue
            moving[definition] = new
            if found:
                crossings[definition] = found
        preferred = {each: _as_preferred(each, new) for each, new in moving.items()}
        closed = passing.closed_functions(module, preferred) if crossings else frozenset()
        for definition, new in moving.items():
            found = crossings.get(definition)
            body = self._reroute(definition, found.without(closed)) if found else definition
            if is_fitted(body) or new is not owns[definition]:
                self._move(body, new)

    def _drop_slow_features(self, definition: Definition) -> None:
        """Not where a call may yet be inlined, which needs all the features of the callee."""
        may_inline = not self.is_final and _CALL.search(definition.text)
        own = None if may_inline else _own_target(definition)
        if own and (fewer := features.without_sse4a(definition, own)):
            definition.set_attributes({"target-features": fewer})

    def _asked_for(self, definition: Definition, own: Target) -> Target:
        """What the options make of a function that states its own machine."""
        options = self.options
        if (self._named or options.cpu) and (
            machine := features.under_target(definition, own, self.target)
        ):
            return _on_machine(self.target, *machine)
        added = features.joined(own.features, options.features)
        return registry.for_machine(own.triple, own.cpu, added) if options.features else own

    def _move(self, definition: Definition, new: Target) -> None:
        self._fitted_as[definition] = fitted_as = _as_preferred(definition, new)
        changes: dict[str, str | None] = {}
        if new is not (own := _own_target(definition)):
            changes["target-cpu"] = new.cpu or None
            changes["target-features"] = new.features or ("" if self.target.features else None)
            if not own or own.cpu != new.cpu:
                changes["tune-cpu"] = None
        if fitted_as is new:
            changes[passing.WIDTH_LIMIT] = None
        definition.set_attributes(changes)

    def _state_in_full(self, definition: Definition, own: Target) -> None:
        """LLVM takes whichever of the two a function leaves out from the module's target."""
        stated = definition.module.string_attributes(definition.header)
        for key, value, default in (
            ("target-cpu", own.cpu, self.target.cpu),
            ("target-features", own.features, self.target.features),
        ):
            if key not in stated and value != default:
                definition.set_attributes({key: value})

    def _reroute(self, definition: Definition, crossings: passing.Crossings) -> Definition:
        """Returns the definition that has the function's body afterwards."""
        if definition.module.triple.startswith("wasm") and (crossings.entry or crossings.calls):
            raise LanefitError(  # a thunk is no help, since a module has one set of features
                f"@{definition.name} passes vectors as scalars, which SIMD would change for the"
                " whole module; build it with -msimd128"
            )
        definition.opened = crossings.function
        body, added = thunks.reroute(
            crossings.function, crossings.calls, crossings.changes, entry=crossings.entry
        )
        definition.close()
        self._fitted_as |= dict.fromkeys([definition, *added])
        return body or definition

    def target_for(self, definition: Definition) -> Target | None:
        """None for a thunk, which only passes vectors on."""
        target = self._fitted_as.get(definition, self.target)
        if not target:
            return None
        attributes = definition.module.attribute_text(definition.header)
        target = registry.with_vector_length(target, attributes)
        if "pad within " in definition.text:  # in a funclet, LLVM drops a call that has no bundle
            return target
        return registry.with_vector_library(target, self.options.veclib)

    def emit(self, text: str, triple: str, *, assembly: bool = False) -> bytes:
        triple = triple or client.host()[0]
        if self.target.family in _OWN_EMITTERS:
            emitter = import_module(f"lanefit.targets.{self.target.family}.emit")
            return bytes(emitter.emit(text, triple, self, assembly=assembly))
        text = thread_locals.as_the_system_has_them(text, triple)
        text = constructors.in_init_arrays(text, triple)
        machine = triple, self.target.cpu, self.target.features
        return client.emit(text, *machine, assembly=assembly, settings=_settings(Module(text)))


def _settings(module: Module) -> dict[str, str]:
    """What LLVM takes from the machine, though front ends record it in module flags."""
    settings = {"abiname": module.flag("target-abi")}
    if model := _CODE_MODELS.get(module.flag("Code Model")):
        settings["codemodel"] = model
        is_x86 = registry.architecture(module.triple) == "x86_64"
        has_no_pic = model == "kernel" or (model == "large" and not is_x86)
        if has_no_pic and not module.flag("PIC Level"):
            settings["reloc"] = "static"
    return settings


def _own_target(definition: Definition) -> Target | None:
    attributes = definition.module.string_attributes(definition.header)
    machine = attributes.get("target-cpu", ""), attributes.get("target-features", "")
    return registry.for_machine(definition.module.triple, *machine) if any(machine) else None


@cache
def _on_machine(target: Target, cpu: str, listed: str) -> Target:
    """Functions that move alike get the very same record, so that they can pass pieces."""
    is_same = (cpu, listed) == (target.cpu, target.features)
    return target if is_same else replace(target, cpu=cpu, features=listed)


def _as_preferred(definition: Definition, target: Target) -> Target:
    """The target without the registers that a function's attributes ask it not to use."""
    if target.triple and features.is_streaming(definition):
        return _without(target, "-neon,-sve")
    if target.family != "x86":
        return target
    attributes = definition.module.string_attributes(definition.header)
    widths = [attributes.get(key, "") for key in ("prefer-vector-width", passing.WIDTH_LIMIT)]
    bits = max(int(each) for each in widths if each.isdecimal()) if widths[0].isdecimal() else 0
    if features.has_soft_floats(definition, target):
        return _without(target, "-sse")
    if 128 <= bits < target.register_bits:
        return _without(target, "-avx512f" if bits >= 256 else "-avx2")
    return target


def _without(target: Target, switched_off: str) -> Target:
    listed = features.joined(target.features, switched_off)
    return registry.for_machine(target.triple, target.cpu, listed)
