"""`variable_scope` and `get_variable`: variables that are shared by name."""

from __future__ import annotations

import collections
import contextlib
import copy
import enum
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import headrace
from headrace._engine.core import dtypes, scopes
from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import current_scopes, outermost_graph
from headrace.compat.v1._graphs import GraphKeys, add_to_collection, name_scope
from headrace.compat.v1._variables import Variable

__all__ = [
    "AUTO_REUSE", "VariableScope", "get_local_variable", "get_variable", "get_variable_scope",
    "make_template", "no_regularizer", "variable_scope",
]  # fmt: skip

_STORE_KEY, _SCOPES_KEY = ("__variable_store",), ("__varscope",)


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


def no_regularizer(_: Any) -> None:
    """A regularizer that adds no loss, to override that of an enclosing scope."""


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.current = VariableScope(False)
        self.counts: collections.Counter[str] = collections.Counter()


def graph_state(key: Any, create: Callable[[], Any]) -> Any:
    """State that belongs to the default graph, and that its function graphs share."""
    holder = get_default_graph().get_collection_ref(key)
    if not holder:
        holder.append(create())
    return holder[0]


def _setter(field: str) -> Any:
    def method(self: VariableScope, value: Any) -> None:
        setattr(self, field, value)

    method.__doc__ = f"Set the default {field} of this scope."
    return method


class VariableScope:
    """A name prefix, a reuse mode and defaults for `get_variable`."""

    def __init__(
        self, reuse: Any, name: str = "", initializer: Any = None, regularizer: Any = None
    ) -> None:
        self.reuse, self.name = reuse, name
        self.initializer, self.regularizer = initializer, regularizer
        self.original_name_scope = ""
        self.dtype = dtypes.float32
        self.custom_getter: Any = None
        self.constraint = self.caching_device = self.partitioner = self.use_resource = None

    set_initializer, set_regularizer = _setter("initializer"), _setter("regularizer")
    set_dtype, set_custom_getter = _setter("dtype"), _setter("custom_getter")
    set_caching_device, set_use_resource = _setter("caching_device"), _setter("use_resource")
    set_partitioner = _setter("partitioner")

    def reuse_variables(self) -> None:
        """Make `get_variable` return existing variables from now on."""
        self.reuse = True

    def get_collection(self, name: Any) -> list[Any]:
        """The items of a collection that lie under this scope."""
        return get_default_graph().get_collection(name, f"{self.name}/" if self.name else None)

    def trainable_variables(self) -> list[Any]:
        """The trainable variables under this scope."""
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Any]:
        """The global variables under this scope."""
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        """The local variables under this scope."""
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)


def get_variable_scope() -> VariableScope:
    """The innermost open variable scope."""
    return graph_state(_SCOPES_KEY, _OpenScopes).current


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}/{name}" if prefix else name


def _chained(getter: Any, outer: Any) -> Any:
    if getter is None or outer is None:
        return getter or outer
    return lambda inner, *args, **kwargs: getter(functools.partial(outer, inner), *args, **kwargs)


class variable_scope:
    """Open a scope for `get_variable`, and by default a name scope of the same name.

    `caching_device` is a hint, and so is `partitioner`: a variable is one piece.
    """

    def __init__(
        self,
        name_or_scope: Any,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: Any = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if not isinstance(name_or_scope or default_name or name_or_scope, (str, VariableScope)):
            raise TypeError("variable_scope needs a name, a VariableScope or a default_name.")
        if name_or_scope is None and reuse:
            raise ValueError("reuse=True cannot be used without a name_or_scope.")
        if reuse not in (None, False, True, AUTO_REUSE):
            raise ValueError("The reuse parameter must be True, False, None or tf.AUTO_REUSE.")
        self._target, self._default_name, self._values = name_or_scope, default_name, values
        self._reuse, self._custom_getter = reuse, custom_getter
        self._opens_name_scope = auxiliary_name_scope
        defaults = {"initializer": initializer, "regularizer": regularizer, "dtype": dtype}
        defaults |= {"caching_device": caching_device, "partitioner": partitioner}
        defaults |= {"use_resource": use_resource, "constraint": constraint}
        self._defaults = {key: value for key, value in defaults.items() if value is not None}
        self._open: list[contextlib.ExitStack] = []

    def __enter__(self) -> VariableScope:
        target = self._target
        given = isinstance(target, VariableScope)
        label: Any = (
            target.name.rpartition("/")[2]
            if given
            else self._default_name
            if target is None
            else target
        )
        with contextlib.ExitStack() as stack:
            if self._opens_name_scope and label:
                stack.enter_context(name_scope(label, values=self._values))
            opened = graph_state(_SCOPES_KEY, _OpenScopes)
            outer, counts = opened.current, opened.counts.copy() if given else None
            scope = copy.copy(target if given else outer)
            if not given:
                scope.name = _joined(outer.name, label)
                while target is None and opened.counts[scope.name]:
                    stem = _joined(outer.name, label)
                    scope.name = f"{stem}_{int(scope.name[len(stem) + 1 :] or 0) + 1}"
                scope.original_name_scope = current_scopes().name
            scope.reuse = self._reuse or scope.reuse
            scope.custom_getter = _chained(self._custom_getter, scope.custom_getter)
            vars(scope).update(self._defaults)
            opened.counts[scope.name] += 1
            opened.current = scope
            stack.callback(_leave, opened, outer, scope.name, counts)
            self._open.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._open.pop().close()


def _leave(opened: _OpenScopes, outer: VariableScope, name: str, counts: Any) -> None:
    # Default names start afresh when a scope is entered again, which is what lets layers be reused.
    if counts is None:
        prefix = f"{name}/" if name else ""
        counts = collections.Counter(
            {k: n for k, n in opened.counts.items() if not k.startswith(prefix)}
        )
    opened.current, opened.counts = outer, counts


def _initial_value(initializer: Any, name: str, shape: TensorShape, dtype: Any) -> Any:
    if initializer is None:
        if not dtype.is_floating and not (
            dtype.is_integer or dtype.is_bool or dtype is dtypes.string
        ):
            raise ValueError(f"An initializer for variable {name} of {dtype.name} is required.")
        v1 = headrace.compat.v1
        initializer = v1.glorot_uniform_initializer if dtype.is_floating else v1.zeros_initializer
    if inspect.isclass(initializer):
        initializer = initializer()
    if not callable(initializer) or (not shape and not inspect.signature(initializer).parameters):
        return initializer
    if not shape.is_fully_defined():
        raise ValueError(f"Shape of a new variable ({name}) must be fully defined, not {shape}.")
    wants_part = "partition_info" in inspect.signature(initializer).parameters
    part = {"partition_info": None} if wants_part else {}
    return lambda: initializer(shape.as_list(), dtype=dtype, **part)


def _existing(variable: Any, name: str, shape: TensorShape, dtype: Any, reuse: Any) -> Any:
    if not reuse:
        raise ValueError(
            f"Variable {name} already exists, disallowed. Did you mean to set reuse=True or "
            "reuse=tf.AUTO_REUSE in VarScope?"
        )
    if not shape.is_compatible_with(variable.shape) or dtype not in (None, variable.dtype):
        raise ValueError(
            f"Trying to share variable {name}, which has shape {variable.shape} and dtype "
            f"{variable.dtype.name}, but specified shape {shape} and dtype {dtype!r}."
        )
    return variable


def _get_or_create(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Any:
    shape, dtype = TensorShape(shape), dtypes.as_dtype(dtype)
    from_value = initializer is not None and not callable(initializer)
    # Eager mode shares nothing by name: there each call makes a variable.
    store = graph_state(_STORE_KEY, dict) if outermost_graph() is not None else {}
    if name in store:
        return _existing(store[name], name, shape, None if from_value else dtype, reuse)
    if reuse is True and outermost_graph() is not None:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "Did you mean to set reuse=tf.AUTO_REUSE in VarScope?"
        )
    if from_value and shape:
        raise ValueError("If initializer is a constant, do not specify shape.")
    value = _initial_value(initializer, name, shape, dtype)
    with scopes.name_scope(""):
        variable = store[name] = Variable(
            value, name=name, dtype=None if from_value else dtype, **options
        )
    if regularizer is not None and outermost_graph() is not None:
        with scopes.init_scope(), scopes.name_scope(f"{name}/Regularizer/"):
            loss = regularizer(variable)
        if loss is not None:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: Any = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = None,
    aggregation: Any = None,
) -> Any:
    """Make a variable under the current variable scope, or return it if the scope is reusing."""
    options = dict(locals())
    scope = get_variable_scope()
    for key in (
        "dtype",
        "initializer",
        "regularizer",
        "constraint",
        "custom_getter",
        "use_resource",
    ):
        if options[key] is None:
            options[key] = getattr(scope, key)
    options |= {"name": _joined(scope.name, name), "reuse": scope.reuse}
    getter = options.pop("custom_getter")
    return _get_or_create(**options) if getter is None else getter(_get_or_create, **options)


def get_local_variable(*args: Any, **kwargs: Any) -> Any:
    """`get_variable` for a variable that is neither trained nor saved."""
    collections = [*(kwargs.pop("collections", None) or ()), GraphKeys.LOCAL_VARIABLES]
    kwargs.update(trainable=False, collections=collections)
    return get_variable(*args, **kwargs)


class _Template:
    def __init__(
        self, name: str, function: Callable[..., Any], unique_name: Any, getter: Any
    ) -> None:
        self.name, self.func = name, function
        self._first_scope = variable_scope(unique_name, name, custom_getter=getter)
        self.variable_scope: VariableScope | None = None
        self._called = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        scope = self.variable_scope
        with (
            variable_scope(scope, reuse=self._called or None)
            if scope
            else self._first_scope as entered
        ):
            self.variable_scope = scope or entered
            result = self.func(*args, **kwargs)
        self._called = True
        return result

    @property
    def trainable_variables(self) -> list[Any]:
        return self.variable_scope.trainable_variables() if self.variable_scope else []

    @property
    def variables(self) -> list[Any]:
        scope = self.variable_scope
        return scope.global_variables() + scope.local_variables() if scope else []


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Any:
    """Wrap a function so that its first call makes its variables, and later calls reuse them."""
    if outermost_graph() is None:
        raise NotImplementedError("make_template needs a graph. In eager mode, use tf.Module.")
    template = _Template(name_, functools.partial(func_, **kwargs), unique_name_, custom_getter_)
    if create_scope_now_:
        scope = variable_scope(
            unique_name_, name_, custom_getter=custom_getter_, auxiliary_name_scope=False
        )
        with scope as template.variable_scope:
            pass
    return template
