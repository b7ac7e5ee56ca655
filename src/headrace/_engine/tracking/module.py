"""`tf.Module`: a named container of variables and other modules."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.scopes import name_scope
from headrace._engine.core.state import settings
from headrace._engine.core.variable import Variable
from headrace._engine.tracking.autotrackable import RECORDS, AutoTrackable

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


def camel_to_snake(name: str) -> str:
    """`MultiHeadAttention` becomes `multi_head_attention`."""
    return _WORD_START.sub("_", name).lower()


def _is_variable(value: Any) -> bool:
    return isinstance(value, Variable)


def _is_trainable_variable(value: Any) -> bool:
    return isinstance(value, Variable) and value.trainable


def _is_non_trainable_variable(value: Any) -> bool:
    return isinstance(value, Variable) and not value.trainable


def _is_module(value: Any) -> bool:
    return isinstance(value, Module)


class Module(AutoTrackable):
    """Base class for layers and models. It finds the variables and modules among its attributes."""

    _TF_MODULE_IGNORED_PROPERTIES = RECORDS

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = camel_to_snake(type(self).__name__)
        elif not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise ValueError(
                f"{name!r} is not a valid module name. Module names must be valid Python "
                "identifiers, such as a class's name."
            )
        self._name = name
        with name_scope(name) as scope:
            self._name_scope = name_scope(scope)

    @property
    def name(self) -> str:
        """The name given to the constructor, or one made from the class's name."""
        return self._name

    @property
    def name_scope(self) -> Any:
        """The scope in which this module's variables and ops are named."""
        return self._name_scope if settings.tf2 else name_scope(self._name_scope.name)

    @property
    def variables(self) -> Any:
        """The variables of this module, by attribute name, then those of its submodules."""
        return tuple(self._flatten(predicate=_is_variable, expand_composites=True))

    @property
    def trainable_variables(self) -> Any:
        """The trainable ones among `variables`."""
        return tuple(self._flatten(predicate=_is_trainable_variable, expand_composites=True))

    @property
    def non_trainable_variables(self) -> Any:
        """The other ones among `variables`."""
        return tuple(self._flatten(predicate=_is_non_trainable_variable, expand_composites=True))

    @property
    def submodules(self) -> Any:
        """All modules that this one holds, directly or not."""
        return tuple(self._flatten(predicate=_is_module))

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """Yield the leaves among the attributes that satisfy `predicate`, each only once.

        `with_path` yields `(path, leaf)` for every path to a leaf, going round a cycle once.
        """
        seen = {id(self)}
        stack: list[tuple[Module, tuple[Any, ...], tuple[int, ...]]] = [(self, (), ())]
        while stack:
            module, prefix, ancestors = stack.pop()
            ignored, submodules = module._TF_MODULE_IGNORED_PROPERTIES, []
            for path, leaf in _leaves(module, ignored, attribute_traversal_key, expand_composites):
                if not with_path:
                    if id(leaf) in seen:
                        continue
                    seen.add(id(leaf))
                if predicate is None or predicate(leaf):
                    yield (prefix + path, leaf) if with_path else leaf
                if recursive and isinstance(leaf, Module) and id(module) not in ancestors:
                    submodules.append((leaf, prefix + path, (*ancestors, id(module))))
            stack += reversed(submodules)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorator that runs a method inside the module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped


def _leaves(
    module: Module, ignored: frozenset[str], order: Any, expand_composites: bool
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    attributes = vars(module)
    for name in sorted(attributes.keys() - ignored, key=order):
        try:
            leaves = nest.flatten_with_tuple_paths(attributes[name], expand_composites)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(
                f"Error processing property {name!r} of {type(module).__name__}: {error}"
            ) from error
        for path, leaf in leaves:
            yield (name, *path), leaf
