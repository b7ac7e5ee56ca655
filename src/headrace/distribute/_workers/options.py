"""Settings for the collectives between workers."""

from __future__ import annotations

import enum
from typing import Any


class CommunicationImplementation(enum.Enum):
    """A hint about how to carry collectives. Gloo carries them all."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


class CommunicationOptions:
    """How long a collective may wait for the other workers, and how much goes in one transfer.

    A reduction of many tensors is cut into transfers of at least `bytes_per_pack`, with 0 meaning
    one for each dtype. `timeout_seconds` of None or 0 waits for as long as the others live.
    """

    def __init__(
        self,
        bytes_per_pack: int = 0,
        timeout_seconds: float | None = None,
        implementation: Any = CommunicationImplementation.AUTO,
    ) -> None:
        if bytes_per_pack < 0:
            raise ValueError(f"`bytes_per_pack` must be at least 0, got {bytes_per_pack}.")
        if timeout_seconds is not None and not timeout_seconds >= 0:
            raise ValueError(f"`timeout_seconds` must be at least 0, got {timeout_seconds}.")
        if isinstance(implementation, str):
            implementation = implementation.upper()
        self.bytes_per_pack, self.timeout_seconds = bytes_per_pack, timeout_seconds
        self.implementation = CommunicationImplementation(implementation)

    def merge(self, options: CommunicationOptions | None) -> CommunicationOptions:
        """New options, in which those that `options` sets replace these."""
        other = options or self
        is_auto = other.implementation is CommunicationImplementation.AUTO
        return CommunicationOptions(
            other.bytes_per_pack or self.bytes_per_pack,
            self.timeout_seconds if other.timeout_seconds is None else other.timeout_seconds,
            self.implementation if is_auto else other.implementation,
        )


class CollectiveHints(CommunicationOptions):
    """The older form of CommunicationOptions."""

    def __init__(self, bytes_per_pack: int = 0, timeout_seconds: float | None = None) -> None:
        super().__init__(bytes_per_pack, timeout_seconds)
