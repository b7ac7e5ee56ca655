"""The strategy for TPU cores."""

from __future__ import annotations

from typing import Any

from headrace.distribute._strategies import Strategy


class TPUStrategy(Strategy):
    """One replica on each TPU core."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("TPUStrategy is not available.")
