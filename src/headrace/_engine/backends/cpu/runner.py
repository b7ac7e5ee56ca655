"""Turns a function into a callable on arrays."""

from __future__ import annotations

from headrace._engine.backends.cpu.interpreter import Interpreter
from headrace._engine.core.function import Function
from headrace._engine.core.hooks import Runner


def compile_function(function: Function) -> Runner:
    """The CPU back end's callable for a function."""
    return Interpreter(function)
