"""Steps through a function's nodes in Python, calling one kernel for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.dispatch import explain_failure
from headrace._engine.core.function import Function


class Interpreter:
    """Runs a function on inputs of any shape, with nothing to wait for at the first call."""

    def __init__(self, function: Function) -> None:
        slots = {id(tensor): index for index, tensor in enumerate(function.inputs)}
        count = len(function.inputs)
        self._steps: list[Any] = []
        last_reader: dict[int, list[int]] = {}
        for node in function.nodes:
            inputs = [slots[id(tensor)] for tensor in node.inputs]
            released: list[int] = []
            first, count = count, count + len(node.outputs)
            for slot, tensor in enumerate(node.outputs, first):
                slots.setdefault(id(tensor), slot)  # A fed output keeps the fed value.
            last_reader.update(dict.fromkeys([*inputs, *range(first, count)], released))
            try:
                kernel = node.definition.bind_kernel(node.attrs, node.origin)
            except NotImplementedError as error:
                raise explain_failure(error, node.definition, (), node.attrs, node.origin) from None
            self._steps.append((node, kernel, inputs, slice(first, count), released))
        self._outputs = [slots[id(tensor)] for tensor in function.outputs]
        self._blanks = [None] * (count - len(function.inputs))
        for slot in last_reader.keys() - set(self._outputs):
            last_reader[slot].append(slot)

    def __call__(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        values: list[Any] = [*arguments, *self._blanks]
        with np.errstate(all="ignore"):
            for node, kernel, inputs, outputs, released in self._steps:
                args = [values[slot] for slot in inputs]
                try:
                    values[outputs] = kernel(*args)
                except Exception as error:
                    failure = explain_failure(error, node.definition, args, node.attrs, node.origin)
                    raise failure from error.__cause__
                for slot in released:
                    values[slot] = None
        return [values[slot] for slot in self._outputs]
