"""The entry point of TensorFlow 1 scripts."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from absl import app as _app

from headrace.compat.v1 import flags

__all__ = ["flags", "run"]


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    """Parse the flags, call `main` with the remaining arguments, and exit with its result."""
    main = main or sys.modules["__main__"].main
    _app.run(main, argv, flags_parser=lambda given: flags.FLAGS(given, known_only=True))
