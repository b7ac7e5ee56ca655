"""The definition of an op: its signature and its rules, side by side."""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from headrace import _native
from headrace._engine.core import dispatch
from headrace._engine.core.lookup import OPS
from headrace._engine.core.origin import Origin
from headrace._engine.core.signature import Attrs, Signature, group
from headrace._engine.core.tensor import Tensor

_F = TypeVar("_F", bound=Callable[..., Any])
_VAR_KEYWORD = 0x08


class Effect(enum.IntEnum):
    """What an op does besides computing its outputs."""

    NONE = 0  # It may be folded, shared, moved or dropped.
    READS = 1  # It depends on state, as a read or a random draw does: dropped only if unused.
    WRITES = 2  # It changes state or does I/O: a traced function always runs it, in order.


class Rule:
    """A function of an op's inputs. It gets the attributes that it names after a `*`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        code = getattr(function, "__code__", None)  # A ufunc has none, and takes no attribute.
        first = code.co_argcount if code else 0
        self.names = code.co_varnames[first : first + code.co_kwonlyargcount] if code else ()
        self.takes_all = bool(code and code.co_flags & _VAR_KEYWORD)

    def bind(self, attrs: Attrs, origin: Origin | None = None) -> Callable[..., Any]:
        """Fix the attributes. A rule that names `origin` gets its node's, or None if eager."""
        if not self.names and not self.takes_all:
            return self.function
        chosen = {k: v for k, v in attrs.items() if k[0] != "_"} if self.takes_all else {}
        for name in self.names:
            if name == "origin" or name in attrs:
                chosen[name] = attrs.get(name, origin)
        return functools.partial(self.function, **chosen)


class OpDef(_native.OpCaller):
    """An op type. Call it with its inputs in order, and its attributes and `name` by keyword.

    A call returns a tensor, a list or a named tuple. With no output: the node, or None if eager.
    """

    def __init__(self, name: str, signature: Signature, effect: Effect) -> None:
        self.name = name
        self.signature = signature
        self.effect = effect
        self.shape_rule: Rule | None = None
        self.kernel_rule: Rule | None = None
        self.batching_rule: Rule | None = None
        self.unrolling_rule: Rule | None = None
        self.known_value_rule: Rule | None = None
        self.gradient_rule: Callable[..., Any] | None = None
        self.gradient_takes_none = False
        self.gradient_takes_slices = False
        self.differentiable = True
        # How many leading inputs the kernel only moves around. See `static.py`.
        self.moved_inputs = 0
        # Whether the kernel uses devices by itself, and takes and gives their arrays as they are.
        self.takes_device_arrays = False

    def shape(self, rule: _F) -> _F:
        """Set the shape rule: from input tensors to a shape, or `Contents`, per output."""
        self.shape_rule = Rule(rule)
        return rule

    def kernel(self, rule: _F) -> _F:
        """Set the NumPy kernel. It must not write to its inputs, and may return views of them."""
        self.kernel_rule = Rule(rule)
        return rule

    def gradient(self, rule: _F) -> _F:
        """Set the gradient: from an `OpCall` and one upstream per output, to one per input."""
        self.gradient_rule = rule
        return rule

    def raw_gradient(self, *, none: bool = False, slices: bool = False) -> Callable[[_F], _F]:
        """Like `gradient`, for a rule whose upstreams may be None, or may be IndexedSlices."""
        self.gradient_takes_none, self.gradient_takes_slices = none, slices
        return self.gradient

    def no_gradient(self) -> OpDef:
        """Declare that no gradient flows through this op."""
        self.differentiable = False
        return self

    def batching(self, rule: _F) -> _F:
        """Set the batching rule: from `Batched` inputs to outputs with a leading batch axis."""
        self.batching_rule = Rule(rule)
        return rule

    def unrolling(self, rule: _F) -> _F:
        """Set how the op runs as other ops on eager tensors, so that a tape sees inside it."""
        self.unrolling_rule = Rule(rule)
        return rule

    def known_value(self, rule: _F) -> _F:
        """Set what is known of the outputs while building, in place of running the kernel."""
        self.known_value_rule = Rule(rule)
        return rule

    def convert_inputs(self, args: Sequence[Any], attrs: Attrs) -> list[Tensor]:
        """Convert values as a call would, to a flat list of tensors."""
        return dispatch.match_call(self, args, attrs, complete=False)[0]

    def _call(self, *args: Any, name: str | None = None, **attrs: Any) -> Any:
        """The general path, for every call that the native base class cannot repeat."""
        return dispatch.call(self, args, attrs, name)

    @functools.cached_property
    def _result_type(self) -> Any:
        names = [arg.name for arg in self.signature.outputs]
        return collections.namedtuple(self.name.lstrip("_"), names, rename=True)

    def group_outputs(self, flat: Sequence[Any], attrs: Attrs) -> Any:
        """Arrange flat outputs as a call returns them."""
        grouped = group(self.signature.outputs, flat, attrs)
        return grouped[0] if len(grouped) == 1 else self._result_type(*grouped)

    def bind_kernel(self, attrs: Attrs, origin: Origin | None = None) -> Callable[..., Any]:
        """The NumPy kernel as a function from flat input arrays to a list of output arrays."""
        if self.kernel_rule is None:
            raise NotImplementedError("this op has no kernel.")
        kernel, signature = self.kernel_rule.bind(attrs, origin), self.signature
        types = [dtype.numpy for dtype in signature.output_dtypes(attrs)]

        def run(*inputs: np.ndarray) -> list[np.ndarray]:
            results = signature.flatten_outputs(kernel(*signature.group_inputs(inputs, attrs)))
            # NumPy returns scalars for rank 0 and promotes dtypes; tensors do neither.
            return [np.asarray(value, dtype) for value, dtype in zip(results, types, strict=True)]

        return run

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def define_op(op_type: str, signature: str, /, effect: Effect = Effect.NONE, **attrs: Any) -> OpDef:
    """Register an op under TensorFlow's type name, with TensorFlow's inputs and attributes.

    `signature` reads like `values: N * T, axis: int32, rest: *Tlist -> output: T`. Attributes
    that it mentions need no declaration. Any other keyword declares one: as an `Attr`, a set
    of allowed dtypes, a default value, or a Python type for a required one.
    """
    if op_type in OPS:
        raise ValueError(f"An op named {op_type!r} is already registered.")
    OPS[op_type] = OpDef(op_type, Signature(signature, attrs), effect)
    return OPS[op_type]
