"""Runs a function on a device, by one compiled program for each kind of call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from headrace._engine.backends.xla.translator import NotCompilable, jax_settings, translate
from headrace._engine.compiler.pipeline import cleaned
from headrace._engine.core.function import Function

compiler_options: dict[str, Any] = {}


class Compiled:
    """A function as a callable on arrays."""

    def __init__(self, function: Function, device: Any) -> None:
        self._function, self._device = cleaned(function), device

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        static = {i for i, value in enumerate(values) if value.dtype == object}
        while True:
            try:
                return self._run(values, static)
            except NotCompilable as error:
                if not error.wanted:
                    raise
                static |= set(error.wanted)

    def _run(self, values: Sequence[Any], static: set[int]) -> list[Any]:
        def traced(given: dict[int, Any]) -> list[Any]:
            inputs = [given.get(i, value) for i, value in enumerate(values)]
            try:
                return translate(self._function, inputs)
            except NotCompilable as error:
                error.wanted = [i for i in given if any(given[i] is x for x in error.wanted)]
                raise

        with jax_settings(), jax.default_device(self._device):
            given = {i: value for i, value in enumerate(values) if i not in static}
            return list(map(np.asarray, jax.jit(traced, compiler_options=compiler_options)(given)))
