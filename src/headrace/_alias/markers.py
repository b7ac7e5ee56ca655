"""The decorators with which libraries mark names as exported, deprecated or undocumented."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import headrace
from headrace.__internal__.decorator import make_decorator, unwrap

_exported: dict[str, Any] = {}
_silences: list[None] = []


class api_export:
    """Decorator that records a symbol's public names."""

    def __init__(self, *names: str, api_name: str = "tf", v1: Any = None, **options: Any) -> None:
        self._names, self._v1_names, self._api = names, names if v1 is None else v1, api_name

    def __call__(self, func: Any) -> Any:
        for symbol in (func, unwrap(func)[1]):
            setattr(symbol, f"_{self._api}_api_names", self._names)
            setattr(symbol, f"_{self._api}_api_names_v1", self._v1_names)
        _exported.update(dict.fromkeys(self._names, func))
        _exported.update((f"compat.v1.{name}", func) for name in self._v1_names)
        return func

    def export_constant(self, module_name: str, name: str) -> None:
        """Nothing to do: only generators of API packages read these."""


tf_export = api_export
keras_export = functools.partial(api_export, api_name="keras")


def get_canonical_name_for_symbol(
    symbol: Any, api_name: str = "tf", add_prefix_to_v1_names: bool = False
) -> str | None:
    """The first public name of a symbol, or None."""
    own, api = getattr(symbol, "__dict__", {}), "keras" if api_name == "keras" else "tf"
    prefix = "compat.v1." * add_prefix_to_v1_names
    old = [prefix + name for name in own.get(f"_{api}_api_names_v1", ())]
    return next(iter([*own.get(f"_{api}_api_names", ()), *old]), None)


def get_symbol_from_name(name: str) -> Any:
    """The symbol with this public name, or None."""
    if name in _exported:
        return _exported[name]
    found: Any = headrace
    for part in name.split("."):  # The name may come from a file, so it reaches only the API.
        is_public = not part.startswith("_") or part == "__operators__"
        is_ours = inspect.ismodule(found) and found.__name__.partition(".")[0] == "headrace"
        found = getattr(found, part, None) if is_public and is_ours else None
    return found if hasattr(found, "_tf_api_names") else None


def _unchanged(target: Any) -> Any:
    return target


# These speak only to TensorFlow's generator of documentation.
do_not_generate_docs = do_not_doc_inheritable = for_subclass_implementers = _unchanged
doc_in_current_and_subclasses = doc_private = _unchanged


def deprecated_endpoints(*names: str) -> Callable[[Any], Any]:
    """Mark some public names of a symbol as deprecated in its documentation."""
    return _unchanged


def _warning(instructions: str, applies: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def decorate(target: Any) -> Any:
        if inspect.isclass(target):
            target.__init__ = decorate(target.__init__)  # type: ignore[method-assign]
            return target

        code = getattr(unwrap(target)[1], "__code__", None)
        names = code.co_varnames[: code.co_argcount] if code else ()

        def warning(*args: Any, **kwargs: Any) -> Any:
            if not _silences and applies(dict(zip(names, args, strict=False)) | kwargs):
                message = f"This use of {target.__qualname__} is deprecated. {instructions}"
                warnings.warn(message, DeprecationWarning, stacklevel=2)
            return target(*args, **kwargs)

        return make_decorator(target, warning, "deprecated")

    return decorate


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Any:
    """Decorator that makes each call issue a DeprecationWarning."""
    return _warning(instructions, lambda *call: True)


def deprecated_args(
    date: str | None, instructions: str, *names: Any, warn_once: bool = True
) -> Any:
    """Like `deprecated`, for some arguments. A `(name, value)` pair allows that one value."""
    allowed: dict[str, Any] = dict(
        name if isinstance(name, tuple) else (name, None) for name in names
    )
    return _warning(
        instructions,
        lambda given: any(given.get(k, ok) is not ok for k, ok in allowed.items()),
    )


def deprecated_arg_values(
    date: str | None, instructions: str, warn_once: bool = True, **values: Any
) -> Any:
    """Like `deprecated`, for the calls that pass one of these values."""
    return _warning(
        instructions,
        lambda given: any(k in given and given[k] is v for k, v in values.items()),
    )


def deprecated_alias(
    deprecated_name: str, name: str, func_or_class: Any, warn_once: bool = True
) -> Any:
    """A function, or a subclass, that warns that it has another name now."""
    target = func_or_class
    alias = type(target.__name__, (target,), {}) if inspect.isclass(target) else target
    return deprecated(None, f"{deprecated_name} is now {name}.")(alias)


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    """Whichever of two arguments was given."""
    if old_value is not None and new_value is not None:
        raise ValueError(f"Cannot specify both {old_name!r} and {new_name!r}.")
    return new_value if old_value is None else old_value


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Issue none of these warnings in the `with` block."""
    _silences.append(None)
    try:
        yield
    finally:
        _silences.pop()


def make_all(module_name: str, doc_string_modules: Any = None) -> list[str]:
    """The names of a module that its docstring, or those of other modules, mark with `@@`."""
    module = sys.modules[module_name]
    text = "\n".join(each.__doc__ or "" for each in doc_string_modules or [module])
    return [name for name in re.findall(r"^@@(\w+)$", text, re.MULTILINE) if hasattr(module, name)]


def remove_undocumented(
    module_name: str, allowed_exception_list: Any = None, doc_string_modules: Any = None
) -> None:
    """Delete a module's public names, other than the allowed ones and those of `make_all`."""
    own = vars(sys.modules[module_name])
    kept = {*make_all(module_name, doc_string_modules), *(allowed_exception_list or ())}
    for name in [name for name in own if name not in kept and not name.startswith("_")]:
        del own[name]
