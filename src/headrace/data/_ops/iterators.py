"""Ops that read a dataset: iterators, reductions and counts."""

from __future__ import annotations

import contextlib
import itertools
import uuid
import weakref
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.function import Function
from headrace._engine.core.locks import new_lock
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.resources import box, current_store
from headrace._engine.core.shape import SCALAR
from headrace._engine.ops.files import permitted_path
from headrace._engine.ops.optionals import OptionalValue
from headrace.data._ops import positions
from headrace.data._ops.source import FUNC, NAMED, TYPED, Call, Items, Source, checked, source_in

_by_name: weakref.WeakValueDictionary[bytes, Cursor] = weakref.WeakValueDictionary()


class Cursor:
    """A position in a dataset, which any thread may advance."""

    def __init__(self, source: Source | None = None) -> None:
        self._lock = new_lock()
        self._items: Items | None = None
        self.name = b""
        if source is not None:
            self.start(source)

    def start(self, source: Source) -> None:
        """Go to the start of a dataset."""
        self._source, self._own = source, positions.own_copy(source)
        self._items, self._count, self._has_failed = self._own.elements(), 0, False

    def _started(self) -> Items:
        if self._items is None:
            raise errors.FailedPreconditionError.of(
                "GetNext() failed because the iterator has not been initialized. Run its "
                "initializer before getting the next element."
            )
        return self._items

    def next(self) -> Any:
        """The next element, or None at the end."""
        with self._lock:
            item = next(self._items or self._started(), None)
            if item is not None:
                self._count += 1
                if type(item) is not tuple:
                    self._has_failed = True
                    raise item
            return item

    def position(self, is_lenient: bool) -> bytes:
        """What `resume` needs to come back here."""
        with self._lock:
            self._started()
            return positions.position(self._own, self._count, self._has_failed, is_lenient)

    def resume(self, position: bytes) -> None:
        """Go to a position in the same dataset. The work of getting there is left to `next`."""
        with self._lock:
            self._started()
            own = positions.own_copy(self._source, is_resuming=True)
            count, has_failed = positions.resume(own, position)
            if has_failed or not count:  # An error shifts the batches after it.
                self._items = itertools.islice(own.elements(), count, None)
            else:
                self._items = own.after(count).elements()
            self._own, self._count, self._has_failed = own, count, has_failed


def _define(op_type: str, signature: str, effect: Effect = Effect.WRITES, **attrs: Any) -> OpDef:
    op = define_op(op_type, signature, effect, **attrs).no_gradient()
    if any(arg.is_list for arg in op.signature.outputs):
        op.shape(lambda *inputs, output_shapes: output_shapes)
    elif op.signature.outputs:
        op.shape(lambda *inputs: SCALAR)
    return op


_define("AnonymousIteratorV3", "-> handle: resource", **TYPED).kernel(lambda: box(Cursor()))
_define("DummySeedGenerator", "-> handle: resource", Effect.READS).kernel(lambda: box(None))


def _key(shared_name: str, origin: Origin | None) -> Any:
    return (Cursor, shared_name) if shared_name or origin is None else origin


@_define(
    "IteratorV2", "-> handle: resource", Effect.READS, shared_name=str, container=str, **TYPED
).kernel
def _iterator_kernel(*, shared_name: str, origin: Origin | None) -> np.ndarray:
    if origin is None and not shared_name:
        return box(Cursor())
    return box(current_store().get(_key(shared_name, origin), Cursor))


@_define(
    "OneShotIterator",
    "-> handle: resource",
    Effect.READS,
    dataset_factory=FUNC,
    container="",
    shared_name="",
    **TYPED,
).kernel
def _one_shot_kernel(*, dataset_factory: Function, shared_name: str, origin: Origin | None) -> Any:
    def create() -> Cursor:
        return Cursor(source_in(dataset_factory.run([])[0]))

    return box(current_store().get(_key(shared_name, origin), create))


@_define("MakeIterator", "dataset: variant, iterator: resource ->").kernel
def _make_iterator_kernel(dataset: np.ndarray, iterator: np.ndarray) -> None:
    iterator.item().start(source_in(dataset))


@_define("_IteratorPosition", "iterator: resource -> position: string", is_lenient=False).kernel
def _position_kernel(iterator: np.ndarray, *, is_lenient: bool) -> np.ndarray:
    return box(iterator.item().position(is_lenient))


@_define("_ResumeIterator", "iterator: resource, position: string ->").kernel
def _resume_kernel(iterator: np.ndarray, position: np.ndarray) -> None:
    iterator.item().resume(position.item())


@_define("IteratorGetNext", "iterator: resource -> components: *output_types", **TYPED).kernel
def _get_next_kernel(iterator: np.ndarray, *, output_types: Any, output_shapes: Any) -> Any:
    element = iterator.item().next()
    if element is None:
        raise errors.OutOfRangeError.of("End of sequence")
    return element


@_define("IteratorGetNextAsOptional", "iterator: resource -> optional: variant", **TYPED).kernel
def _get_optional_kernel(iterator: np.ndarray, *, output_types: Any) -> np.ndarray:
    return box(OptionalValue(iterator.item().next(), output_types))


@_define(
    "IteratorToStringHandle", "resource_handle: resource -> string_handle: string", Effect.READS
).kernel
def _to_string_kernel(iterator: np.ndarray) -> np.ndarray:
    cursor = iterator.item()
    cursor.name = cursor.name or f"iterator-{uuid.uuid4().hex}".encode()
    _by_name[cursor.name] = cursor
    return box(cursor.name)


@_define(
    "IteratorFromStringHandleV2",
    "string_handle: string -> resource_handle: resource",
    Effect.READS,
    output_types=Attr("list(type)", ()),
    output_shapes=Attr("list(shape)", ()),
).kernel
def _from_string_kernel(name: np.ndarray) -> np.ndarray:
    cursor = _by_name.get(name.item())
    if cursor is None:
        raise ValueError(f"{name.item()!r} is not the string_handle() of a living iterator.")
    return box(cursor)


_define(
    "DatasetCardinality",
    "input_dataset: variant -> cardinality: int64",
    Effect.NONE,
    cardinality_options="",
).kernel(lambda dataset: source_in(dataset).cardinality())


@_define("DatasetFingerprint", "input_dataset: variant -> fingerprint: uint64", Effect.NONE).kernel
def _fingerprint_kernel(dataset: np.ndarray) -> Any:
    from headrace.data._ops.fingerprints import fingerprint

    return fingerprint(source_in(dataset))


@_define("DatasetToSingleElement", "dataset: variant -> components: *output_types", **NAMED).kernel
def _single_element_kernel(dataset: np.ndarray) -> Any:
    cursor = Cursor(source_in(dataset))
    element = cursor.next()
    if element is None or cursor.next() is not None:
        raise ValueError(
            "Dataset was empty." if element is None else "Dataset had more than one element."
        )
    return element


@_define(
    "ReduceDataset",
    "input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments "
    "-> components: *output_types",
    f=FUNC,
    use_inter_op_parallelism=True,
    **NAMED,
).kernel
def _reduce_kernel(dataset: np.ndarray, initial: Any, captured: Any, *, f: Function) -> Any:
    current, call = tuple(initial), Call(f, captured)
    for item in positions.own_copy(source_in(dataset)).elements():
        current = checked(call(current + checked(item)))
    return current


@_define(
    "DatasetToTFRecord", "input_dataset: variant, filename: string, compression_type: string ->"
).kernel
def _write_kernel(dataset: Any, filename: Any, compression: Any, *, origin: Origin | None) -> None:
    from headrace._engine.formats.records import RecordWriter

    path = permitted_path(filename.item(), origin, writing=True)
    with contextlib.closing(RecordWriter(path, compression.item().decode())) as writer:
        for item in positions.own_copy(source_in(dataset)).elements():
            writer.write(checked(item)[0].item())
