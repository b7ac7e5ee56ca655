"""Variables in collections, their initialization, and functions that update them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._api.core import constant, group
from headrace._engine.core import dtypes, resource_variable as _v2
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import settings, state
from headrace._engine.core.tensor import Tensor
from headrace._engine.core.variable import VariableMeta, create_variable
from headrace.compat.v1._graphs import GraphKeys, get_collection

__all__ = [
    "Variable", "all_variables", "assert_variables_initialized", "assign", "assign_add",
    "assign_sub",
    "global_variables", "global_variables_initializer", "initialize_all_tables",
    "initialize_all_variables", "initialize_local_variables", "initialize_variables",
    "is_variable_initialized", "local_variables", "local_variables_initializer", "model_variables",
    "moving_average_variables", "report_uninitialized_variables", "scatter_add", "scatter_div",
    "scatter_max", "scatter_min", "scatter_mul", "scatter_nd_add", "scatter_nd_sub",
    "scatter_nd_update", "scatter_sub", "scatter_update", "tables_initializer",
    "trainable_variables", "variables_initializer",
]  # fmt: skip


class _AnyVariableMeta(VariableMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, _v2.Variable)
            if cls is Variable
            else super().__instancecheck__(instance)
        )


class Variable(_v2.Variable, metaclass=_AnyVariableMeta):
    """`tf.Variable` with TensorFlow 1's arguments."""

    @classmethod
    def _create(  # type: ignore[override]
        cls,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
        experimental_enable_variable_lifting: bool | None = None,
    ) -> Any:
        kwargs = {
            k: v for k, v in locals().items() if k not in ("cls", "expected_shape", "use_resource")
        }
        variable = create_variable(_v2.ResourceVariable, **kwargs)
        variable.shape.assert_is_compatible_with(expected_shape)
        is_resource = settings.tf2 if use_resource is None else use_resource
        if not is_resource and isinstance(variable, _v2.ResourceVariable):
            variable._act_as_reference()
        return variable


def _collection_getter(key: str) -> Any:
    def getter(scope: str | None = None) -> list[Any]:
        return get_collection(key, scope)

    getter.__doc__ = f"The variables in the collection {key!r}, or only those under `scope`."
    return getter


global_variables = all_variables = _collection_getter(GraphKeys.GLOBAL_VARIABLES)
local_variables = _collection_getter(GraphKeys.LOCAL_VARIABLES)
model_variables = _collection_getter(GraphKeys.MODEL_VARIABLES)
trainable_variables = _collection_getter(GraphKeys.TRAINABLE_VARIABLES)
moving_average_variables = _collection_getter(GraphKeys.MOVING_AVERAGE_VARIABLES)


def variables_initializer(var_list: Sequence[Any], name: str = "init") -> Any:
    """A node that initializes these variables."""
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Any:
    """A node that initializes all global variables made so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Any:
    """A node that initializes all local variables made so far, such as those of metrics."""
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Any:
    """A node that fills all lookup tables made so far."""
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


initialize_variables = variables_initializer
initialize_all_variables = global_variables_initializer
initialize_local_variables = local_variables_initializer
initialize_all_tables = tables_initializer


def is_variable_initialized(variable: Any) -> Tensor:
    """Whether a variable has a value, as a boolean tensor."""
    return variable.is_initialized()


def report_uninitialized_variables(
    var_list: Sequence[Any] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value, by default among all global and local ones."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    with op_scope(name, name):
        names = constant([v.name.rpartition(":")[0] for v in variables], dtypes.string)
        return names[~raw.Pack([v.is_initialized() for v in variables])] if variables else names


def assert_variables_initialized(var_list: Sequence[Any] | None = None) -> Tensor | None:
    """A tensor that fails with FailedPreconditionError if one of the variables has no value."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    if not variables or state.graph is None:
        return None
    return raw.Pack([raw.Size(variable) for variable in variables])


def assign(
    ref: Any,
    value: Any,
    validate_shape: Any = None,
    use_locking: Any = None,
    name: str | None = None,
) -> Any:
    """Replace a variable's value. With `validate_shape=False` the shape may change."""
    if validate_shape is False:
        value = _v2.convert_to_tensor(value, ref.dtype)
        ref.shape = ref.shape.most_specific_compatible_shape(value.shape)
        ref.handle.contents = ref.handle.contents._replace(shape=ref.shape)
        if ref.graph is not None:
            ref.op.attrs["shape"] = ref.shape
    return ref.assign(value, name=name)


def assign_add(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    """Add to a variable."""
    return ref.assign_add(value, name=name)


def assign_sub(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    """Subtract from a variable."""
    return ref.assign_sub(value, name=name)


def _scatter(method: str) -> Any:
    def function(
        ref: Any, indices: Any, updates: Any, use_locking: Any = False, name: str | None = None
    ) -> Any:
        arguments = (indices, updates) if "_nd_" in method else (IndexedSlices(updates, indices),)
        return getattr(ref, method)(*arguments, name=name)

    function.__name__, function.__doc__ = method, getattr(_v2.Variable, method).__doc__
    return function


scatter_add, scatter_sub = _scatter("scatter_add"), _scatter("scatter_sub")
scatter_mul, scatter_div = _scatter("scatter_mul"), _scatter("scatter_div")
scatter_min, scatter_max = _scatter("scatter_min"), _scatter("scatter_max")
scatter_update, scatter_nd_update = _scatter("scatter_update"), _scatter("scatter_nd_update")
scatter_nd_add, scatter_nd_sub = _scatter("scatter_nd_add"), _scatter("scatter_nd_sub")
