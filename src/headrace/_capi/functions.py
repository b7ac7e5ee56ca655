"""Functions, gradients and loops."""

from __future__ import annotations

import copy
import ctypes
import zlib
from collections.abc import Sequence
from typing import Any

from headrace._capi.graphs import CGraph
from headrace._capi.values import COutput, Out, Port, output_array, port_of, tensors_at
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.function import Function
from headrace._engine.core.lookup import find_op, raw
from headrace._engine.core.replay import replay
from headrace._engine.core.shape import UNKNOWN
from headrace._engine.formats import protos
from headrace._engine.formats.graph_export import function_def
from headrace._engine.transforms.control.loops import while_loop
from headrace._engine.transforms.graph_gradients import gradients


class CFunction:
    """A TF_Function."""

    def __init__(self, proto: Any) -> None:
        self.proto, self.name = proto, proto.signature.name


def TF_GraphToFunction(
    graph: CGraph,
    name: str,
    append_hash: int,
    opers: Sequence[Any] | None,
    input_ports: Sequence[Port],
    output_ports: Sequence[Port],
    output_names: Sequence[str] | None,
    options: None,
    description: str | None,
) -> CFunction:
    inputs, outputs = tensors_at(input_ports, graph), tensors_at(output_ports, graph)
    if len(set(input_ports)) != len(inputs):
        raise ValueError(f"A tensor is an input of the function {name!r} more than once.")
    if output_names and len(set(output_names)) != len(outputs):
        raise ValueError(f"The output names {output_names} are not distinct.")
    sources = {tensor.op for tensor in inputs}
    body = [node for node in graph.nodes if node not in sources] if opers is None else list(opers)
    inside = set(body)
    for tensor in [*outputs, *(tensor for node in body for tensor in node.inputs)]:
        if tensor.op not in inside and port_of(tensor) not in input_ports:
            raise ValueError(f"{tensor.name} is neither an input of {name!r} nor in its body.")
    function: Any = Function(name, graph, inputs, outputs, [node for node in body if node.effect])
    function.output_names = output_names
    proto = function_def(function)
    if append_hash:
        name = f"{name}_{zlib.crc32(proto.SerializeToString(deterministic=True)):08x}"
    proto.signature.name, proto.signature.description = name, description or ""
    return CFunction(proto)


def TF_FunctionName(function: CFunction) -> str:
    return function.name


def TF_FunctionToFunctionDef(function: CFunction, out: Out) -> None:
    out.append(function.proto.SerializeToString())


def TF_FunctionImportFunctionDef(data: bytes) -> CFunction:
    return CFunction(protos.FunctionDef.FromString(data))


def TF_FunctionSetAttrValueProto(function: CFunction, name: str, data: bytes) -> None:
    function.proto.attr[name].CopyFrom(protos.AttrValue.FromString(data))


def TF_FunctionGetAttrValueProto(function: CFunction, name: str, out: Out) -> None:
    if name not in function.proto.attr:
        raise ValueError(f"Function {function.name!r} has no attr named {name!r}.")
    out.append(function.proto.attr[name].SerializeToString())


def TF_GraphCopyFunction(
    graph: CGraph, function: CFunction | None, gradient: CFunction | None
) -> None:
    if function is None:
        raise ValueError("The function to copy is NULL.")
    library = protos.FunctionDefLibrary()
    for each in {each.name: each for each in (function, gradient) if each}.values():
        if find_op(each.name) or graph.library.definitions.get(each.name, each.proto) != each.proto:
            raise ValueError(f"An op or a different function is already named {each.name!r}.")
        library.function.append(each.proto)
    if gradient is not None:
        for old in graph.function_defs.gradient:
            if old.function_name == function.name and old.gradient_func != gradient.name:
                raise ValueError(f"{function.name!r} already has the gradient {old.gradient_func}.")
        library.gradient.add(function_name=function.name, gradient_func=gradient.name)
    graph.add_functions(library)


def TF_GraphNumFunctions(graph: CGraph) -> int:
    return len(graph.function_defs.function)


def TF_GraphGetFunctions(graph: CGraph, out: Out, limit: int) -> int:
    out += [CFunction(copy.deepcopy(f)) for f in graph.function_defs.function[: max(limit, 0)]]
    return len(out)


def TF_AddGradientsWithPrefix(
    graph: CGraph, prefix: str | None, y: Any, x: Any, dx: Any, out: Out
) -> None:
    ys, xs = tensors_at(y, graph), tensors_at(x, graph)
    seeds = None if dx is None else tensors_at(dx, graph)
    with graph._lock, graph.as_default():
        if prefix and any(f"{name}/".startswith(f"{prefix}/") for name in graph._by_name):
            raise ValueError(f"The prefix {prefix!r} is already used in the graph.")
        results = gradients(ys, xs, seeds, prefix or "gradients")
        for source, result in zip(xs, results, strict=True):
            if result is None:
                raise ValueError(f"No gradient reaches {source.name} from the outputs.")
            out.append(port_of(convert_to_tensor(result)))


def TF_AddGradients(graph: CGraph, y: Any, x: Any, dx: Any, out: Out) -> None:
    TF_AddGradientsWithPrefix(graph, None, y, x, dx, out)


class _WhileParams(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_int),
        ("cond_graph", ctypes.c_void_p),
        ("cond_inputs", ctypes.c_void_p),
        ("cond_output", COutput),
        ("body_graph", ctypes.c_void_p),
        ("body_inputs", ctypes.c_void_p),
        ("body_outputs", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
    )


class _LoopPart:
    """The condition or the body of a loop, while the caller builds it."""

    def __init__(self, outer: CGraph, initial: list[Any]) -> None:
        self.graph = CGraph()
        self.graph.add_functions(outer.function_defs)
        with self.graph.as_default():
            self.inputs = [raw.Placeholder(dtype=t.dtype, name="loop_input") for t in initial]
        self.array = output_array(self.inputs)

    def function(self, outputs: Sequence[COutput]) -> Function:
        tensors = tensors_at([each.port() for each in outputs], self.graph)
        return Function("loop", self.graph, self.inputs, tensors)


_open_loops: dict[int, tuple[Any, ...]] = {}  # By the address of the condition's graph.


def TF_NewWhile(graph: CGraph, inputs: Sequence[Port]) -> bytes:
    if not inputs:
        raise ValueError("TF_NewWhile() must be passed at least one input.")
    initial = tensors_at(inputs, graph)
    cond, body = _LoopPart(graph, initial), _LoopPart(graph, initial)
    results = (COutput * len(initial))()
    _open_loops[id(cond.graph)] = graph, initial, cond, body, results
    params = _WhileParams(len(initial), id(cond.graph), ctypes.addressof(cond.array))
    params.body_graph, params.body_inputs = id(body.graph), ctypes.addressof(body.array)
    params.body_outputs = ctypes.addressof(results)
    return bytes(params)


def TF_FinishWhile(address: int, out: Out) -> None:
    params = _WhileParams.from_address(address)
    if params.cond_graph not in _open_loops:
        raise ValueError("The loop does not come from TF_NewWhile, or has been finished.")
    graph, initial, cond, body, results = _open_loops.pop(params.cond_graph)
    if not params.name:
        raise ValueError("The `name` field of TF_WhileParams is not set.")
    test, step = cond.function([params.cond_output]), body.function(results)
    if (dtype := test.outputs[0].dtype) is not dtypes.bool:
        raise ValueError(f"The condition of a loop must be a bool, not {dtype.name}.")
    with graph._lock, graph.as_default():
        final = while_loop(
            lambda *values: replay(test, values)[0],
            lambda *values: replay(step, values),
            initial,
            shape_invariants=[UNKNOWN] * len(initial),
            name=params.name.decode(),
        )
    out += map(port_of, final if isinstance(final, (list, tuple)) else [final])


def TF_AbortWhile(address: int) -> None:
    _open_loops.pop(_WhileParams.from_address(address).cond_graph, None)
