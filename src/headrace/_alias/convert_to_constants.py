"""What programs take from `tensorflow.python.framework.convert_to_constants`."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.dispatch import value_of
from headrace._engine.formats.freezing import convert_variables_to_constants, freeze
from headrace._engine.transforms.wrapped_function import wrap_function
from headrace.graph_util import import_graph_def

__all__ = [
    "convert_variables_to_constants",
    "convert_variables_to_constants_v2",
    "convert_variables_to_constants_v2_as_graph",
]


def convert_variables_to_constants_v2_as_graph(
    func: Any, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> tuple[Any, Any]:
    """A concrete function with its variables' present values as constants, and its GraphDef.

    The two options are hints: calls are always inlined, and loops and branches stay functions.
    """
    count = len(func.inputs) - len(func.captured_inputs)
    variables = {id(variable.handle): variable for variable in func.variables}
    values = {}
    for inner, outer in zip(func.inputs[count:], func.captured_inputs, strict=True):
        if id(outer) in variables:
            outer = variables[id(outer)].read_value()
        elif outer.dtype in (dtypes.resource, dtypes.variant):
            raise ValueError(
                f"{func} cannot be frozen: it uses a resource that is not a variable, such as a "
                "lookup table. Save it with tf.saved_model.save."
            )
        values[inner.op.name] = value_of(outer)
    graph_def = func.graph.as_graph_def(add_shapes=False)
    freeze(graph_def, values)
    imported = wrap_function(lambda: import_graph_def(graph_def, name=""), [])
    feeds, fetches = ([t.name for t in group] for group in (func.inputs[:count], func.outputs))
    return imported.prune(feeds, fetches), graph_def


def convert_variables_to_constants_v2(
    func: Any, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> Any:
    """A concrete function with its variables' present values as constants. It returns a list."""
    return convert_variables_to_constants_v2_as_graph(func)[0]
