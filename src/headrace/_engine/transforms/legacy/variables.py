"""Reference variables as resource variables."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.tensor import SymbolicTensor

VARIABLES = frozenset({"Variable", "VariableV2", "TemporaryVariable"})
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # The shared name that means "not shared".
_RESOURCE_FORMS = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "DestroyTemporaryVariable": "ReadVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}


class Ref(NamedTuple):
    """What a reference has become: a variable that each consumer reads when its turn comes."""

    handle: SymbolicTensor
    source: Operation

    def read(self, graph: Graph) -> SymbolicTensor:
        """Add a read to a graph."""
        attrs, source = {"dtype": self.source.outputs[0].dtype}, self.source
        name = f"{source.name}/value"
        return graph.add_node(
            raw.ReadVariableOp, [self.handle], attrs, name, source.origin
        ).outputs[0]


def takes_variable(op: OpDef) -> bool:
    """Whether an op's first input is a variable. A table's or queue's reference is a string."""
    inputs = op.signature.inputs
    return bool(inputs) and inputs[0].is_ref and inputs[0].dtype is None


def resource_form(op: OpDef) -> OpDef:
    """The op that does to resource variables what `op` does to references."""
    return getattr(raw, _RESOURCE_FORMS.get(op.name, f"Resource{op.name}"))


def add_handle(graph: Graph, variable: Operation, name: str) -> SymbolicTensor:
    """Add a handle to the storage of a Variable node."""
    given = variable.attrs
    attrs: dict[str, Any] = raw.VarHandleOp.signature.defaults | {
        "dtype": given["dtype"],
        "shape": given["shape"],
        "container": given.get("container", ""),
        "shared_name": given.get("shared_name", ANONYMOUS) or variable.origin.name,
    }
    return graph.add_node(raw.VarHandleOp, (), attrs, name, variable.origin).outputs[0]


def handle_for(variable: Operation) -> SymbolicTensor:
    """The handle that stands for a Variable node in its own graph. It is added on first use."""
    if "handle" not in vars(variable):
        graph = variable.graph
        with graph.control_dependencies(None):
            vars(variable)["handle"] = add_handle(graph, variable, f"{variable.name}/handle/")
    return vars(variable)["handle"]
