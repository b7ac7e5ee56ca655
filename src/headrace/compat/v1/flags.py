"""Command-line flags: absl's, parsed on first use as TensorFlow 1 programs expect."""

from __future__ import annotations

import functools
import sys
from typing import Any

from absl import flags as _flags

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _ParsedOnUse:
    """Stands for absl's FLAGS, and parses the known flags of `sys.argv` at the first read."""

    def __getattr__(self, name: str) -> Any:
        if name in _flags.FLAGS and not _flags.FLAGS.is_parsed():
            _flags.FLAGS(sys.argv, known_only=True)
        return getattr(_flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_flags.FLAGS, name)

    def __getitem__(self, name: str) -> Any:
        return _flags.FLAGS[name]

    def __contains__(self, name: str) -> bool:
        return name in _flags.FLAGS

    def __iter__(self) -> Any:
        return iter(_flags.FLAGS)

    def __call__(self, argv: Any, known_only: bool = False) -> Any:
        return _flags.FLAGS(argv, known_only)


FLAGS = _ParsedOnUse()


def __getattr__(name: str) -> Any:
    value = getattr(_flags, name)
    if not name.startswith("DEFINE_") or name in ("DEFINE_flag", "DEFINE_alias"):
        return value

    @functools.wraps(value)
    def define(*args: Any, **kwargs: Any) -> Any:
        # --help lists a flag under the module that defined it.
        module = sys._getframe(1).f_globals.get("__name__")
        kwargs.setdefault("module_name", sys.argv[0] if module == "__main__" else module)
        return value(*args, **{_OLD_KEYWORDS.get(key, key): v for key, v in kwargs.items()})

    return define
