"""Where a reader is in a dataset, as a few numbers from which it can get there again.

A pass is determined by the seeds that its random stages draw. So each reader works on its own copy
of the stages, which note those seeds and where epochs start. With the count of items that it has
had, that is its position: `Source.after` finds the rest of the pass.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.function import all_nodes
from headrace._engine.core.static import static_int
from headrace.data._ops.source import Call, Source

_FORMAT = 1
_HOLDERS = Source, Call, tuple, list, np.ndarray


def _may_hold_sources(value: Any) -> bool:
    """Whether a value is or holds a Source. The items of a sequence are alike."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.size > 0 and isinstance(value.flat[0], Source)
    if isinstance(value, tuple):
        return any(map(_may_hold_sources, value))
    if isinstance(value, list):
        return bool(value) and (isinstance(value[0], Call) or _may_hold_sources(value[0]))
    return isinstance(value, (Source, Call))


def _changed(value: Any, change: Callable[[Source], Source]) -> Any:
    """A value with other Sources in it."""
    if not _may_hold_sources(value):
        return value
    if isinstance(value, Source):
        return change(value)
    if isinstance(value, Call):
        return value.for_new_reader(_changed(value.captured, change))
    if isinstance(value, np.ndarray):
        return np.fromiter(map(change, value.flat), object, value.size).reshape(value.shape)
    return type(value)(_changed(each, change) for each in value)


def own_copy(source: Source, is_resuming: bool = False) -> Source:
    """The same dataset, made of stages that keep notes for one reader."""
    pending: list[Source] = []

    def shallow(stage: Source) -> Source:
        pending.append(own := object.__new__(type(stage)))
        vars(own).update(vars(stage))
        return own

    result = shallow(source)
    while pending:
        stage = pending.pop()
        for name, value in vars(stage).items():
            if isinstance(value, _HOLDERS) and name not in stage.shared:
                vars(stage)[name] = _changed(value, shallow)
        stage.start_notes(is_resuming)
    return result


def stages(source: Source, into_caches: bool = True) -> Iterator[Source]:
    """A dataset and all that it reads."""
    pending = [source]

    def note(inner: Source) -> Source:
        pending.append(inner)
        return inner

    while pending:
        yield (stage := pending.pop())
        for name, value in list(vars(stage).items()):
            if name not in stage.shared:
                _changed(value, note)
        if into_caches and (filler := stage.filler()) is not None:
            pending.append(filler)


def calls_of(stage: Source) -> list[Call]:
    """The functions that a stage calls."""
    values = [x for v in vars(stage).values() for x in (v if isinstance(v, list) else [v])]
    return [value for value in values if isinstance(value, Call)]


def _refusal(cause: str) -> errors.OpError:
    return errors.FailedPreconditionError.of(f"This iterator cannot be saved: {cause}")


def _shuffles_without_seed(node: Any) -> bool:
    return node.type == "ShuffleDataset" and [*map(static_int, node.inputs[2:])] == [0, 0]


def _check_repeatable(source: Source, is_lenient: bool) -> None:
    def nodes(stages: Any) -> Iterator[Any]:
        return (n for each in stages for call in calls_of(each) for n in all_nodes(call.function))

    found = list(stages(source))
    if any(s.is_generated for s in found) or any(n.type == "_PythonDataset" for n in nodes(found)):
        raise _refusal(
            "it reads a Python generator, which may not give the same elements again. Leave it out "
            "of the checkpoint, or write the elements to files."
        )
    for stage in () if is_lenient else found:
        causes = (
            [node for node in nodes(stages(stage)) if "seed2" in node.attrs]
            if stage.selects
            else []
        )
        if not hasattr(stage, "passes"):
            causes += filter(_shuffles_without_seed, nodes([stage]))
        if causes:
            raise _refusal(
                f"{causes[0].type} is stateful, and its draws may decide which elements come next. "
                "Give a shuffle a seed, use tf.random.stateless_* before a filter, or accept an "
                "approximate position with the option experimental_external_state_policy=IGNORE."
            )


def _outline(source: Source) -> list[str]:
    return [outline for stage in stages(source) if (outline := stage.outline())]


def position(source: Source, count: int, has_failed: bool, is_lenient: bool) -> bytes:
    """The position of the reader of an `own_copy`, after `count` elements and errors."""
    import json

    _check_repeatable(source, is_lenient)
    notes = [stage.notes() for stage in stages(source) if stage.outline()]
    state = {"count": count, "has_failed": has_failed, "stages": _outline(source), "notes": notes}
    return json.dumps(state | {"format": _FORMAT}).encode()


def resume(source: Source, data: bytes) -> tuple[int, bool]:
    """Give a new `own_copy` the notes of a position. Returns its count, and if it had errors."""
    import json

    try:
        state = json.loads(data)
        if state["format"] != _FORMAT:
            raise ValueError
    except (ValueError, TypeError, KeyError):
        raise errors.DataLossError.of(f"{data[:40]!r} is no position of an iterator.") from None
    if state["stages"] != (own := _outline(source)):
        saved, found = (", ".join(reversed(names)) for names in (state["stages"], own))
        raise errors.FailedPreconditionError.of(
            f"The iterator was saved on a dataset of [{saved}], but this one is of [{found}]. "
            "Build the same dataset, or restore into a Checkpoint without the iterator."
        )
    noting = [stage for stage in stages(source) if stage.outline()]
    for stage, notes in zip(noting, state["notes"], strict=True):
        stage.take_notes(notes)
    return state["count"], state["has_failed"]


def reading(stage: Source, source: Source, **changes: Any) -> Source:
    """A stage like this one that reads another dataset."""
    other = copy.copy(stage)
    vars(other).update(changes, source=source)
    return other
