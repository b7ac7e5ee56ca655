"""Ops that call a Python function of the running program.

The function travels with the node as a private attribute, so a model file cannot name one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.state import override, state

CALLBACK = "_callback"  # From a list of input arrays to a list of output arrays.


def callback_error(error: Exception) -> errors.OpError:
    """The TensorFlow error for an exception from the user's function or generator."""
    if isinstance(error, errors.OpError):
        return error
    classes = [
        ((ValueError, TypeError), errors.InvalidArgumentError),
        (StopIteration, errors.OutOfRangeError),
        (MemoryError, errors.ResourceExhaustedError),
        (NotImplementedError, errors.UnimplementedError),
    ]
    cls = next((cls for kinds, cls in classes if isinstance(error, kinds)), errors.UnknownError)  # type: ignore[arg-type]
    return cls.of(f"{type(error).__name__}: {error}")


def _kernel(inputs: list[np.ndarray], *, _callback: Callable[..., Any] | None = None) -> Any:
    if _callback is None:
        raise errors.NotFoundError.of(
            "this node calls a Python function of the program that built the graph. "
            "Files do not hold such functions."
        )
    try:
        with override(state, graph=None, recorders=(), store=None):
            return _callback(inputs)
    except Exception as error:
        raise callback_error(error) from error


def _define(op_type: str, effect: Effect, **attrs: Any) -> OpDef:
    op = define_op(op_type, "input: *Tin -> output: *Tout", effect, token=str, **attrs)
    op.kernel(_kernel)
    return op


_define("PyFunc", Effect.WRITES).no_gradient()
_define("PyFuncStateless", Effect.READS).no_gradient()
_define("EagerPyFunc", Effect.WRITES, is_async=False).no_gradient()
