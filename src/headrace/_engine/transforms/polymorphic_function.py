"""`tf.function`: a Python function with a cache of traces."""

from __future__ import annotations

import functools
import inspect
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from headrace._engine.core import hooks, nest, scopes
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.locks import new_lock
from headrace._engine.core.origin import without_our_frames
from headrace._engine.core.state import outermost_graph, override, settings, state
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.core.trackable import Trackable
from headrace._engine.core.variable import Variable, variable_creator_scope
from headrace._engine.transforms import autograph as _autograph, trace_key as keys
from headrace._engine.transforms.concrete_function import (
    Arguments,
    ConcreteFunction,
    argument_names,
    fit,
    tensors_of,
    trace,
)

_RETRACES_BEFORE_WARNING = 5
_MAX_PLAIN_CALLS = 1024


class _Innermost(threading.local):
    creator: Any = None  # The variable creator of the function that this thread is tracing.


_innermost = _Innermost()


class _Cache:
    """A function's traces for eager mode, or for one graph."""

    def __init__(self) -> None:
        self.traces: dict[Hashable, ConcreteFunction] = {}
        self.watched: dict[Hashable, list[Any]] = {}


class PolymorphicFunction(Trackable):
    """Traces a Python function once for each combination of argument types, and runs the trace."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Any = None,
        autograph: bool = True,
        jit_compile: bool | None = None,
        reduce_retracing: bool = False,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"tf.function needs a callable, got {python_function!r}.")
        if input_signature is not None:
            leaves = nest.flatten(input_signature)
            if not isinstance(input_signature, (list, tuple)) or not all(
                isinstance(leaf, TypeSpec) for leaf in leaves
            ):
                raise TypeError(
                    f"input_signature must be a list of TensorSpecs, got {input_signature}."
                )
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._name = getattr(python_function, "__name__", type(python_function).__name__)
        self._autograph = autograph
        self._jit_compile = jit_compile
        self._reduce_retracing = reduce_retracing
        self._reset()

    def _reset(self) -> None:
        self._cache = _Cache()
        self._graph_caches: weakref.WeakSet[_Cache] = weakref.WeakSet()
        self._plain_calls: dict[Hashable, ConcreteFunction] = {}  # A short cut to the traces.
        self._methods: dict[int, tuple[Any, PolymorphicFunction]] = {}
        self._created_variables: list[Any] = []
        self._trace_count = 0
        self._last_traced: dict[str, Any] | None = {}  # None after the warning about retracing.
        self._lock = new_lock()

    def __getstate__(self) -> dict[str, Any]:
        caches = {"_cache", "_graph_caches", "_plain_calls", "_methods", "_last_traced"}
        caches |= {"_lock", "_signature"}
        return {key: value for key, value in vars(self).items() if key not in caches}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._reset()

    def __getattr__(self, name: str) -> Any:
        """The callable's own attributes show through, as a module's variables do."""
        own = getattr(vars(self).get("python_function"), "__dict__", {})
        if name not in own or name.startswith("_"):
            raise AttributeError(f"A tf.function has no attribute {name!r}.")
        return own[name]

    def _decorate(self, decorator: Callable[[Any], Any]) -> None:
        """Wrap the Python function, which has not been traced yet."""
        if self._trace_count:
            raise ValueError("Functions cannot be decorated after they have been traced.")
        self.python_function = decorator(self.python_function)
        vars(self).pop("_signature", None)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Each instance gets traces, and a first call to make variables in, of its own."""
        if instance is None:
            return self
        key, methods = id(instance), self._methods
        if key not in methods:
            # The cache must not keep the instance alive.
            reference = keys.on_death(instance, lambda: methods.pop(key, None))
            weak = isinstance(reference, weakref.ref) and reference is not instance
            method = _WeakMethod(self.python_function, reference if weak else lambda: instance)
            options = self._autograph, self._jit_compile, self._reduce_retracing
            bound = PolymorphicFunction(method, self.input_signature, *options)
            methods.setdefault(key, (reference, bound))
        return _BoundFunction(methods[key][1], instance)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.python_function)
        except (TypeError, ValueError):
            return inspect.signature(lambda *args, **kwargs: None)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """One form for all ways to pass the same arguments."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
        if self.input_signature is None:
            convert = keys.with_arrays_converted
            return tuple(map(convert, args)), {key: convert(value) for key, value in kwargs.items()}
        names = argument_names(self._signature, len(args))
        if len(args) < len(self.input_signature):
            raise TypeError(f"{self._name} has fewer arguments than its input_signature.")
        fitted = [fit(*row) for row in zip(self.input_signature, args, names, strict=False)]
        return (*fitted, *args[len(fitted) :]), kwargs

    def _typed(self, arguments: Arguments) -> Arguments:
        """The arguments, with those that the input signature covers replaced by it."""
        covered = self.input_signature or ()
        return (*covered, *arguments[0][len(covered) :]), arguments[1]

    def _current_cache(self) -> _Cache:
        """A trace refers to its graph, so the graph owns it: this function may outlive both."""
        graph = outermost_graph()
        if graph is None:
            return self._cache
        if self._cache not in graph.trace_caches:
            with self._lock:
                self._graph_caches.add(graph.trace_caches.setdefault(self._cache, _Cache()))
        return graph.trace_caches[self._cache]

    def _lookup(self, arguments: Arguments) -> tuple[ConcreteFunction, ConcreteFunction]:
        """The trace for this call, and the one for later calls."""
        watched: list[Any] = []
        cache = self._current_cache()
        traces, watchers = cache.traces, cache.watched
        key = keys.trace_key((arguments, state.trace_context), watched.append)
        concrete = traces.get(key)
        if concrete is not None:
            return concrete, concrete
        with self._lock:
            if key in traces:
                return traces[key], traces[key]
            for other, known in list(traces.items()) if keys.has_declared_types(key) else ():
                if keys.is_subtype(key, other):
                    return known, known
            specs = (
                tuple(map(keys.specs_of, arguments[0])),
                {k: keys.specs_of(v) for k, v in arguments[1].items()},
            )
            first, concrete = self._trace_or_reuse(specs)
            if not _captures_open_trace(concrete):
                traces[key] = concrete
                if watched:
                    concrete.let_go_of(watched)
                watchers[key] = [
                    keys.on_death(each, lambda: (traces.pop(key, None), watchers.pop(key, None)))
                    for each in watched
                ]
        return first, concrete

    def _trace_or_reuse(self, specs: Arguments) -> tuple[ConcreteFunction, ConcreteFunction]:
        for known in list(self._current_cache().traces.values()) if self._reduce_retracing else ():
            if known.trace_context != state.trace_context:
                continue  # It has captured another replica's copies of the variables.
            general = keys.generalized(known.structured_input_signature, specs)
            if general is not None and known.graph.outer_graph is state.graph:
                old = known.structured_input_signature
                if keys.trace_key(general, id) == keys.trace_key(old, id):
                    return known, known
                specs = general
        self._warn_if_retracing(specs)
        may_create = self._trace_count == 0
        first, created = self._trace(specs, may_create)
        if not created:
            return first, first
        self._created_variables = created  # The function keeps them alive.
        # Tracing again shows that the variables are made only once, and leaves out their set-up.
        second = self._trace(specs, False)[0]
        waiting = any(getattr(variable, "_initialized_by_call", False) for variable in created)
        return first if waiting else second, second

    def _trace(self, specs: Arguments, may_create: bool) -> tuple[ConcreteFunction, list[Any]]:
        created = []

        def creator(next_creator: Callable[..., Any], **kwargs: Any) -> Any:
            if _innermost.creator is not creator:  # A function that this one calls answers for it.
                variable = next_creator(**kwargs)
                if getattr(variable, "_initialized_by_call", False):
                    created.append(variable)
                return variable
            if not may_create and state.graph is not None and state.graph.building_function:
                raise ValueError(
                    "tf.function only supports singleton tf.Variables created on the first call. "
                    f"Create the variable outside {self._name}, or only if it does not exist yet."
                )
            created.append(next_creator(**kwargs))
            return created[-1]

        function = self.python_function
        if isinstance(function, _WeakMethod):
            function = function.bound()
        with variable_creator_scope(creator), override(_innermost, creator=creator):
            body = _autograph.converted(function) if self._autograph else function
            concrete = trace(self._name, body, specs, self._signature)
        concrete.function.attrs["_XlaMustCompile"] = bool(self._jit_compile)
        concrete.trace_context = state.trace_context
        concrete.traced_again = self._tracer(concrete.graph)
        self._trace_count += 1
        return concrete, created

    def _tracer(self, graph: Any) -> Callable[..., ConcreteFunction]:
        """A way to trace again that does not keep this function, or a method's instance, alive."""
        options = self.python_function, self.input_signature, self._autograph, self._jit_compile

        def traced_again(specs: Arguments | None = None) -> ConcreteFunction:
            return PolymorphicFunction(*options)._trace(specs or graph.signature(), False)[0]

        return traced_again

    def _warn_if_retracing(self, specs: Arguments) -> None:
        old = self._last_traced
        if old is None or self._trace_count < _RETRACES_BEFORE_WARNING - 2:
            return

        def summary(argument: Any) -> Any:
            # Each variable gets a trace of its own, which the caller can do nothing about.
            leaves = [None if isinstance(x, Variable) else x for x in nest.flatten(argument)]
            watched: list[Any] = []
            key = keys.trace_key(leaves, watched.append)
            # A new object may have the id of a dead one, but not its weak reference.
            return key, [weakref.ref(x) for x in watched if type(x).__weakrefoffset__]

        names = argument_names(self._signature, len(specs[0]))
        named = dict(zip(names, specs[0], strict=True)) | specs[1]
        new = self._last_traced = {name: summary(value) for name, value in named.items()}
        changed = [name for name in new if new[name] != old.get(name)]
        if changed and old and self._trace_count >= _RETRACES_BEFORE_WARNING:
            self._last_traced = None
            warnings.warn(
                f"{self._name} keeps being traced again, because {', '.join(changed)} changes. "
                "Pass tensors in place of Python values, and give changing shapes an "
                "input_signature or reduce_retracing=True.",
                RuntimeWarning,
                stacklevel=5,
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if settings.run_functions_eagerly:
            return self.python_function(*args, **kwargs)
        try:
            key, tensors = (None, []) if kwargs else keys.plain_call(args)
            concrete = self._plain_calls.get(key)
            if concrete is not None:
                return concrete.call_flat(tensors)
            arguments = self._bind(args, kwargs)
            first, later = self._lookup(self._typed(arguments))
            bound = tensors_of(arguments)
            if key is not None and [*map(id, bound)] == [*map(id, tensors)]:
                if len(self._plain_calls) >= _MAX_PLAIN_CALLS:
                    self._plain_calls.clear()
                self._plain_calls[key] = later
            return first.call_flat(bound)
        except Exception as error:
            without_our_frames(error)
            raise

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, which may be TensorSpecs."""
        if self.input_signature is not None and not args:
            covered = argument_names(self._signature, len(self.input_signature))
            args = self.input_signature if kwargs.keys().isdisjoint(covered) else args
        return self._lookup(self._typed(self._bind(args, kwargs)))[1]

    def experimental_get_compiler_ir(self, *args: Any, **kwargs: Any) -> Callable[..., str]:
        """A function from a stage, such as "hlo", to XLA's program for these arguments."""
        if not self._jit_compile:
            raise ValueError(
                "Compiler IR can only be returned for functions with jit_compile=True."
            )
        concrete = self.get_concrete_function(*args, **kwargs)
        inputs = [*tensors_of(self._bind(args, kwargs)), *concrete.captured_inputs]
        if len(inputs) != len(concrete.inputs):
            raise ValueError("Compiler IR needs tensors as arguments, not TensorSpecs.")

        def text(stage: str = "hlo", device_name: str | None = None) -> str:
            if stage not in ("hlo", "stablehlo", "optimized_hlo"):
                raise ValueError(f"stage must be hlo, stablehlo or optimized_hlo, got {stage!r}.")
            with scopes.device(device_name or ""):
                return hooks.compiler_text(concrete.function, inputs, stage)

        return text

    def experimental_get_tracing_count(self) -> int:
        """How often the Python function has been traced."""
        return self._trace_count

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        if self.input_signature is not None:
            self.get_concrete_function()
        caches = [self._cache, *self._graph_caches]
        return list({id(t): t for cache in caches for t in cache.traces.values()}.values())

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signatures of all traces, one in each line."""
        return "\n".join(map(repr, self._list_all_concrete_functions()))


def _captures_open_trace(concrete: ConcreteFunction) -> bool:
    """Such a trace is of no use once the enclosing one has ended."""
    return any(
        isinstance(tensor, SymbolicTensor) and tensor.graph.building_function
        for tensor in concrete.captured_inputs
    )


class _WeakMethod:
    """A method that does not keep its instance alive."""

    def __init__(self, function: Callable[..., Any], instance: Callable[[], Any]) -> None:
        self._function, self._instance = function, instance
        self.__name__ = getattr(function, "__name__", "method")
        self.__doc__ = function.__doc__
        self.__signature__ = inspect.signature(self.bound())

    def bound(self) -> types.MethodType:
        return types.MethodType(self._function, self._instance())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.bound()(*args, **kwargs)


class _BoundFunction(PolymorphicFunction):
    """What `instance.method` gives: the instance's function, and a hold on the instance."""

    __slots__ = ("__self__",)

    def __init__(self, function: PolymorphicFunction, instance: Any) -> None:
        self.__dict__ = function.__dict__
        self.__self__ = instance

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self

    def __eq__(self, other: object) -> bool:
        return getattr(other, "__dict__", None) is self.__dict__

    def __hash__(self) -> int:
        return id(self.__dict__)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self._name)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Any = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: Any = None,
) -> Any:
    """Compile a Python function to a graph, traced once for each combination of argument types.

    `experimental_implements` and `experimental_attributes` are hints for other compilers.
    """
    if experimental_autograph_options or experimental_follow_type_hints:
        raise NotImplementedError("Optional AutoGraph features and type hints are not supported.")
    decorate = functools.partial(
        PolymorphicFunction,
        input_signature=input_signature,
        autograph=autograph,
        jit_compile=experimental_compile if jit_compile is None else jit_compile,
        reduce_retracing=reduce_retracing or bool(experimental_relax_shapes),
    )
    return decorate if func is None else decorate(func)
