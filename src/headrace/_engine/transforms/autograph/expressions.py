"""Rewrites calls, logical operators and conditional expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from headrace._engine.transforms.autograph.analysis import FUNCTIONS, own_nodes
from headrace._engine.transforms.autograph.syntax import call, load, placed, replaced, thunk


def _can_be_deferred(nodes: list[Any]) -> bool:
    """Whether expressions mean the same inside a lambda."""
    return not any(isinstance(node, (ast.NamedExpr, ast.Await)) for node in own_nodes(nodes))


class Expressions:
    """Copies a node that holds no block, with its expressions rewritten."""

    def __init__(self, receiver: str | None, convert_function: Callable[[Any], Any]) -> None:
        """`receiver` is the name of a method's first parameter."""
        self._receiver = receiver
        self._convert_function = convert_function

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [*map(self, node)]
        if not isinstance(node, ast.AST) or isinstance(
            node, (ast.Name, ast.Constant, ast.ClassDef)
        ):
            return node
        if isinstance(node, FUNCTIONS):
            return self._convert_function(node)
        rule = getattr(self, f"_{type(node).__name__.lower()}", None)
        result = rule and rule(node)
        return self._copied(node) if result is None else placed(result, node)

    def _copied(self, node: ast.AST) -> Any:
        fields = {name: self(value) for name, value in ast.iter_fields(node)}
        return replaced(node, **fields) if fields else node

    def _call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "super":
            # The short form finds its arguments in the frame, and blocks get frames of their own.
            is_short = not node.args and self._receiver is not None
            return (
                replaced(node, args=[load("__class__"), load(self._receiver or "")])
                if is_short
                else node
            )
        # The call itself stays in the user's frame, for tracebacks and for whoever inspects it.
        copy = self._copied(node)
        copy.func = placed(call("callee", copy.func), node.func)
        return copy

    def _boolop(self, node: ast.BoolOp) -> Any:
        if not _can_be_deferred(node.values[1:]):
            return None
        *firsts, result = self(node.values)
        for value in reversed(firsts):
            result = call("and_" if isinstance(node.op, ast.And) else "or_", value, thunk(result))
        return result

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        return call("not_", self(node.operand)) if isinstance(node.op, ast.Not) else None

    def _ifexp(self, node: ast.IfExp) -> Any:
        if not _can_be_deferred([node.body, node.orelse]):
            return None
        return call(
            "if_expression", self(node.test), thunk(self(node.body)), thunk(self(node.orelse))
        )

    def _compare(self, node: ast.Compare) -> Any:
        is_plain = len(node.ops) == 1 and not isinstance(node.ops[0], (ast.In, ast.NotIn))
        if is_plain or not _can_be_deferred(node.comparators):
            return None
        names = tuple(type(op).__name__ for op in node.ops)
        return call("compare", self(node.left), names, [*map(thunk, self(node.comparators))])

    def _assert(self, node: ast.Assert) -> Any:
        if node.msg is not None and not _can_be_deferred([node.msg]):
            return None
        message = self(node.msg)
        return ast.Assert(call("asserted", self(node.test), thunk(message)), message)
