"""How an op gets its two seeds, and where the stream that they start has got to."""

from __future__ import annotations

import collections
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from headrace._engine.core.function import Function
from headrace._engine.core.graph import Graph
from headrace._engine.core.locks import new_lock
from headrace._engine.core.origin import Origin
from headrace._engine.core.resources import current_store, eager_store
from headrace._engine.core.state import outermost_graph, override, state
from headrace._engine.ops._philox import MASK_64, Stream

_MAX_SEED = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321
_MAX_EAGER_STREAMS = 4096  # Under a global seed each eager op starts a stream, and uses it once.
_SPARE_SEEDS = 2**30  # Op seeds from here on are never the count of a function's random ops.
SEED_ATTRS: dict[str, Any] = {"seed": 0, "seed2": 0}


class _Eager:
    seed: int | None = None
    op_seeds: Any = None


_counts: weakref.WeakKeyDictionary[Graph, int] = weakref.WeakKeyDictionary()
_taken: weakref.WeakKeyDictionary[Graph, set[int]] = weakref.WeakKeyDictionary()


def set_global_seed(seed: int | None) -> None:
    """Seed the graph being built, or eager mode, whose streams then all start again."""
    if state.graph is not None:
        state.graph.seed = seed
        return
    import random

    _Eager.seed = seed
    _Eager.op_seeds = random.Random(None if seed is None else int(seed))
    eager_store.get(Positions, Positions).clear()


def global_seed() -> int | None:
    """The seed of the graph being built, or of eager mode and the functions traced from it."""
    graph = state.graph
    if graph is not None and (graph.seed is not None or outermost_graph() is not None):
        return graph.seed
    return _Eager.seed


def _next_function_seed(graph: Graph) -> int:
    """The number of the op in its graph, unless that repeats one in the same traced function."""
    seed = _counts.get(graph, 0)
    _counts[graph] = seed + 1
    while getattr(graph, "is_control_flow_graph", False) and graph.outer_graph is not None:
        graph = graph.outer_graph
    taken = _taken.setdefault(graph, set())
    seed = _SPARE_SEEDS + len(taken) if seed in taken else seed
    taken.add(seed)
    return seed


def _next_op_seed() -> int:
    graph = state.graph
    if graph is None:
        return _Eager.op_seeds.randint(0, _MAX_SEED)
    return _next_function_seed(graph) if graph.building_function else len(graph.nodes)


def get_seed(op_seed: Any) -> tuple[Any, Any]:
    """The two seeds for a new random op. They are None if neither it nor its context has one."""
    first = global_seed()
    if first is None:
        if op_seed is None:
            return None, None
        first = _DEFAULT_GLOBAL_SEED
    seeds = first % _MAX_SEED, (_next_op_seed() if op_seed is None else op_seed) % _MAX_SEED
    # Two zeros would ask the op to seed itself.
    return (0, _MAX_SEED) if all(isinstance(s, int) and s == 0 for s in seeds) else seeds


def seed_attrs(op_seed: Any) -> dict[str, Any]:
    """`get_seed` as the attributes of a random op."""
    first, second = get_seed(op_seed)
    return {} if first is None else {"seed": first, "seed2": second}


def stream_of_seeds(seed: int, seed2: int) -> Stream:
    """The start of the stream for an op's seed attributes. Two zeros give an unpredictable one."""
    if not seed and not seed2:
        bits = int.from_bytes(os.urandom(16))
        seed, seed2 = bits, bits >> 64
    return Stream(seed & MASK_64, (seed2 & MASK_64) << 64)


class Positions:
    """How many blocks each seeded op has used: a node by its origin, an eager op by its key."""

    def __init__(self) -> None:
        self._of_node: weakref.WeakKeyDictionary[Origin, int] = weakref.WeakKeyDictionary()
        self._of_key: collections.OrderedDict[Hashable, int] = collections.OrderedDict()

    def clear(self) -> None:
        self._of_node.clear()
        self._of_key.clear()

    def advance(self, key: Hashable, blocks: int) -> int:
        table: Any = self._of_node if isinstance(key, Origin) else self._of_key
        with _lock:
            position = table.pop(key, 0)
            table[key] = position + blocks
            if len(self._of_key) > _MAX_EAGER_STREAMS:
                self._of_key.popitem(last=False)
        return position


_lock = new_lock()


class _Turn(threading.local):
    wait: Callable[[], None] | None = None  # Returns when this thread may draw seeded numbers.
    positions: Positions | None = None  # In place of the store's, while a dataset calls a function.


turn = _Turn()


def draws_seeded(function: Function) -> bool:
    """Whether a function's results depend on the order of its calls, by a seeded random op."""
    return any(
        any(map(node.attrs.get, SEED_ATTRS)) or any(map(draws_seeded, node.functions()))
        for node in function.nodes
    )


class _Replay(threading.local):
    streams: dict[Origin, Stream] | None = None


_replay = _Replay()


def replaying(streams: dict[Origin, Stream]) -> Any:
    """The scope in which nodes draw again from stretches that have been reserved for them."""
    return override(_replay, streams=dict(streams))


def reserve(op_type: str, origin: Origin | None, attrs: dict[str, Any], blocks: int) -> Stream:
    """Take the next blocks of a stateful op's stream. Eager ops with equal attributes share one."""
    if _replay.streams and origin is not None and origin in _replay.streams:
        stream = _replay.streams[origin]
        _replay.streams[origin] = stream.skipped(blocks)
        return stream
    stream = stream_of_seeds(attrs["seed"], attrs["seed2"])
    if not attrs["seed"] and not attrs["seed2"]:
        return stream
    if turn.wait is not None:
        turn.wait()
    key = origin or (op_type, frozenset(attrs.items()))
    positions = (origin and turn.positions) or current_store().get(Positions, Positions)
    return stream.skipped(positions.advance(key, blocks))
