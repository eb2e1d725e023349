"""Decides which target each function is fitted to, and has LLVM generate code for it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib import import_module

from lanefit.errors import LanefitError, UsageError
from lanefit.ir.module import Definition, Module
from lanefit.llvm import client, constructors, passing, thunks
from lanefit.targets import registry
from lanefit.targets.target import Target

VECTOR_LIBRARIES = ("libmvec", "sleef")
_OWN_EMITTERS = ("amdgpu", "spirv")
_MACHINE_SPECIFIC = re.compile(r"@llvm\.(?:x86|aarch64|wasm|hexagon)\.| asm [a-z ]*\"[^\"]")


@dataclass(frozen=True)
class Options:
    """What the user asked for. With no target, each function is fitted to its own features."""

    target: str | None = None
    cpu: str = ""
    features: str = ""
    veclib: str = ""
    regalloc: str = "llvm"


class Machine:
    def __init__(self, options: Options) -> None:
        if options.veclib not in ("", *VECTOR_LIBRARIES):
            known = ", ".join(VECTOR_LIBRARIES)
            raise UsageError(
                f"unknown vector library '{options.veclib}'; the libraries are {known}"
            )
        self.options = options
        self._named = options.target and registry.named(
            options.target, options.cpu, options.features
        )
        self._fitted_as: dict[Definition, Target | None] = {}
        self.target = self._named or registry.GENERIC[0]  # for functions that state nothing

    @property
    def default_triple(self) -> str:
        """For a module that has none. A generic target leaves it without."""
        return self._named.triple if self._named else client.host()[0]

    def retarget(self, module: Module) -> None:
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
            self._retarget_functions(module)

    def _retarget_functions(self, module: Module) -> None:
        moving: dict[Definition, Target] = {}
        crossings: dict[Definition, passing.Crossings] = {}
        is_asked = bool(self._named or self.options.cpu or self.options.features)
        for definition in module.definitions():
            has_vectors = definition.mentions_vectors()
            if not (has_vectors or is_asked):
                continue
            if not (own := _own_target(definition)):
                if has_vectors:
                    definition.set_attributes(_attributes_for(self.target))
                continue
            # A function that uses the architecture's intrinsics or assembly needs its own features.
            new = self.target if is_asked and not _MACHINE_SPECIFIC.search(definition.text) else own
            self._state_in_full(definition, own)
            found = passing.crossings(definition, own, new) if has_vectors else None
            if found and not found.can_be_rerouted(definition):
                self._fitted_as[definition] = passing.within_limit(definition, own)
                continue
            moving[definition] = new
            if found:
                crossings[definition] = found
        closed = passing.closed_functions(module, moving) if crossings else frozenset()
        for definition, new in moving.items():
            found = crossings.get(definition)
            body = self._reroute(definition, found.without(closed)) if found else definition
            body.set_attributes(
                _attributes_for(new) if new is self.target else {passing.WIDTH_LIMIT: None}
            )
            self._fitted_as[body] = new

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
        return registry.with_vector_library(target, self.options.veclib)

    def emit(self, text: str, triple: str, *, assembly: bool = False) -> bytes:
        triple = triple or client.host()[0]
        if self.target.family in _OWN_EMITTERS:
            emitter = import_module(f"lanefit.targets.{self.target.family}.emit")
            return bytes(emitter.emit(text, triple, self.target, self.options, assembly=assembly))
        text = constructors.in_init_arrays(text, triple)
        return client.emit(text, triple, self.target.cpu, self.target.features, assembly=assembly)


def _own_target(definition: Definition) -> Target | None:
    attributes = definition.module.string_attributes(definition.header)
    cpu, features = attributes.get("target-cpu", ""), attributes.get("target-features", "")
    if not (cpu or features):
        return None
    return registry.for_machine(definition.module.triple, cpu, features)


def _attributes_for(target: Target) -> dict[str, str | None]:
    return {
        "target-cpu": target.cpu or None,
        "target-features": target.features or None,
        "tune-cpu": None,
        passing.WIDTH_LIMIT: None,
    }
