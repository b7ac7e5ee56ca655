"""The order of the compiler's passes."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.compiler.cleanup import CASES, IFS, LOOPS, clean_up, own_facts
from headrace._engine.core.function import Function
from headrace._engine.core.shape import TensorShape

_CONTROL_FLOW = IFS | CASES | LOOPS


class Optimized(Function):
    """A function that has been through the compiler, and what it was before fusion."""

    def __init__(self, fused: Function, cleaned: Function) -> None:
        super().__init__(fused.name, fused.graph, fused.inputs, fused.outputs, fused.targets)
        self.attrs, self.nodes = fused.attrs, fused.nodes
        self.cleaned = cleaned


@functools.cache
def _optional(module: str, name: str) -> Callable[[Function], Function]:
    module = f"headrace._engine.{module}"
    if importlib.util.find_spec(module) is None:
        return lambda function: function
    return getattr(importlib.import_module(module), name)


def cleaned(function: Function) -> Function:
    """The part of `optimize` that suits every back end: the result holds only standard ops."""
    if isinstance(function, Optimized):
        return function.cleaned
    facts = own_facts(function)
    return clean_up(_optional("transforms.legacy", "modernized")(function), facts)


def optimize(function: Function) -> Function:
    """A faster function with the same inputs, outputs and effects, for inputs of any shape."""
    return function if isinstance(function, Optimized) else _fused(cleaned(function))


def specialize(function: Function, input_shapes: Sequence[Any]) -> Function:
    """Like `optimize`, for inputs of these shapes only. None stands for any shape."""
    shapes = list(map(TensorShape, input_shapes))
    if all(x.shape.is_subtype_of(s) for x, s in zip(function.inputs, shapes, strict=True)):
        return optimize(function)
    general = cleaned(function)
    facts = [f._replace(shape=s) for f, s in zip(own_facts(general), shapes, strict=True)]
    return _fused(clean_up(general, facts))


def _fused(clean: Function) -> Optimized:
    function = _optional("compiler.contractions", "fuse_contractions")(clean)
    function = _optional("compiler.clustering", "fuse_elementwise")(function)
    for node in function.nodes:
        if node.type in _CONTROL_FLOW:
            node.attrs = {name: _with_fused_bodies(value) for name, value in node.attrs.items()}
    return Optimized(function, clean)


def _with_fused_bodies(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_fused_bodies, value))
    return _fused(value) if isinstance(value, Function) else value
