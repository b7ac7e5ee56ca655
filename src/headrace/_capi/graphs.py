"""TF_Graph, and the lists of ops and kernels."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import headrace
from headrace._capi.values import Out, Port, from_array, tensor_at
from headrace._engine.core import errors
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.lookup import all_ops, find_op
from headrace._engine.core.registry import OpDef
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_value
from headrace._engine.formats import graph_export, protos
from headrace._engine.formats.function_library import FunctionLibrary


class CGraph(Graph):
    """A graph with functions that its nodes can call by name."""

    def __init__(self) -> None:
        super().__init__()
        self.function_defs = protos.FunctionDefLibrary()
        self.library = FunctionLibrary(self.function_defs)

    def add_functions(self, library: Any) -> None:
        """Take the functions and gradients of a FunctionDefLibrary that are new here."""
        with self._lock:
            _merge(self.function_defs, library)
            self.library = FunctionLibrary(self.function_defs)


def _merge(target: Any, source: Any) -> None:
    names = {each.signature.name for each in target.function}
    target.function.extend(each for each in source.function if each.signature.name not in names)
    names = {each.function_name for each in target.gradient}
    target.gradient.extend(each for each in source.gradient if each.function_name not in names)


def op_named(op_type: str) -> OpDef:
    """The op of this type, which must exist."""
    op = find_op(op_type)
    if op is None:
        raise errors.NotFoundError.of(f"Op type not registered {op_type!r}.")
    return op


def shape_from(dims: Sequence[int] | None) -> TensorShape:
    """A shape from C, where -1 is an unknown size."""
    return TensorShape(None if dims is None else [None if size == -1 else size for size in dims])


def TF_Version() -> str:
    return headrace.__version__


TF_NewGraph = CGraph


def TF_GraphOperationByName(graph: CGraph, name: str) -> Operation | None:
    return graph._by_name.get(name)


def TF_GraphNextOperation(graph: CGraph, position: Out) -> Operation | None:
    if position[0] >= len(graph.nodes):
        return None
    position[0] += 1
    return graph.nodes[position[0] - 1]


def TF_GraphGetTensorNumDims(graph: CGraph, output: Port) -> int:
    rank = tensor_at(output, graph).shape.rank
    return -1 if rank is None else rank


def TF_GraphGetTensorShape(graph: CGraph, output: Port, dims: Out, count: int) -> None:
    rank = TF_GraphGetTensorNumDims(graph, output)
    if rank != count:
        raise ValueError(f"The tensor's rank is {rank}, but num_dims is {count}.")
    if rank > 0:
        dims += [-1 if size is None else size for size in tensor_at(output).shape.as_list()]


def TF_GraphSetTensorShape(graph: CGraph, output: Port, dims: Sequence[int] | None) -> None:
    tensor_at(output, graph).set_shape(shape_from(dims))


def TF_GraphToGraphDef(graph: CGraph, out: Out) -> None:
    proto = graph_export.graph_def(graph)
    if graph.function_defs.function:
        _merge(proto.library, graph.function_defs)
    out.append(proto.SerializeToString())


def TF_GraphGetOpDef(graph: CGraph, name: str, out: Out) -> None:
    function = graph.library.definitions.get(name)
    proto = graph_export.op_def(op_named(name)) if function is None else function.signature
    out.append(proto.SerializeToString())


def TF_GraphVersions(graph: CGraph, out: Out) -> None:
    out.append(graph.graph_def_versions.SerializeToString())


def TF_TryEvaluateConstant(graph: CGraph, output: Port, result: Out) -> bool:
    tensor = tensor_at(output, graph)
    value = static_value(tensor)
    result.append(None if value is None else from_array(value, tensor.dtype))
    return value is not None


def TF_GetAllOpList() -> bytes:
    return protos.OpList(op=map(graph_export.op_def, all_ops().values())).SerializeToString()


def _kernel_list(ops: Iterable[OpDef | None]) -> bytes:
    kernels = [{"op": op.name, "device_type": "CPU"} for op in ops if op and op.kernel_rule]
    return protos.KernelList(kernel=kernels).SerializeToString()


def TF_GetAllRegisteredKernels() -> bytes:
    return _kernel_list(all_ops().values())


def TF_GetRegisteredKernelsForOp(name: str) -> bytes:
    return _kernel_list([find_op(name)])


def TF_LoadLibrary(path: str) -> None:
    raise NotImplementedError(f"{path} cannot be loaded: plug-ins need TensorFlow's C++ internals.")


TF_LoadPluggableDeviceLibrary = TF_LoadLibrary


def TF_GetOpList(library: None) -> bytes:
    """An empty TF_Buffer, since the only handle that a caller can have is NULL."""
    return bytes(3 * ctypes.sizeof(ctypes.c_void_p))
