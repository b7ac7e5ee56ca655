"""The order of the compiler's passes."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._engine.compiler.cleanup import CONTROL_FLOW, clean_up, own_facts
from headrace._engine.compiler.clustering import fuse_elementwise
from headrace._engine.compiler.contractions import fuse_contractions
from headrace._engine.core.function import Function
from headrace._engine.core.shape import TensorShape
from headrace._engine.transforms.legacy import modernized


class Optimized(Function):
    """A function that has been through the compiler, and what it was before fusion."""

    def __init__(self, fused: Function, cleaned: Function) -> None:
        super().__init__(fused.name, fused.graph, fused.inputs, fused.outputs, fused.targets)
        self.attrs, self.nodes = fused.attrs, fused.nodes
        self.cleaned = cleaned


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """The passes make many objects that all live on, which the collector would keep scanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def cleaned(function: Function, keeps_stand_ins: bool = False) -> Function:
    """The part of `optimize` that suits every back end: the result holds only standard ops."""
    if isinstance(function, Optimized):
        return function.cleaned
    facts = own_facts(function)
    return clean_up(modernized(function), facts, keeps_stand_ins)


@_without_collections()
def optimize(function: Function) -> Function:
    """A faster function with the same inputs, outputs and effects, for inputs of any shape."""
    return function if isinstance(function, Optimized) else _fused(cleaned(function))


@_without_collections()
def specialize(function: Function, input_shapes: Sequence[Any]) -> Function:
    """Like `optimize`, for inputs of these shapes only. None stands for any shape."""
    shapes = list(map(TensorShape, input_shapes))
    if all(x.shape.is_subtype_of(s) for x, s in zip(function.inputs, shapes, strict=True)):
        return optimize(function)
    general = cleaned(function)
    facts = [f._replace(shape=s) for f, s in zip(own_facts(general), shapes, strict=True)]
    return _fused(clean_up(general, facts))


def _fused(clean: Function) -> Optimized:
    function = fuse_elementwise(fuse_contractions(clean))
    for node in function.nodes:
        if node.type in CONTROL_FLOW:
            node.attrs = {name: _with_fused_bodies(value) for name, value in node.attrs.items()}
    return Optimized(function, clean)


def _with_fused_bodies(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_fused_bodies, value))
    return _fused(value) if isinstance(value, Function) else value
