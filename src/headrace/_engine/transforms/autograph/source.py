"""Finds the syntax tree of a function, given its code."""

from __future__ import annotations

import ast
import functools
import linecache
import opcode
import warnings
from types import CodeType
from typing import Any, NamedTuple

from headrace._engine.core.locks import new_lock

_RETURN = opcode.opmap["RETURN_VALUE"]
_parsing = new_lock()


class Source(NamedTuple):
    """A function's definition, and the class whose name its private names take."""

    node: ast.FunctionDef | ast.Lambda
    class_name: str | None


def parse(text: str) -> ast.Module:
    """`ast.parse`, which some Pythons fail with a SystemError if two threads are in it at once."""
    with _parsing, warnings.catch_warnings(action="ignore"):  # Importing the file has shown them.
        return ast.parse(text)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module | None:
    try:
        return parse(text)
    except (SyntaxError, ValueError):
        return None


def _first_line(node: Any) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def _definitions_at(tree: ast.Module, line: int) -> list[Source]:
    found = []
    pending: list[tuple[Any, str | None]] = [(node, None) for node in tree.body]
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
            continue
        if isinstance(node, (ast.FunctionDef, ast.Lambda)) and _first_line(node) == line:
            found.append(Source(node, class_name))
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]
    return found


def parameters(node: ast.FunctionDef | ast.Lambda) -> list[str]:
    """The names of a function's parameters, in the order of its code."""
    args = node.args
    listed = [*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg, args.kwarg]
    return [arg.arg for arg in listed if arg is not None]


def mangled(name: str, class_name: str | None) -> str:
    """A name as the compiler spells it inside a class."""
    prefix = (class_name or "").lstrip("_")
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{prefix}{name}" if prefix and is_private else name


def _holds_instructions(body: Any, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    instructions = zip(code.co_code[::2], code.co_positions(), strict=False)
    return all(
        start <= (line, column) and (end_line, end_column) <= end
        for op, (line, end_line, column, end_column) in instructions
        if op != _RETURN and end_column
    )


def find_source(code: CodeType, module_globals: dict[str, Any]) -> Source | None:
    """The definition of a function, or None if its file is missing or does not match."""
    tree = _parsed("".join(linecache.getlines(code.co_filename, module_globals)))
    matches = []
    for node, class_name in _definitions_at(tree, code.co_firstlineno) if tree else ():
        names = tuple(mangled(name, class_name) for name in parameters(node))
        is_named_alike = getattr(node, "name", "<lambda>") == code.co_name
        if is_named_alike and code.co_varnames[: len(names)] == names:
            matches.append(Source(node, class_name))
    if len(matches) > 1:  # Lambdas on one line. An inner one comes after those around it.
        has_columns = any(position[3] for position in code.co_positions())
        matches = [m for m in matches if has_columns and _holds_instructions(m.node.body, code)]
    return matches[-1] if matches else None
