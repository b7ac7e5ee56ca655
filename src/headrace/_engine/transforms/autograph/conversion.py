"""Compiles converted functions, once for each piece of code."""

from __future__ import annotations
import __future__

import ast
import functools
import re
import sys
import types
import warnings
import weakref
from types import CodeType
from typing import Any

from headrace._engine.transforms.autograph import branching, looping, syntax
from headrace._engine.transforms.autograph.overloads import OVERLOADS
from headrace._engine.transforms.autograph.places import UNDEFINED
from headrace._engine.transforms.autograph.source import Source, find_source, parse
from headrace._engine.transforms.autograph.statements import convert_function
from headrace._engine.transforms.autograph.syntax import PREFIX, RUNTIME

# Packages whose control flow never depends on a symbolic tensor.
_LEFT_ALONE = sys.stdlib_module_names | {
    "headrace", "tensorflow", "keras", "tf_keras", "numpy", "scipy", "pandas", "PIL", "absl",
    "google", "wrapt", "tree", "optree", "ml_dtypes", "opt_einsum", "matplotlib", "jax", "six",
}  # fmt: skip
_LEFT_ALONE -= {"test", "code", "this"}  # More likely the user's own files.
_ADDED_SCOPE = re.compile(rf"{PREFIX}block\d+\.<locals>\.")
_ENTRY = f"{PREFIX}function"

# By id, since equal code may come from different files. None means: run it as it is.
_cache: dict[int, tuple[Any, CodeType | None]] = {}
log_streams: tuple[str, ...] = ()  # Names in `sys`, which a program may redirect.


def _remember(code: CodeType, result: CodeType | None) -> None:
    key, cache = id(code), _cache
    cache[key] = weakref.ref(code, lambda _: cache.pop(key, None)), result


def _is_left_alone(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LEFT_ALONE


def callee(target: Any) -> Any:
    """What converted code calls in place of `target`."""
    kind = type(target)
    if kind is types.FunctionType:
        return _function(target)
    if kind is types.MethodType:
        function = callee(target.__func__)
        return (
            target if function is target.__func__ else types.MethodType(function, target.__self__)
        )
    if kind is types.BuiltinFunctionType or issubclass(kind, type):
        return OVERLOADS.get(id(target), target)
    if kind is functools.partial:
        return functools.partial(callee(target.func), *target.args, **target.keywords)
    method = next((vars(cls)["__call__"] for cls in kind.__mro__ if "__call__" in vars(cls)), None)
    if type(method) is types.FunctionType and (function := _function(method)) is not method:
        return types.MethodType(function, target)
    return target


def _function(function: types.FunctionType) -> Any:
    # A library's wrapper takes the module of the user's function, and is converted to reach it.
    modules = function.__module__, function.__globals__.get("__name__")
    if all(map(_is_left_alone, modules)) or hasattr(function, "_do_not_convert"):
        return function
    original = function.__code__
    if id(original) not in _cache:
        _remember(original, _compiled(original, function.__globals__))
    code = _cache[id(original)][1]
    if code is None:
        return function
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    result = types.FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def converted_tree(source: Source) -> ast.FunctionDef | None:
    """A converted definition, without the parts that Python has already evaluated."""
    node = convert_function(*source)
    if node is source.node:
        return None
    body = node.body if isinstance(node.body, list) else [ast.Return(node.body)]
    args = syntax.replaced(node.args, defaults=[], kw_defaults=[None] * len(node.args.kwonlyargs))
    function = syntax.function(getattr(node, "name", "lambda_"), args, body)
    return ast.copy_location(function, node)


def to_text(tree: ast.AST) -> str:
    """Converted code, for people to read."""
    return ast.unparse(ast.fix_missing_locations(tree)).replace(repr(RUNTIME), PREFIX) + "\n"


def _compiled(original: CodeType, module_globals: dict[str, Any]) -> CodeType | None:
    source = find_source(original, module_globals)
    tree = None if source is None else converted_tree(source)
    for stream in log_streams:
        text = "it has no source, or is a generator.\n" if tree is None else f"\n{to_text(tree)}"
        print(f"AutoGraph: {original.co_qualname}: {text}", end="", file=getattr(sys, stream))
    if source is None or tree is None:
        return None
    # The scopes around it make the same names free and private as they are in the original.
    tree.name = _ENTRY
    outer: ast.stmt = syntax.function(
        f"{PREFIX}scope", syntax.arguments(original.co_freevars), [tree]
    )
    if source.class_name:
        outer = syntax.replaced(parse(f"class {source.class_name}: pass").body[0], body=[outer])
    module = ast.fix_missing_locations(ast.Module([outer], []))
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    while code.co_name != _ENTRY:
        *_, code = (each for each in code.co_consts if isinstance(each, CodeType))
    if not set(code.co_freevars) <= set(original.co_freevars):
        return None  # The file has changed since it was imported.
    return _finished(code, original.co_name, code.co_qualname, original.co_qualname)


def _finished(code: CodeType, name: str, old_prefix: str, new_prefix: str) -> CodeType:
    """Link code to the runtime, and give blocks the name of the function that they are part of."""
    name = name if code.co_name.startswith(PREFIX) else code.co_name

    def fixed(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _finished(value, name, old_prefix, new_prefix)
        if isinstance(value, str) and value.startswith(old_prefix):
            return new_prefix + _ADDED_SCOPE.sub("", value.removeprefix(old_prefix))
        return _runtime if isinstance(value, str) and value == RUNTIME else value

    constants = tuple(map(fixed, code.co_consts))
    result = code.replace(co_name=name, co_qualname=fixed(code.co_qualname), co_consts=constants)
    if any(each is _runtime for each in constants):
        _remember(result, None)  # It is converted already.
    return result


class _runtime:
    """All that converted code refers to."""

    UNDEFINED = UNDEFINED
    LoopOptions = looping.LoopOptions
    callee = callee
    and_, or_, not_ = branching.and_, branching.or_, branching.not_
    asserted, compare = branching.asserted, branching.compare
    if_expression, if_statement = branching.if_expression, branching.if_statement
    for_statement, while_statement = looping.for_statement, looping.while_statement

    @staticmethod
    def result(value: Any) -> Any:
        return None if value is UNDEFINED else value
