"""What the core and the ops need from later layers. `headrace._engine` fills these in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from headrace._engine.core.function import Function

Runner = Callable[[Sequence["np.ndarray"]], Sequence["np.ndarray"]]

# Turns a function into a callable from input arrays to output arrays.
compile_function: Callable[[Function], Runner]

# Imports the modules that define ops, one for each step, so that a lookup can stop early.
load_op_modules: Callable[..., Iterator[None]]

# Converts a core object to its protobuf message: `to_proto("graph_def", graph)`.
to_proto: Callable[..., Any]

# Fills in a new variable from a VariableDef: `variable_from_proto(variable, proto, import_scope)`.
variable_from_proto: Callable[..., None]

# Runs one op eagerly: `run_op(op, arrays, attrs, origin)` gives the output arrays.
run_op: Callable[..., list[np.ndarray]]

# Set once a library handles operands of its own types: `operator_failed("add", x, y)` gives the
# result, or NotImplemented.
operator_failed: Callable[..., Any] | None = None

# What the native dispatcher asks about an op, and about a kind of call that it has not seen.
eager_traits: Callable[..., Any]
eager_recipe: Callable[..., Any]

# How many physical devices of a kind, "GPU" or "TPU", there are.
count_devices: Callable[[str], int]

# Once an accelerator is in use, `backends/placing.py` runs eager ops and calls, on tensors.
place_op: Callable[..., Any]
place_call: Callable[..., Any]
needs_placing: Callable[[Function], bool]
device_of: Callable[[Any], str | None]
move_tensor: Callable[..., Any]
compiler_text: Callable[..., str]

# The gradients of `If` and `Case`, and of `While`, which trace new functions.
branch_gradient: Callable[..., Any]
loop_gradient: Callable[..., Any]

# Runs a replicated function as one XLA program on several devices.
run_on_cores: Callable[..., Any]

# TensorProto messages, in which sparse tensors are serialized.
new_tensor_proto: Callable[[], Any]
make_tensor_proto: Callable[..., Any]
read_tensor_proto: Callable[..., Any]
