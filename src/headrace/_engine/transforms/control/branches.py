"""`tf.cond`, `tf.case` and `tf.switch_case`."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import int64
from headrace._engine.core.graph import Operation
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies, op_scope
from headrace._engine.core.state import state
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms import autograph
from headrace._engine.transforms.control.bodies import BodyGraph, add_branches
from headrace._engine.transforms.control.values import (
    as_predicate,
    as_value,
    assembled,
    common_spec,
    components,
    spec_of,
)

Branch = Callable[[], Any]


def _agreed(graphs: Sequence[BodyGraph], leaves: Sequence[Any], what: str) -> tuple[Any, list[Any]]:
    """The type of one result, and its tensors in each branch."""
    if any(isinstance(leaf, Operation) for leaf in leaves):
        leaves = [True if leaf is None else leaf for leaf in leaves]
    if any(leaf is None for leaf in leaves):
        raise ValueError(f"{what} is None in one branch, but not in all: {list(leaves)}.")
    dense = not all(isinstance(leaf, IndexedSlices) for leaf in leaves)
    widen = not dense and len({leaf.indices.dtype for leaf in leaves}) > 1
    values = []
    for graph, leaf in zip(graphs, leaves, strict=True):
        with graph.as_default():
            if widen:
                indices = raw.Cast(leaf.indices, DstT=int64)
                leaf = IndexedSlices(leaf.values, indices, leaf.dense_shape)
            densify = dense and isinstance(leaf, IndexedSlices)
            try:
                values.append(convert_to_tensor(leaf) if densify else as_value(leaf))
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"{what} differs between branches, so it must be a tensor. {error}"
                ) from None
    spec = spec_of(values[0])
    for value in values[1:]:
        spec = common_spec(spec, spec_of(value))
        if spec is None:
            raise TypeError(
                f"{what} must have the same dtype and kind in all branches, but it is "
                f"{spec_of(values[0])} in one and {spec_of(value)} in another."
            )
    tensors = []
    for graph, value in zip(graphs, values, strict=True):
        with graph.as_default():
            tensors.append(components(spec, value))
    return spec, tensors


def join_branches(
    selector: Tensor,
    graphs: Sequence[BodyGraph],
    columns: Sequence[tuple[str, Sequence[Any]]],
    by_index: bool = False,
) -> list[Any]:
    """Add the node for traced branches. A column names a result and has its leaf in each branch."""
    specs: list[Any] = []
    results: list[list[Tensor]] = [[] for _ in graphs]
    for what, leaves in columns:
        spec = None
        if any(leaf is not None for leaf in leaves):
            spec, tensors = _agreed(graphs, leaves, what)
            results = [old + new for old, new in zip(results, tensors, strict=True)]
        specs.append(spec)
    outputs = map(raw.Identity, add_branches(selector, graphs, results, by_index=by_index))
    return [None if spec is None else assembled(spec, outputs) for spec in specs]


def _is_from_an_op(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__", "").startswith("headrace._engine.core.")


def _traced(selector: Tensor, branches: dict[str, Branch], strict: bool, by_index: bool) -> Any:
    graphs, results = [], []
    known = None if by_index else static_value(selector)
    for position, (name, branch) in enumerate(branches.items()):
        graph = BodyGraph(name)
        try:
            with graph.as_default():
                result = _unpacked(autograph.converted_if_active(branch)(), strict)
                results.append(nest.map_structure(_read_now, result))
            graphs.append(graph)
        except ValueError as error:
            # More sizes are known here than in TensorFlow, so a branch that is never taken can
            # fail here alone. It is left out.
            if known is None or bool(known) == (position == 0) or not _is_from_an_op(error):
                raise
            selector, by_index = convert_to_tensor(0), True
    for other in results[1:]:
        try:
            nest.assert_same_structure(results[0], other)
        except (TypeError, ValueError) as error:
            raise type(error)(f"All branches must return the same structure. {error}") from None
    leaves = zip(*map(nest.flatten, results), strict=True)
    columns = [(f"Result {index}", column) for index, column in enumerate(leaves)]
    return nest.pack_sequence_as(results[0], join_branches(selector, graphs, columns, by_index))


def _read_now(leaf: Any) -> Any:
    return leaf if leaf is None or isinstance(leaf, Operation) else as_value(leaf)


def _unpacked(result: Any, strict: bool) -> Any:
    is_single = isinstance(result, (list, tuple)) and len(result) == 1
    return result[0] if is_single and not strict else result


def _check_callable(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be callable, got {function!r}.")


def cond(pred: Any, true_fn: Any, false_fn: Any, strict: bool, name: str | None) -> Any:
    """Call one of two functions. Unless `strict`, a list of one result is unpacked."""
    _check_callable(true_fn=true_fn, false_fn=false_fn)
    if state.graph is None:
        return _unpacked(true_fn() if pred else false_fn(), strict)
    with op_scope(name, "cond"):
        branches = {"cond_true": true_fn, "cond_false": false_fn}
        return _traced(as_predicate(pred, "pred"), branches, strict, by_index=False)


def _checked_pairs(pairs: Any) -> list[tuple[Any, Branch]]:
    if isinstance(pairs, dict):
        pairs = [(k.deref() if hasattr(k, "deref") else k, fn) for k, fn in pairs.items()]
    if not isinstance(pairs, (list, tuple)):
        raise TypeError(f"pred_fn_pairs must be a list, tuple or dict, got {pairs!r}.")
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"Each entry of pred_fn_pairs must be a 2-tuple, got {pair!r}.")
        if convert_to_tensor(pair[0]).dtype is not dtypes.bool:
            raise TypeError(f"A predicate must be a boolean tensor, got {pair[0]!r}.")
        _check_callable(fn=pair[1])
    return list(pairs)


def case(
    pred_fn_pairs: Any,
    default: Any = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """Call the function of the first true predicate, or else `default`.

    It is an error if none is true and there is no default, or if `exclusive` and several are.
    """
    with op_scope(name, "case"):
        pairs = _checked_pairs(pred_fn_pairs)
        if default is None and not pairs:
            raise ValueError("tf.case needs a predicate or a default.")
        checks = []
        if pairs and (exclusive or default is None):
            flags = raw.Pack([as_predicate(pred, "A predicate") for pred, _ in pairs])
            ones = raw.Cast(flags, DstT=dtypes.int32)
            if exclusive:
                # As in TensorFlow, a last predicate that stands for the default may overlap.
                count = raw.Sum(ones[:-1] if default is None else ones, 0)
                checks.append(raw.Assert(count <= 1, ["More than one condition is true:", flags]))
            if default is None:
                checks.append(raw.Assert(raw.Sum(ones, 0) >= 1, ["No condition is true:", flags]))
        last = pairs.pop()[1] if default is None else default
        _check_callable(default=last)

        def chain(index: int) -> Any:
            if index == len(pairs):
                return _unpacked(last(), strict)
            return cond(*pairs[index], lambda: chain(index + 1), strict, None)

        with control_dependencies(checks):
            return chain(0)


def switch_case(
    branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case"
) -> Any:
    """Call the function with this index. For any other index: `default`, or else the last one."""
    if isinstance(branch_fns, dict):
        branch_fns = list(branch_fns.items())
    if not isinstance(branch_fns, (list, tuple)) or not branch_fns:
        raise (ValueError if branch_fns in ([], ()) else TypeError)(
            f"branch_fns must be a list, tuple or dict that is not empty, got {branch_fns!r}."
        )
    pairs = list(enumerate(branch_fns)) if callable(branch_fns[0]) else branch_fns
    if sorted(key for key, _ in pairs) != list(range(len(pairs))):
        keys = [key for key, _ in pairs]
        raise ValueError(f"The branch indices must be 0 to {len(pairs) - 1}, each once: {keys}.")
    functions = [fn for _, fn in sorted(pairs)] + [default] * (default is not None)
    branches = {f"switch_case_branch{index}": fn for index, fn in enumerate(functions)}
    _check_callable(**branches)
    with op_scope(name, "switch_case"):
        index = convert_to_tensor(branch_index)
        if not index.dtype.is_integer:
            raise TypeError(f"branch_index must be an integer tensor, got {index.dtype.name}.")
        if state.graph is None:
            position = int(index)  # type: ignore[call-overload]
            return functions[position if 0 <= position < len(functions) else -1]()
        if index.dtype is not dtypes.int32:
            index = raw.Cast(index, DstT=dtypes.int32)
        return _traced(index, branches, strict=True, by_index=True)
