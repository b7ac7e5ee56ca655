"""The masked CRC-32C that checkpoints and record files carry."""

from __future__ import annotations

from typing import Any

import google_crc32c

_CHUNK = 1 << 20


def masked_crc(*parts: Any) -> int:
    """The checksum of the parts, each bytes or a flat array of bytes, one after another."""
    crc = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):  # The library takes only `bytes`.
            crc = google_crc32c.extend(crc, bytes(part[start : start + _CHUNK]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
