"""The 64-bit hash functions whose values models depend on."""

from __future__ import annotations

import struct
from collections.abc import Callable

_MASK = 2**64 - 1
_MIX = 0xC6A4A7935BD1E995


def farmhash() -> Callable[[bytes], int]:
    """FarmHash's Fingerprint64, which is the same on every machine."""
    import farmhash as module

    # Two packages install a module of this name, and spell the function differently.
    return getattr(module, "Fingerprint64", None) or module.fingerprint64


def _words(data: bytes) -> tuple[tuple[int, ...], int]:
    """The whole 64-bit words, and the bytes after them as a number."""
    count = len(data) // 8
    return struct.unpack_from(f"<{count}Q", data), int.from_bytes(data[count * 8 :], "little")


def _scrambled(word: int) -> int:
    word = word * _MIX & _MASK
    return word ^ word >> 47


def murmur(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""
    words, tail = _words(data)
    state = 0xDECAFCAFFE ^ len(data) * _MIX & _MASK
    for word in words:
        state = (state ^ _scrambled(word) * _MIX) * _MIX & _MASK
    if len(data) % 8:
        state = (state ^ tail) * _MIX & _MASK
    return _scrambled(state ^ state >> 47)


def chained(first: int, second: int) -> int:
    """One fingerprint from two, as crossed features combine theirs."""
    state = (first & _MASK ^ _MIX ^ _scrambled(second) * _MIX) * _MIX & _MASK
    return _scrambled(state ^ state >> 47)


def _sip_rounds(a: int, b: int, c: int, d: int, count: int) -> tuple[int, int, int, int]:
    for _ in range(count):
        a, c = (a + b) & _MASK, (c + d) & _MASK
        b, d = (b << 13 & _MASK | b >> 51) ^ a, (d << 16 & _MASK | d >> 48) ^ c
        a, c = ((a << 32 | a >> 32) + d) & _MASK, (c + b) & _MASK
        b, d = (b << 17 & _MASK | b >> 47) ^ c, (d << 21 & _MASK | d >> 43) ^ a
        c = c << 32 & _MASK | c >> 32
    return a, b, c, d


def siphash(key: tuple[int, ...], data: bytes) -> int:
    """SipHash-2-4 under a key of two numbers."""
    if len(key) != 2:
        raise ValueError(f"the key must have 2 numbers, got {len(key)}.")
    constants = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    a, b, c, d = (constant ^ key[i % 2] & _MASK for i, constant in enumerate(constants))
    words, tail = _words(data)
    for word in (*words, tail | len(data) % 256 << 56):
        a, b, c, d = _sip_rounds(a, b, c, d ^ word, 2)
        a ^= word
    a, b, c, d = _sip_rounds(a, b, c ^ 0xFF, d, 4)
    return a ^ b ^ c ^ d
