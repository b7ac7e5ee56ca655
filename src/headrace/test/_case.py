"""`tf.test.TestCase`."""

from __future__ import annotations

import contextlib
import random
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from absl.testing import absltest

import headrace
from headrace._engine.backends.session import Session, get_default_session
from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.graph import get_default_graph, reset_default_graph
from headrace._engine.core.state import executing_eagerly, override, state
from headrace.test._assertions import ArrayAssertions

_SEED = 87654321  # TensorFlow's, so that seeded tests draw the same numbers.


def _evaluated(value: Any) -> Any:
    if isinstance(value, CompositeTensor):
        return value._fetched_value([_evaluated(part) for part in nest.flatten(value, True)])
    if hasattr(value, "numpy"):
        return value.numpy()
    return _evaluated(value()) if callable(value) else value


class _EagerSession:
    """What `session()` gives in eager mode, where values need no Session."""

    def run(self, fetches: Any, feed_dict: Any = None) -> Any:
        if feed_dict:
            raise RuntimeError("Feeding needs a graph: tensors have their values in eager mode.")
        return nest.map_structure(_evaluated, fetches)


class TestCase(ArrayAssertions):
    """A test case with assertions about tensors. Each test gets fresh seeds and a fresh graph."""

    _cached_session: Session | None = None
    _temp_dir: str | None = None

    def setUp(self) -> None:
        """Seed all generators and empty the default graph."""
        super().setUp()
        self._close_cached_session()
        random.seed(_SEED)
        np.random.seed(_SEED)
        with override(state, graph=None):
            reset_default_graph()
        headrace.compat.v1.set_random_seed(_SEED)

    def tearDown(self) -> None:
        """Close the cached Session."""
        self._close_cached_session()
        super().tearDown()

    def _close_cached_session(self) -> None:
        if self._cached_session is not None:
            self._cached_session.close()
            self._cached_session = None

    def get_temp_dir(self) -> str:
        """A folder for this test's files, removed after the test."""
        if self._temp_dir is None:
            self._temp_dir = self.enter_context(tempfile.TemporaryDirectory())
        return self._temp_dir

    def evaluate(self, tensors: Any) -> Any:
        """The NumPy values of a nest of tensors, in eager mode or in a graph."""
        if executing_eagerly():
            return _EagerSession().run(tensors)
        with contextlib.ExitStack() as stack:
            session = get_default_session() or stack.enter_context(self.cached_session())
            return session.run(tensors)

    @contextlib.contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Iterator[Any]:
        """A new default Session for the `with` block."""
        if force_gpu and not headrace.test.is_gpu_available():
            raise RuntimeError("force_gpu is set, but there is no GPU.")
        if executing_eagerly() and graph is None:
            yield _EagerSession()
        else:
            with Session(graph=graph, config=config) as session:
                yield session

    @contextlib.contextmanager
    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Iterator[Any]:
        """Like `session`, but one Session, with its variables, serves the whole test."""
        if force_gpu or (executing_eagerly() and graph is None):
            with self.session(graph, config, use_gpu, force_gpu) as session:
                yield session
            return
        graph = graph or get_default_graph()
        if self._cached_session is None or self._cached_session.graph is not graph:
            self._cached_session = Session(graph=graph, config=config)
        with graph.as_default(), self._cached_session.as_default() as session:
            yield session

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Any:
        """The old name of `cached_session`."""
        if self.id().endswith(".test_session"):
            self.skipTest("Not a test.")
        opener = self.cached_session if graph is None else self.session
        return opener(graph, config, use_gpu, force_gpu)


def main(argv: Any = None) -> None:
    """Run the tests of the `__main__` module."""
    absltest.main(argv=argv)
