"""Finding a model's variables, and loading some of them from a checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core.resource_variable import GLOBAL_VARIABLES
from headrace.compat import v1

__all__ = [
    "assign_from_checkpoint_fn", "get_model_variables", "get_trainable_variables", "get_variables",
    "get_variables_to_restore",
]  # fmt: skip


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GLOBAL_VARIABLES
) -> list[Any]:
    """The variables whose names start with `scope` and end with `suffix`."""
    pattern = getattr(scope, "name", scope) or ""
    if suffix is not None:
        pattern += f".*{suffix}{'' if ':' in suffix else ':'}"
    return v1.get_collection(collection, pattern or None)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    """`get_variables` among those that layers have made."""
    return get_variables(scope, suffix, v1.GraphKeys.MODEL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    """`get_variables` among the trainable ones."""
    return get_variables(scope, suffix, v1.GraphKeys.TRAINABLE_VARIABLES)


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    """The variables under the scopes in `include`, by default all, less those in `exclude`."""
    if isinstance(include, str) or isinstance(exclude, str):
        raise TypeError("include and exclude must be lists of scopes.")
    dropped = {id(v) for scope in exclude or () for v in get_variables(scope)}
    scopes = [None] if include is None else include
    return [v for scope in scopes for v in get_variables(scope) if id(v) not in dropped]


def assign_from_checkpoint_fn(
    model_path: Any, var_list: Any, ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:  # fmt: skip
    """A function of a Session that restores these variables. None if none is left to restore."""
    if not var_list:
        raise ValueError("var_list cannot be empty.")
    named = var_list if isinstance(var_list, dict) else {v.op.name: v for v in var_list}
    if ignore_missing_vars:
        reader = v1.train.NewCheckpointReader(model_path)
        named = {key: variable for key, variable in named.items() if reader.has_tensor(key)}
    if not named:
        return None
    saver = v1.train.Saver(named, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
