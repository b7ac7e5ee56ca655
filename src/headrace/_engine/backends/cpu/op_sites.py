"""How the interpreter runs one node: by a native plan for the shapes at hand, or by NumPy."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.single_op import OpPlanner, attrs_key, by_value_inputs
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.signature import Attrs

Kernel = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]

_MAX_PLANS = 4096  # Of all sites together.
_MAX_SIGHTINGS = 64
_PACKED_SIZE = 256  # A constant this large may be worth packing, so it is built into the plan.
_CHEAP_SIZE = 1 << 14  # Up to here NumPy is done before a lowering would be.
# NumPy answers these at once, whatever the strides, while a plan needs dense inputs.
_FREE_IN_NUMPY = frozenset({"Shape", "ShapeN", "Size", "Rank", "ExpandDims", "Squeeze"})

_shared: weakref.WeakValueDictionary[Hashable, _Site] = weakref.WeakValueDictionary()
_oldest_first: collections.deque[tuple[weakref.ref[_Site], bytes]] = collections.deque()


def numpy_kernel(node: Operation) -> Kernel:
    """A node's NumPy kernel, from a list of arrays to a list of arrays."""
    op, attrs = node.definition, node.attrs
    if op.kernel_rule is None or op.signature.has_list_inputs or not op.signature.has_one_output:
        general = op.bind_kernel(attrs, node.origin)
        return lambda arrays: general(*arrays)
    kernel, dtype = op.kernel_rule.bind(attrs, node.origin), node.outputs[0].dtype.numpy
    return lambda arrays: [np.asarray(kernel(*arrays), dtype)]


class _Site:
    """The plans of one op with one set of attributes."""

    def __init__(self, node: Operation, constants: set[int]) -> None:
        self._planner = OpPlanner(node.definition, node.attrs, constants)
        self._numpy = numpy_kernel(node)
        # Ops that round are always native, so that their bits do not change from call to call.
        is_float = any(
            x.dtype.is_floating or x.dtype.is_complex for x in node.inputs + node.outputs
        )
        self._is_exact = bool(node.definition.moved_inputs) or not is_float
        self._sighted: set[bytes] = set()
        self.run = _native.Dispatcher({}, self._miss, self._planner.by_value)

    def _miss(self, key: bytes | None, arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
        if key is None:
            return self._numpy(arrays)
        if (
            self._is_exact
            and key not in self._sighted
            and max(x.size for x in arrays) < _CHEAP_SIZE
        ):
            if len(self._sighted) >= _MAX_SIGHTINGS:
                self._sighted.clear()
            self._sighted.add(key)
            return self._numpy(arrays)
        plan = self._planner(arrays)
        self.run.plans[key] = plan or self._numpy
        _oldest_first.append((weakref.ref(self), key))
        if len(_oldest_first) > _MAX_PLANS:
            reference, old_key = _oldest_first.popleft()
            if site := reference():
                site.run.plans.pop(old_key, None)
        results = plan.run(arrays) if plan else None
        return self._numpy(arrays) if results is None else results


def has_sparse_step(op: OpDef) -> bool:
    """Whether `sparse_steps.py` has a native form of an op."""
    return op.name == "Unique" or op.name.startswith(("ResourceScatter", "ResourceSparseApply"))


def with_sparse_step(op: OpDef, attrs: Attrs, in_numpy: Kernel) -> Kernel:
    """A kernel that tries such a form first."""
    from headrace._engine.backends.cpu.sparse_steps import sparse_step  # Most programs have none.

    native = sparse_step(op, attrs)
    return lambda arrays: in_numpy(arrays) if (results := native(arrays)) is None else results


def kernel_for(node: Operation, constants: dict[int, Any]) -> Kernel:
    """The quickest way to run a node. `constants` has the known values of tensors, by id."""
    op = node.definition
    if has_sparse_step(op):
        return with_sparse_step(op, node.attrs, numpy_kernel(node))
    is_candidate = node.inputs and op.effect is Effect.NONE and op.name not in _FREE_IN_NUMPY
    if not is_candidate or by_value_inputs(op, node.attrs) is None:
        return numpy_kernel(node)
    values = [constants.get(id(tensor)) for tensor in node.inputs]
    built_in = {i for i, x in enumerate(values) if x is not None and x.size >= _PACKED_SIZE}
    if built_in:
        return _Site(node, built_in).run
    key = op, _native.instruction_set(), attrs_key(op, node.attrs)
    site = _shared.get(key)
    if site is None:
        site = _shared[key] = _Site(node, built_in)
    return site.run
