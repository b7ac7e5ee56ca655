"""Decorators that run tests in graph mode, eager mode or both."""

from __future__ import annotations

import functools
import unittest
from collections.abc import Callable
from typing import Any

from headrace._engine.core.graph import Graph
from headrace._engine.core.state import eager_mode, settings

Test = Callable[..., Any]


def _wrap(target: Any, run: Callable[[Any, Callable[[], Any]], None]) -> Any:
    """Make a test method, or each one of a class, run through `run(self, test)`."""
    if isinstance(target, type) and issubclass(target, unittest.TestCase):
        for name in unittest.defaultTestLoader.getTestCaseNames(target):
            if name != "test_session":
                setattr(target, name, _wrap(getattr(target, name), run))
        return target

    @functools.wraps(target)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        run(self, lambda: target(self, *args, **kwargs))

    return wrapper


def _decorator(run: Callable[[Any, Callable[[], Any]], None], doc: str) -> Test:
    def decorate(func: Any = None, reason: str | None = None) -> Any:
        return _wrap(func, run) if callable(func) else decorate

    decorate.__doc__ = doc
    return decorate


def _in_graph(case: Any, test: Callable[[], Any]) -> None:
    with Graph().as_default():
        case.tearDown()
        case.setUp()
        test()


def _in_both(case: Any, test: Callable[[], Any]) -> None:
    skipped = None
    try:
        _in_graph(case, test)
    except unittest.SkipTest as skip:
        skipped = skip
    with eager_mode():
        case.tearDown()
        case.setUp()
        try:
            test()
        except unittest.SkipTest:
            if skipped is not None:  # A test that ran in one mode has run.
                raise


def _only_v1(case: Any, test: Callable[[], Any]) -> None:
    if settings.tf2:
        case.skipTest("This test is only for TensorFlow 1's behaviour.")
    test()


def _only_v2(case: Any, test: Callable[[], Any]) -> None:
    if not settings.tf2:
        case.skipTest("This test is only for TensorFlow 2's behaviour.")
    test()


run_in_graph_and_eager_modes = _decorator(_in_both, "Run a test in a new graph, then eagerly.")
run_all_in_graph_and_eager_modes = run_in_graph_and_eager_modes
run_deprecated_v1 = deprecated_graph_mode_only = _decorator(_in_graph, "Run a test in a new graph.")
run_v1_only = _decorator(_only_v1, "Skip a test under TensorFlow 2's behaviour.")
run_v2_only = _decorator(_only_v2, "Skip a test under TensorFlow 1's behaviour.")


def with_control_flow_v2(target: Any) -> Any:
    """Run tests with function-based control flow, which is the only kind that headrace builds."""
    return target


enable_control_flow_v2 = with_control_flow_v2


def disable_cudnn_autotune(func: Any) -> Any:
    """Run a test without tuning convolutions, which headrace never does."""
    return func
