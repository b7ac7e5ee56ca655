"""The objects that a loaded SavedModel is made of."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.file_access import note_passed, passing_models_own
from headrace._engine.core.scopes import init_scope
from headrace._engine.core.state import state
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.core.trackable import Trackable
from headrace._engine.formats.saved_model.copies import container_of
from headrace._engine.formats.saved_model.structures import read_structure
from headrace._engine.tracking.autotrackable import AutoTrackable, NoDependency
from headrace._engine.tracking.resources import TrackableResource
from headrace._engine.transforms import trace_key
from headrace._engine.transforms.concrete_function import (
    Arguments,
    ConcreteFunction,
    argument_names,
    fit,
    tensors_of,
)
from headrace._engine.transforms.polymorphic_function import PolymorphicFunction

TENSORS = ".TENSORS"  # Names the traces of `_serialize_to_tensors` and `_restore_from_tensors`.
_MAX_REMEMBERED_CALLS = 1024
_Parameter = inspect.Parameter


class RestoredObject(AutoTrackable):
    """Stands for an object of any class. It has the attributes that were saved."""

    def __repr__(self) -> str:
        names = [name for name in vars(self) if not name.startswith("_")]
        return f"<loaded object with {', '.join(names) or 'no attributes'}>"


class RestoredCallable(RestoredObject):
    """Stands for an object whose `__call__` was a tf.function."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class RestoredOptimizer(RestoredObject):
    """Stands for an object that keeps a *slot* variable for each of some other variables."""

    def __init__(self) -> None:
        self._slots: Any = NoDependency({})

    def get_slot_names(self) -> list[str]:
        """The kinds of slot, such as "momentum"."""
        return sorted({name for _, name in self._slots})

    def get_slot(self, var: Any, slot_name: str) -> Any:
        """The slot variable for a variable, or None."""
        return self._slots.get((id(var), slot_name), (None, None))[1]


class RestoredResource(TrackableResource):
    """A resource whose three methods are functions from the file."""


class StatefulObject(RestoredObject):
    """Stands for an object whose state is saved and restored by functions from the file."""

    # Pairs of such functions. Those under TENSORS exchange a dict; the others are an older kind.
    _saveables: Any

    @passing_models_own()
    def _keys(self, name: str) -> list[str]:
        """The names of the tensors that one pair exchanges."""
        save = self._saveables[name][0]
        if name == TENSORS:
            return sorted(save.structured_outputs)
        with init_scope():
            return [part["name"].numpy().decode() for part in save(convert_to_tensor(name))]

    @passing_models_own()
    def _serialize_to_tensors(self) -> dict[str, Any]:
        tensors = {}
        for name, (save, _) in self._saveables.items():
            if name == TENSORS:
                tensors.update(save())
            else:
                parts = [part["tensor"] for part in save(convert_to_tensor(name))]
                tensors.update(zip(self._keys(name), parts, strict=True))
        return tensors

    @passing_models_own()
    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        for name, (_, restore) in self._saveables.items():
            own = {key: restored_tensors[key] for key in self._keys(name)}
            restore(*([own] if name == TENSORS else own.values()))


class StatefulResource(StatefulObject, RestoredResource):
    """A resource with state of its own, such as a mutable table."""


class SignatureMap(Mapping[str, Any], Trackable):
    """The signatures of a model by name. Each is read from the file when it is first used."""

    def __init__(self, loaders: Mapping[str, Callable[[], Any]]) -> None:
        self._loaders = {name: functools.cache(load) for name, load in loaders.items()}

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaders:
            raise KeyError(f"The model has no signature {name!r}, only {list(self._loaders)}.")
        return self._loaders[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)

    __hash__ = object.__hash__

    def _trackable_children(self, save_type: Any = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        is_replaced = kwargs.get("cache", {}).get(SignatureMap) is self  # The saver has new ones.
        return dict(self) if save_type == "savedmodel" and not is_replaced else {}

    def __repr__(self) -> str:
        return f"_SignatureMap({dict(self)})"


def note_paths(tensors: Sequence[Tensor]) -> None:
    """A model may open the paths that are passed to it."""
    for tensor in tensors:
        if tensor.dtype is dtypes.string and (value := static_value(tensor)) is not None:
            note_passed([value])


class RestoredConcrete(ConcreteFunction):
    """One trace from a file."""

    def _captures(self) -> list[Tensor]:
        """In a replica, a distributed variable stands for that replica's copy."""
        if not state.trace_context:
            return self.captured_inputs
        variables = zip(self.captured_inputs, map(container_of, self.captured_inputs), strict=True)
        return [tensor if variable is None else variable.handle for tensor, variable in variables]

    def call_flat(self, tensors: Sequence[Tensor]) -> Any:
        """Call with the argument tensors in flat order, which the caller has checked."""
        note_paths(tensors)
        return super().call_flat(tensors)


def python_signature(function_spec: Any) -> inspect.Signature | None:
    """The parameters of a saved Python function, without `self`."""
    try:
        spec = read_structure(function_spec.fullargspec)
    except NotImplementedError:
        return None
    try:
        return None if spec is None else _signature_of(spec, function_spec.is_method)
    except (AttributeError, TypeError, IndexError) as error:
        raise errors.DataLossError.of(
            f"The SavedModel is damaged: {spec!r} does not describe a function's parameters."
        ) from error


def _signature_of(spec: Any, is_method: bool) -> inspect.Signature | None:
    defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1], strict=False))
    defaults |= getattr(spec, "kwonlydefaults", None) or {}
    kinds = {
        _Parameter.POSITIONAL_OR_KEYWORD: spec.args[is_method:],
        _Parameter.VAR_POSITIONAL: [spec.varargs],
        _Parameter.KEYWORD_ONLY: getattr(spec, "kwonlyargs", None) or (),
        _Parameter.VAR_KEYWORD: [spec[2]],
    }
    try:
        return inspect.Signature(
            [
                _Parameter(name, kind, default=defaults.get(name, _Parameter.empty))
                for kind, names in kinds.items()
                for name in filter(None, names)
            ]
        )
    except ValueError:  # A signature's inputs can have names that Python's parameters cannot.
        return None


def _generality(specs: Arguments) -> tuple[int, int]:
    """Traces for constants, and then for known sizes, are tried before more general ones."""
    leaves = [leaf for leaf in nest.flatten(specs, True) if isinstance(leaf, TensorSpec)]
    unknown = [99 if s.shape.sizes is None else s.shape.sizes.count(None) for s in leaves]
    return len(leaves), sum(unknown)


class RestoredFunction(PolymorphicFunction):
    """A tf.function from a file. It cannot trace again, so each call must fit a saved trace."""

    def __init__(
        self,
        name: str,
        proto: Any,
        specs_of: Callable[[str], Arguments],
        load: Callable[[str], ConcreteFunction],
    ) -> None:
        super().__init__(lambda *args, **kwargs: self(*args, **kwargs), autograph=False)
        self._name = self.__name__ = name
        self._proto, self._specs_of, self._load = proto, specs_of, load
        self._fitting: dict[Any, ConcreteFunction] = {}

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        anything = inspect.signature(lambda *args, **kwargs: None)
        return python_signature(self._proto.function_spec) or anything

    @functools.cached_property
    def _candidates(self) -> list[tuple[str, Arguments]]:
        named = [(name, self._specs_of(name)) for name in self._proto.concrete_functions]
        return sorted(named, key=lambda pair: _generality(pair[1]))

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        """The saved traces."""
        return [self._load(name) for name in self._proto.concrete_functions]

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        traces = []
        for name in self._proto.concrete_functions:
            try:
                traces.append(self._load(name))
            except NotImplementedError as error:  # One such helper must not prevent saving.
                warnings.warn(f"A trace of {self._name} is left out. {error}", stacklevel=2)
        return traces

    def _by_name(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = argument_names(self._signature, len(args))
        return dict(zip(names, args, strict=True)) | dict(sorted(kwargs.items()))

    def _match(self, args: Any, kwargs: Any) -> tuple[ConcreteFunction, list[Any]]:
        try:
            self._signature.bind_partial(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}{self._signature}: {error}") from None
        parameters = self._signature.parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        given = defaults | self._by_name(args, kwargs)
        for name, specs in self._candidates:
            expected = self._by_name(*specs)
            expected |= {key: value for key, value in defaults.items() if key not in expected}
            if expected.keys() == given.keys():
                try:
                    fitted = [fit(spec, given[key], key) for key, spec in expected.items()]
                except (TypeError, ValueError):
                    continue
                return self._load(name), fitted
        shown = {key: trace_key.specs_of(value) for key, value in given.items()}
        options = "".join(f"\n  {self._by_name(*specs)}" for _, specs in self._candidates)
        raise ValueError(
            f"Could not find matching concrete function to call loaded from the SavedModel. "
            f"{self._name} got\n  {shown}\nbut was saved for{options or ' no arguments at all.'}"
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key, tensors = (None, []) if kwargs else trace_key.plain_call(args)
        if key in self._fitting:
            return self._fitting[key].call_flat(tensors)
        concrete, fitted = self._match(args, kwargs)
        flat = tensors_of(fitted)
        if key is not None and len(flat) == len(tensors):
            if len(self._fitting) >= _MAX_REMEMBERED_CALLS:
                self._fitting.clear()
            self._fitting[key] = concrete
        return concrete.call_flat(flat)

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The saved trace that these arguments, which may be TensorSpecs, fit."""
        if not args and not kwargs and len(self._candidates) == 1:
            return self.concrete_functions[0]
        concrete, fitted = self._match(args, kwargs)
        own = [
            x for x in nest.flatten(concrete.structured_input_signature) if isinstance(x, TypeSpec)
        ]
        if [x for x in nest.flatten(trace_key.specs_of(fitted)) if isinstance(x, TypeSpec)] == own:
            return concrete
        return super().get_concrete_function(*args, **kwargs)  # One for the narrower shapes.
