"""Builds the pieces of syntax that converted code is made of."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

# A constant that `conversion` replaces by the runtime module, which so takes up no name.
RUNTIME = "<AutoGraph runtime>"
PREFIX = "ag__"  # Of every name that conversion adds.


def load(name: str) -> ast.Name:
    """A read of a variable."""
    return ast.Name(name, ast.Load())


def expression(value: Any) -> ast.expr:
    """A node as it is, a list as a tuple display, and anything else as a constant."""
    if isinstance(value, list):
        return ast.Tuple([*map(expression, value)], ast.Load())
    return value if isinstance(value, ast.expr) else ast.Constant(value)


def helper(name: str) -> ast.expr:
    """A member of the runtime module."""
    return ast.Attribute(ast.Constant(RUNTIME), name, ast.Load())


def call(name: str, *args: Any) -> ast.expr:
    """A call of one of the runtime's functions."""
    return ast.Call(helper(name), [*map(expression, args)], [])


def assign(name: str, value: Any) -> ast.stmt:
    """`name = value`."""
    return ast.Assign([ast.Name(name, ast.Store())], expression(value))


def arguments(names: Sequence[str] = ()) -> ast.arguments:
    """A list of plain parameters."""
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(value: Any) -> ast.expr:
    """`lambda: value`."""
    return ast.Lambda(arguments(), expression(value))


def function(name: str, args: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    """A `def` statement."""
    fields: Any = {"decorator_list": [], "type_params": []}  # The last is new in Python 3.12.
    return ast.FunctionDef(name=name, args=args, body=body or [ast.Pass()], **fields)


def children(node: ast.AST) -> list[Any]:
    """Like `ast.iter_child_nodes`, but quicker, and without contexts and operators."""
    found = []
    for value in vars(node).values():
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and value._fields:
            found.append(value)
    return found


def placed(node: Any, like: Any) -> Any:
    """Give a node, if it has no place yet, that of another in the user's file."""
    return node if hasattr(node, "lineno") else ast.copy_location(node, like)


def replaced(node: Any, **fields: Any) -> Any:
    """A shallow copy with other fields. Parsed files are cached, so their nodes never change."""
    copy = ast.AST.__new__(type(node))
    vars(copy).update({k: v for k, v in vars(node).items() if k[0] != "_"}, **fields)
    return copy
