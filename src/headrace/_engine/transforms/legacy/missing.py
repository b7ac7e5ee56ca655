"""Stand-ins for the nodes of a file that cannot run. They matter only if something needs them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.signature import Attrs, Signature

_SIGNATURE = Signature("input: *Tin -> output: *Tout", {})
_HOW_TO_REGISTER = (
    "To add an op, register it before loading the model:\n"
    '  op = headrace.define_op("MyOp", "x: T -> y: T", my_attribute=0)\n'
    "  op.kernel(lambda x, *, my_attribute: ...)  # From NumPy arrays to NumPy arrays."
)


class MissingOp(OpDef):
    """The definition of one node, whose op is unknown or refuses it for the given `reason`."""

    def __init__(self, op_type: str, file_attrs: Attrs, reason: str | None = None) -> None:
        super().__init__(op_type, _SIGNATURE, Effect.READS)
        self.file_attrs = file_attrs
        self.reason = reason
        self.ports: list[Any] = []  # How the nodes of a FunctionDef refer to each output.

        @self.kernel
        def refuse(*inputs: Any) -> None:
            raise _error([(self, "")], None)


def _error(found: list[tuple[MissingOp, str]], source: object) -> errors.OpError:
    names: dict[tuple[str, str | None], list[str]] = {}
    for op, name in found:
        names.setdefault((op.name, op.reason), []).append(name)
    lines = []
    for (op_type, reason), nodes in names.items():
        more = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
        where = f" (node {nodes[0]!r}{more})" if nodes[0] else ""
        lines.append(f"  {op_type}{where}: {reason or 'this op type is not registered.'}")
    has_unknown = any(op.reason is None for op, _ in found)
    lines = [f"{source or 'The graph'} needs nodes that cannot run:", *lines]
    cls = errors.NotFoundError if has_unknown else errors.InvalidArgumentError
    return cls.of("\n".join(lines + [_HOW_TO_REGISTER] * has_unknown))


def refuse_missing(nodes: Iterable[Operation]) -> None:
    """Raise one error that lists all the stand-ins among `nodes`, if there are any."""
    found = [(n.definition, n.origin) for n in nodes if isinstance(n.definition, MissingOp)]
    if found:
        raise _error([(op, origin.name) for op, origin in found], found[0][1].source)
