"""Decides which target each function is fitted to, and has LLVM generate code for it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib import import_module

from lanefit.backend import constructors, thunks
from lanefit.errors import LanefitError, UsageError
from lanefit.ir.module import Definition, Module
from lanefit.llvm import client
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
                self.target = registry.for_machine(module.triple, *refinements)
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
        for definition in module.definitions() if self.target.triple else ():
            if own := self._own_target(definition):
                self._retarget_stated(definition, own)
            elif definition.mentions_vectors():
                definition.set_attributes(_attributes_for(self.target))

    def _own_target(self, definition: Definition) -> Target | None:
        attributes = definition.module.string_attributes(definition.header)
        cpu, features = attributes.get("target-cpu", ""), attributes.get("target-features", "")
        return (
            registry.for_machine(definition.module.triple, cpu, features)
            if cpu or features
            else None
        )

    def _retarget_stated(self, definition: Definition, own: Target) -> None:
        """A function that uses the architecture's intrinsics or assembly needs its own features."""
        asked = self._named or self.options.cpu or self.options.features
        replaces = asked and not _MACHINE_SPECIFIC.search(definition.text)
        target = self.target if replaces else own
        attributes = _attributes_for(target) if replaces else {thunks.WIDTH_LIMIT: None}
        if not definition.mentions_vectors():
            if replaces:
                definition.set_attributes(attributes)
            return
        before = len(definition.module.parts)
        fitted = thunks.change_features(definition, own, target, attributes)
        kept = [definition, *definition.module.parts[before:]]
        self._fitted_as |= {each: None for each in kept if isinstance(each, Definition)}
        self._fitted_as[fitted or definition] = (
            target if fitted else thunks.within_limit(definition, own)
        )

    def target_for(self, definition: Definition) -> Target | None:
        """None for a thunk, which only passes vectors on."""
        target = self._fitted_as.get(definition, self.target)
        return target and registry.with_vector_library(target, self.options.veclib)

    def emit(self, text: str, triple: str, *, assembly: bool = False) -> bytes:
        triple = triple or client.host()[0]
        if self.target.family in _OWN_EMITTERS:
            emitter = import_module(f"lanefit.backend.{self.target.family}")
            return bytes(emitter.emit(text, triple, self.target, self.options, assembly=assembly))
        text = constructors.in_init_arrays(text, triple)
        return client.emit(text, triple, self.target.cpu, self.target.features, assembly=assembly)


def _attributes_for(target: Target) -> dict[str, str | None]:
    return {
        "target-cpu": target.cpu or None,
        "target-features": target.features or None,
        "tune-cpu": None,
        thunks.WIDTH_LIMIT: None,
    }
