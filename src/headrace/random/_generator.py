"""Generators, whose state is a variable that can be saved, copied and reset."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor, find_dtype
from headrace._engine.core.lookup import raw
from headrace._engine.core.resource_variable import Variable
from headrace._engine.core.scopes import init_scope, op_scope
from headrace._engine.core.state import state as context
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._philox import MASK_64
from headrace._engine.tracking.autotrackable import AutoTrackable
from headrace.random._common import scaled, shape_tensor
from headrace.random._stateless import Algorithm, algorithm_number, draw_uniform, drawing

__all__ = ["Generator", "create_rng_state", "get_global_generator", "set_global_generator"]

_STATE_SIZE = 3  # Two words of counter, the low one first, and the key.


def _checked_algorithm(alg: Any) -> int:
    number = Algorithm.PHILOX.value if alg is None else int(algorithm_number(alg))
    if number not in (Algorithm.PHILOX.value, Algorithm.AUTO_SELECT.value):
        raise ValueError(f"The algorithm {alg!r} is not available. Use 'philox'.")
    return number


def _words(value: Any, count: int) -> Any:
    """int64 words from one integer, lowest first, or from a list of them. Tensors pass."""
    if find_dtype(value) is not None:
        return raw.Cast(value, DstT=dtypes.int64)
    if np.ndim(value) == 0:
        value = [int(value) >> 64 * i for i in range(count)]
    return np.array([int(word) & MASK_64 for word in value], np.uint64).view(np.int64)


def create_rng_state(seed: Any, alg: Any) -> Any:
    """A generator's state from an integer of any size, or from a vector of integers."""
    _checked_algorithm(alg)
    words = _words([seed] if isinstance(seed, np.integer) else seed, _STATE_SIZE)
    # Zeros go in front, so that a short seed decides the key.
    if isinstance(words, np.ndarray):
        return np.pad(words[:_STATE_SIZE], (max(_STATE_SIZE - len(words), 0), 0))
    words = raw.Reshape(words, [-1])[:_STATE_SIZE]
    return raw.ConcatV2([np.zeros(_STATE_SIZE, np.int64), words], 0)[-_STATE_SIZE:]


def _state_of(key: Any, counter: Any) -> Tensor:
    counter = convert_to_tensor(_words(counter, 2))
    counter.shape.assert_is_compatible_with([2])
    return raw.ConcatV2([counter, raw.Reshape(_words(key, 1), [1])], 0)


class Generator(AutoTrackable):
    """A stream of random numbers. Make one with `from_seed` or another `from_` method."""

    def __init__(
        self, copy_from: Generator | None = None, state: Any = None, alg: Any = None
    ) -> None:
        if copy_from is not None and state is None and alg is None:
            state, alg = convert_to_tensor(copy_from.state), copy_from.algorithm
        elif copy_from is not None or state is None or alg is None:
            raise ValueError("Pass either `copy_from`, or `state` and `alg`.")
        self._alg = _checked_algorithm(alg)
        if not isinstance(state, Variable):
            state = Variable(_words(state, _STATE_SIZE), trainable=False, name="StateVar")
        state.shape.assert_is_compatible_with([_STATE_SIZE])
        self._state_var = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        """A generator with this state. If it is a variable, the generator shares it."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Generator:
        """A generator from an integer of any size, or from a vector of integers."""
        return cls(state=create_rng_state(seed, alg), alg=_checked_algorithm(alg))

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """A generator that the operating system seeds."""
        with init_scope():
            state = raw.NonDeterministicInts([_STATE_SIZE])
        return cls(state=state, alg=_checked_algorithm(alg))

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Generator:
        """A generator at position `counter`, a pair of integers, of the stream of `key`."""
        return cls(state=_state_of(key, counter), alg=alg)

    @property
    def state(self) -> Any:
        """The variable that holds the counter and the key."""
        return self._state_var

    @property
    def algorithm(self) -> int:
        """The number of the algorithm."""
        return self._alg

    @property
    def key(self) -> Tensor:
        """The part of the state that drawing leaves unchanged."""
        return self._state_var[-1]

    def reset(self, state: Any) -> None:
        """Replace the state."""
        self._state_var.assign(_words(state, _STATE_SIZE))

    def reset_from_seed(self, seed: Any) -> None:
        """Take the state that `from_seed` gives."""
        self.reset(create_rng_state(seed, self._alg))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        """Take the state that `from_key_counter` gives."""
        self.reset(_state_of(key, counter))

    def skip(self, delta: Any) -> Tensor:
        """Advance as if `delta` numbers had been drawn, and return the state before."""
        steps = raw.Cast(delta, DstT=dtypes.uint64)

        def skipped(copy: Variable) -> Tensor:
            return raw.RngReadAndSkip(copy.handle, self._alg, steps)

        strategy = self._state_var._distribute_strategy
        if strategy is None or self._replica_id() is not None:
            return skipped(self._state_var)
        return strategy.extended.update(self._state_var, skipped, group=False)[0]  # Every copy.

    def _source(self, sizes: Tensor) -> tuple[Any, ...]:
        """The key, the counter and the algorithm for a draw of this shape, which is skipped."""
        state = raw.Cast(self.skip(raw.Prod(sizes, 0)), DstT=dtypes.uint64)
        key, replica = state[2:], self._replica_id()
        if replica is not None:  # The copies of the state are equal, but the draws must differ.
            counter = raw.Pack([raw.Cast(replica, DstT=dtypes.uint64), np.uint64(0)])
            draw = raw.StatelessRandomUniformFullIntV2
            key = draw([1], key, counter, self._alg, dtype=dtypes.uint64)
        return key, state[:2], self._alg

    def _replica_id(self) -> Tensor | None:
        """The number of the current replica, if it draws from a copy of the state of its own."""
        if not context.trace_context:
            return None
        from headrace.distribute._context import current, current_program

        has_copy = self._state_var._distribute_strategy is not None or current_program()
        return current.replica.replica_id_in_sync_group if current.replica and has_copy else None

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Normally distributed numbers."""
        with op_scope(name, "stateful_normal") as scope:
            sizes = shape_tensor(shape)
            draw = drawing(raw.StatelessRandomNormalV2, sizes, self._source(sizes), dtype)
            return scaled(draw, stddev, mean, scope)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Normally distributed numbers within two `stddev` of the mean."""
        with op_scope(name, "truncated_normal") as scope:
            sizes = shape_tensor(shape)
            draw = drawing(raw.StatelessTruncatedNormalV2, sizes, self._source(sizes), dtype)
            return scaled(draw, stddev, mean, scope)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Numbers spread evenly over [minval, maxval). Integers with both None use their range."""
        with op_scope(name, "stateful_uniform") as scope:
            sizes = shape_tensor(shape)
            return draw_uniform(sizes, lambda: self._source(sizes), minval, maxval, dtype, scope)

    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        """Integers from the whole range of their type."""
        return self.uniform(shape, None, None, dtype, name or "stateful_uniform_full_int")

    def binomial(
        self,
        shape: Any,
        counts: Any,
        probs: Any,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        """The successes among `counts` trials of chance `probs`, with whose shape `shape` ends."""
        with op_scope(name, "binomial") as scope:
            inputs = shape_tensor(shape), convert_to_tensor(counts), convert_to_tensor(probs)
            if self._replica_id() is not None:
                seed = self.uniform_full_int([2], dtypes.int64)
                draw = raw.StatelessRandomBinomial
                return draw(inputs[0], seed, *inputs[1:], dtype=dtype, name=scope)
            handle = self._state_var.handle
            return raw.StatefulRandomBinomial(handle, self._alg, *inputs, dtype=dtype, name=scope)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for stateless ops, one per column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return raw.Pack([keys, raw.ZerosLike(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of each other and of this one."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return [Generator.from_key_counter(keys[i], [0, 0], self._alg) for i in range(count)]


_global_generator: Generator | None = None


def get_global_generator() -> Generator:
    """The process's generator. Unless one was set, the operating system seeds it."""
    global _global_generator
    if _global_generator is None:
        with init_scope():
            _global_generator = Generator.from_non_deterministic_state()
    return _global_generator


def set_global_generator(generator: Generator) -> None:
    """Replace the process's generator. Functions that are already traced keep the old one."""
    global _global_generator
    _global_generator = generator
