"""Converting a callback if the code that passed it on was converted."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from headrace.__internal__.decorator import make_decorator
from headrace._engine.transforms import autograph

__all__ = ["control_status_ctx", "tf_convert"]


class Status(enum.Enum):
    UNSPECIFIED = 0
    ENABLED = 1
    DISABLED = 2


class _Context(NamedTuple):
    status: Status


def control_status_ctx() -> _Context:
    """Whether the calling code is being converted."""
    return _Context(Status.ENABLED if autograph.status.is_active else Status.UNSPECIFIED)


def tf_convert(
    f: Any, ctx: _Context, convert_by_default: bool = True, user_requested: bool = False
) -> Any:
    """`f`, converted if `ctx` says so or, where it says nothing, by default."""
    if ctx.status is Status.ENABLED or (ctx.status is Status.UNSPECIFIED and convert_by_default):
        return make_decorator(f, autograph.converted(f))
    return f
