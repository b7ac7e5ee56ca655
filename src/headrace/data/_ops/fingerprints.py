"""A digest of how a dataset is made, which is the same in each process."""

from __future__ import annotations

import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import Function
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import EagerTensor
from headrace.data._ops.source import Call, Source

_PLAIN = bytes, str, int, float, range, type(None), DType, TensorShape, np.dtype, np.generic


def _graph(function: Function) -> list[Any]:
    """A function without its names, which depend on what else a program has traced."""
    tensors = [*function.inputs, *(tensor for node in function.nodes for tensor in node.outputs)]
    numbers = {id(tensor): number for number, tensor in enumerate(tensors)}
    nodes = [(n.type, dict(n.attrs), [numbers[id(t)] for t in n.inputs]) for n in function.nodes]
    return [nodes, [numbers[id(tensor)] for tensor in function.outputs]]


def _parts(value: Any) -> Any:
    """What tells a value from others of its type. The state of a resource does not count."""
    if isinstance(value, Source):
        return [each for name, each in vars(value).items() if name not in value.unhashed]
    if isinstance(value, Call):
        return [value.function, value.captured]
    if isinstance(value, Function):
        return _graph(value)
    if isinstance(value, EagerTensor):
        return [np.asarray(value)] if value.dtype.is_numpy_compatible else []
    if isinstance(value, types.FunctionType):
        cells = [cell for cell in value.__closure__ or () if cell != types.CellType()]
        return [value.__code__, value.__defaults__, *(cell.cell_contents for cell in cells)]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: str(item[0]))
    return value if isinstance(value, (list, tuple)) else []


def _pieces(value: Any, within: tuple[int, ...] = ()) -> Iterator[Any]:
    if isinstance(value, _PLAIN):
        yield f"{value!r},".encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (f"{value.dtype}{value.shape}".encode(), value.ravel().view(np.uint8))
    elif id(value) not in within:
        parts = value.tolist() if isinstance(value, np.ndarray) else None
        yield f"{type(value).__name__}(".encode()
        for part in _parts(value) if parts is None else [parts]:
            yield from _pieces(part, (*within, id(value)))
        yield b")"


def fingerprint(source: Source) -> np.uint64:
    """64 bits that change with the stages, their arguments and their functions, but not seeds."""
    digest = hashlib.blake2b(digest_size=8)
    for piece in _pieces(source):
        digest.update(piece)
    return np.uint64(int.from_bytes(digest.digest()))
