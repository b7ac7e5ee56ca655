"""TensorFlow 1's logging functions, over `tf.get_logger()`."""

from __future__ import annotations

import collections
import sys
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

from headrace._api.logs import get_logger

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARN"]

_logger = get_logger()
debug, info, warning, error, fatal = (
    _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical,
)  # fmt: skip
warn = warning
log = vlog = _logger.log
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
_calls: collections.Counter[tuple[str, int]] = collections.Counter()


def _earlier_calls() -> int:
    """How often the line that called our caller has done so before."""
    frame = sys._getframe(2)
    line = frame.f_code.co_filename, frame.f_lineno
    _calls[line] += 1
    return _calls[line] - 1


def log_if(level: int, msg: str, condition: Any, *args: Any) -> None:
    """Log if `condition` is true."""
    if condition:
        log(level, msg, *args)


def log_every_n(level: int, msg: str, n: int, *args: Any) -> None:
    """Log at the first call from a line, and at every n-th after it."""
    log_if(level, msg, _earlier_calls() % n == 0, *args)


def log_first_n(level: int, msg: str, n: int, *args: Any) -> None:
    """Log at the first n calls from a line."""
    log_if(level, msg, _earlier_calls() < n, *args)


def flush() -> None:
    """Write out what the logger's handlers have buffered."""
    for handler in _logger.handlers:
        handler.flush()


def TaskLevelStatusMessage(msg: str) -> None:
    """Log an error."""
    error(msg)
