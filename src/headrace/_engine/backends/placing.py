"""Chooses the device for an op, a function or a Session's run. Only an accelerator loads JAX."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.xla import devices
from headrace._engine.core import dtypes, errors, hooks
from headrace._engine.core.devices import (
    ACCELERATORS,
    HOST,
    HOST_NAME,
    DeviceSpec,
    is_accelerator,
    placement,
)
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.origin import Origin, describe
from headrace._engine.core.registry import OpDef
from headrace._engine.core.resources import VariableCell
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import state
from headrace._engine.core.tensor import DeviceTensor, EagerTensor, Tensor

MUST_COMPILE = "_XlaMustCompile"


class Policy(NamedTuple):
    """Where the nodes of a function run."""

    default: str  # The device of nodes that name none.
    is_chosen: bool  # Whether the program asked for that one.
    is_soft: bool
    named: tuple[tuple[str, str], ...]  # The accelerator that serves each name on a node.
    is_whole: bool  # Whether the function must be one XLA program.
    compiles_host: bool  # Whether XLA stands in for the CPU back end.


class _Wishes(NamedTuple):
    named: dict[str, Operation]  # A node for each name of an accelerator.
    wants_xla: bool
    passes_arrays: bool  # Whether some op's kernel works on devices by itself.


def _functions(function: Function) -> Iterator[Function]:
    yield function
    for node in function.nodes:
        if any(isinstance(value, (Function, tuple)) for value in node.attrs.values()):
            for inner in node.functions():
                yield from _functions(inner)


def _wishes_of(function: Function) -> _Wishes:
    if "_wishes" not in vars(function):
        functions = list(_functions(function))
        nodes = [node for each in functions for node in each.nodes]
        vars(function)["_wishes"] = _Wishes(
            {
                node.device: node
                for node in nodes
                if node.device and _names_accelerator(node.device)
            },
            any(each.attrs.get(MUST_COMPILE) or each.graph.wants_xla for each in functions),
            any(node.definition.takes_device_arrays for node in nodes),
        )
    return vars(function)["_wishes"]


def _names_accelerator(name: str) -> bool:
    try:
        return DeviceSpec.from_string(name).device_type in ACCELERATORS
    except ValueError:
        return False  # Old files hold names of all kinds.


def cpu_uses_xla() -> bool:
    """Whether what asks for XLA gets it on a CPU too."""
    backend = os.environ.get("HEADRACE_CPU_BACKEND") or "native"
    if backend not in ("native", "xla"):
        raise ValueError(f"HEADRACE_CPU_BACKEND must be native or xla, got {backend!r}.")
    return backend == "xla"


def _served(name: str, node: Operation, is_soft: bool, found: dict[DeviceSpec, str]) -> str | None:
    wanted = HOST.make_merged_spec(DeviceSpec.from_string(name))
    local = HOST.replace(device_type=wanted.device_type, device_index=wanted.device_index)
    if local in found or is_soft:
        return found.get(local) or found.get(local.replace(device_index=0))
    raise errors.InvalidArgumentError.of(
        f"Cannot assign a device for {describe(node.type, node.origin)}: there is no {name}, only "
        f"{[HOST_NAME, *found.values()]}. Allow soft placement to let another device stand in."
    )


def visible_accelerators(kinds: Sequence[str], config: Any = None) -> dict[DeviceSpec, str]:
    """The accelerators by the names that nodes give them, which a Session's config can change."""
    found: dict[DeviceSpec, str] = {}
    for kind in kinds:
        limit = dict(config.device_count).get(kind) if config is not None else None
        specs = [] if limit == 0 else placement.devices(kind)
        if (
            specs
            and kind == "GPU"
            and config is not None
            and config.gpu_options.visible_device_list
        ):
            listed = config.gpu_options.visible_device_list.split(",")
            if not all(x.strip().isdecimal() and int(x) < len(specs) for x in listed):
                raise ValueError(f"visible_device_list is {listed}, for {len(specs)} GPUs.")
            specs = [specs[int(index)] for index in listed]
        found |= {x.replace(device_index=i): x.to_string() for i, x in enumerate(specs[:limit])}
    return found


def _policy(function: Function, near: str | None, scope: str | None, config: Any) -> Policy | None:
    """None if the function is for the CPU back end alone. Its inputs are on the device `near`."""
    wishes, is_soft = _wishes_of(function), placement.is_soft
    wants_xla = wishes.wants_xla or placement.wants_xla
    if config is not None:
        is_soft = config.allow_soft_placement
        wants_xla |= config.graph_options.optimizer_options.global_jit_level > 0
    kinds = {DeviceSpec.from_string(name).device_type for name in wishes.named}
    kinds |= {"GPU"} if wants_xla else set()
    found = visible_accelerators([kind for kind in ACCELERATORS if kind in kinds], config)
    served = {name: _served(name, node, is_soft, found) for name, node in wishes.named.items()}
    named = tuple((name, device) for name, device in served.items() if device)
    first = named[0][1] if named else found.get(HOST.replace(device_type="GPU"))
    default = scope or near or first or HOST_NAME
    compiles_host = wants_xla and not is_accelerator(default) and cpu_uses_xla()
    uses_xla = is_accelerator(default) or compiles_host
    if not (uses_xla or named or wishes.passes_arrays):
        return None
    is_whole = uses_xla and bool(function.attrs.get(MUST_COMPILE)) and not wishes.passes_arrays
    return Policy(default, scope is not None, is_soft, named, is_whole, compiles_host)


def _runner(function: Function, policy: Policy) -> hooks.Runner:
    devices.load_jax()
    from headrace._engine.backends.xla.partition import runner_for

    return runner_for(function, policy)


def needs_placing(function: Function) -> bool:
    """Whether a function leaves the CPU back end even if its caller asks for nothing."""
    return _policy(function, None, None, None) is not None


def for_session(function: Function, config: Any) -> hooks.Runner | None:
    """What runs a Session's function, or None if that is the CPU back end."""
    policy = _policy(function, placement.default, None, config)
    if policy is None:
        return None
    run = _runner(function, policy)
    return lambda arrays: list(map(np.asarray, run(arrays)))


def device_of(tensor: Any) -> str | None:
    """The accelerator that holds an eager tensor, or the variable that it is a handle of."""
    if isinstance(tensor, DeviceTensor):
        return tensor.device
    if tensor.dtype is not dtypes.resource or not isinstance(tensor, EagerTensor):
        return None
    cell = None if tensor._value.ndim else tensor._value.item()
    if not isinstance(cell, VariableCell):
        return None
    if cell.value is None or isinstance(cell.value, np.ndarray):
        return tensor.device if is_accelerator(tensor.device) else None
    return devices.name_of(cell.value, tensor.device)


def _near(tensors: Sequence[Tensor]) -> str | None:
    return next(filter(None, map(device_of, tensors)), None)


def _arrays(tensors: Sequence[Tensor]) -> list[Any]:
    return [x._array if isinstance(x, DeviceTensor) else value_of(x) for x in tensors]


def as_tensor(array: Any, dtype: DType, likely: str | None = None) -> EagerTensor:
    """The tensor for an array of the host or of a device."""
    name = None if isinstance(array, np.ndarray) else devices.name_of(array, likely)
    return (
        EagerTensor(np.asarray(array), dtype) if name is None else DeviceTensor(array, dtype, name)
    )


def moved(tensor: EagerTensor, name: str | None) -> EagerTensor:
    """The same value on a device. Strings and handles stay on the host."""
    if name is None or tensor.dtype.numpy.hasobject or tensor.device == name:
        return tensor
    if not is_accelerator(name):
        return EagerTensor(tensor._value, tensor.dtype) if device_of(tensor) else tensor
    return DeviceTensor(devices.copy_to(tensor._array, name), tensor.dtype, name)


def call_function(function: Function, inputs: Sequence[Tensor]) -> list[EagerTensor]:
    """Call a function eagerly."""
    scope = state.device
    key = scope or _near(inputs), scope, placement.is_soft, placement.wants_xla
    runners = vars(function).setdefault("_runners", {})
    if key not in runners:
        policy = _policy(function, key[0], scope, None)
        runners[key] = policy and _runner(function, policy)
    run = runners[key]
    results = run(_arrays(inputs)) if run else function.run([*map(value_of, inputs)])
    return [as_tensor(x, y.dtype, key[0]) for x, y in zip(results, function.outputs, strict=True)]


def run_op(
    op: OpDef, inputs: Sequence[Tensor], attrs: Attrs, origin: Origin | None
) -> list[EagerTensor]:
    """Run an op eagerly: in the device scope if there is one, and else where its inputs are."""
    name, results = state.device or _near(inputs), None
    if op.takes_device_arrays or (name is not None and is_accelerator(name)):
        devices.load_jax()
        from headrace._engine.backends.xla import eager

        results = eager.run_op(op, _arrays(inputs), attrs, origin, name)
    if results is None:
        results = hooks.run_op(op, [*map(value_of, inputs)], attrs, origin)
    types = op.signature.output_dtypes(attrs)
    return [as_tensor(array, dtype, name) for array, dtype in zip(results, types, strict=True)]


def compiler_text(function: Function, inputs: Sequence[Tensor], stage: str) -> str:
    """The XLA program for a call, as text."""
    name = state.device or _near(inputs) or HOST_NAME
    devices.load_jax()
    from headrace._engine.backends.xla.programs import Compiled, prepared

    lowered = Compiled(prepared(function), devices.jax_device(name)).lowered(_arrays(inputs))
    return lowered.compile().as_text() if stage == "optimized_hlo" else lowered.as_text(stage)
