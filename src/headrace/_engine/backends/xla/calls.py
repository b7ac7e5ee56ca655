"""The arguments of a call, as a compiled program sees them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.devices import placement
from headrace._engine.core.function import Function
from headrace._engine.core.resources import VariableCell

_MAX_SIZES = 16


def _holds_objects(cell: VariableCell) -> bool:
    return cell.value is not None and cell.value.dtype.hasobject


class Call:
    """The arguments of one call. A variable stands for its value, in its first position only."""

    def __init__(self, function: Function, values: Sequence[Any]) -> None:
        self.values = values
        self.cells: dict[int, VariableCell] = {}
        self.repeats: dict[int, int] = {}  # The first position of a variable that comes again.
        self.foreign: list[int] = []  # The handles of what only the host can use.
        first: dict[VariableCell, int] = {}
        for index, tensor in enumerate(function.inputs):
            if tensor.dtype is not dtypes.resource and tensor.dtype is not dtypes.variant:
                continue
            cell = values[index].item() if values[index].ndim == 0 else None
            if not isinstance(cell, VariableCell) or _holds_objects(cell):
                self.foreign.append(index)
            elif first.setdefault(cell, index) == index:
                self.cells[index] = cell
            else:
                self.repeats[index] = first[cell]

    def array(self, index: int) -> Any:
        """The array that a position stands for, if any."""
        if index in self.cells:
            return self.cells[index].value
        return None if index in self.foreign or index in self.repeats else self.values[index]

    def is_size(self, index: int) -> bool:
        """Whether an argument looks like a shape, an axis or a switch."""
        value = self.values[index]
        return value.dtype.kind in "biu" and value.size <= _MAX_SIZES

    def kind(self) -> tuple[Any, ...]:
        """What a program is compiled for, besides the values of its static inputs."""
        arrays = map(self.array, range(len(self.values)))
        types = [x if x is None else (x.shape, x.dtype) for x in arrays]
        settings = placement.allows_tensor_float_32, placement.is_deterministic
        return *types, *self.repeats.items(), *self.foreign, settings
