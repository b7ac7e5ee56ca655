"""Every public function and class of the main namespaces is used by some test."""

import ast
import contextlib
import functools
import types
from pathlib import Path

import pytest

import headrace as tf
from headrace._lazy import public_names
from tests.op_table.case import Program, families

SPACES = "math nn linalg random image signal strings io sparse ragged lookup nest debugging bitwise"
SHORT_NAMES = {"tf": [], "gfile": ["io", "gfile"]}


class Watched:
    """A module that notes what is taken from it, and from its children."""

    def __init__(self, module, used):
        self._module, self._used = module, used

    def __getattr__(self, name):
        value = getattr(self._module, name)
        self._used[id(value)] = value
        return Watched(value, self._used) if isinstance(value, types.ModuleType) else value


def dotted_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            if first in SHORT_NAMES:
                yield SHORT_NAMES[first] + rest


@pytest.fixture(scope="module")
def used():
    """By identity, so that one call counts for all the names of a function."""
    found = {}
    watched = Watched(tf, found)
    for path in Path(__file__).parent.rglob("test_*.py"):
        for parts in dotted_names(path):
            with contextlib.suppress(AttributeError):
                functools.reduce(getattr, parts, watched)
    # Programs are run, because many pick their functions from lists of names.
    for module in families().values():
        for case in module.CASES:
            if isinstance(case, Program):
                with contextlib.suppress(Exception):  # The op table judges the outcome.
                    case.function(watched)
    return found


def public(module, prefix):
    for name in public_names(module):
        value = getattr(module, name)
        if isinstance(value, types.ModuleType):
            if module is not tf and name != "experimental":
                yield from public(value, f"{prefix}.{name}")
        elif callable(value) and name != "alias_tensorflow":  # That needs a process of its own.
            yield f"{prefix}.{name}", value


@pytest.mark.parametrize("space", ["tf", *SPACES.split()])
def test_every_name_is_used(space, used):
    module = tf if space == "tf" else getattr(tf, space)
    assert [name for name, value in public(module, space) if id(value) not in used] == []
