"""The Philox 4x32-10 generator (Salmon et al., 2011), and turning its bits into numbers.

Block `i` of a stream is four 32-bit words that depend only on the key and on `counter + i`.
Which words make which number follows TensorFlow, so equal seeds give equal draws.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3  # The numbers by which ops name algorithms.
MASK_32, MASK_64, MASK_128 = 2**32 - 1, 2**64 - 1, 2**128 - 1
BLOCKS_PER_OUTPUT = 256  # What each output reserves, since rejection may need many tries.
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
SEED_MIXING_KEY = 0x02461E293EC8F720
_CHUNK = 8192  # Blocks at a time: their temporaries stay in the cache.
_FEW = 16  # Up to this many blocks, Python's integers are faster than arrays.
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23}


def rounds(key: int, low: Any, high: Any) -> tuple[Any, Any, Any, Any]:
    """A block from the two halves of its counter, which are ints or uint64 arrays."""
    a, b, c, d = low & MASK_32, low >> 32, high & MASK_32, high >> 32
    first, second = key & MASK_32, key >> 32
    for _ in range(10):
        left, right = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, c = (right >> 32) ^ b ^ first, (left >> 32) ^ d ^ second
        b, d = right & MASK_32, left & MASK_32
        first, second = (first + _KEY_STEPS[0]) & MASK_32, (second + _KEY_STEPS[1]) & MASK_32
    return a, b, c, d


class Stream(NamedTuple):
    """A position in the sequence of blocks that a key defines."""

    key: int  # 64 bits.
    counter: int  # 128 bits.

    @staticmethod
    def of_seed(first: int, second: int) -> Stream:
        """The stream of a stateless op's seed. Mixing keeps those of similar seeds apart."""
        a, b, c, d = rounds(SEED_MIXING_KEY, first & MASK_64, second & MASK_64)
        return Stream(a | b << 32, (c | d << 32) << 64)

    def as_state(self) -> np.ndarray:
        """The low and the high half of the counter, and the key."""
        return np.array([self.counter & MASK_64, self.counter >> 64, self.key], np.uint64)

    def skipped(self, blocks: int) -> Stream:
        """The stream that starts this many blocks later."""
        return Stream(self.key, (self.counter + blocks) & MASK_128)

    def block(self, offset: int) -> tuple[int, int, int, int]:
        """One block."""
        counter = (self.counter + offset) & MASK_128
        return rounds(self.key, counter & MASK_64, counter >> 64)

    def blocks(self, offsets: np.ndarray) -> np.ndarray:
        """The blocks at these offsets, as rows of uint32."""
        if len(offsets) <= _FEW:
            return np.array([self.block(i) for i in offsets.tolist()], np.uint32).reshape(-1, 4)
        result = np.empty((len(offsets), 4), np.uint32)
        low, high = np.uint64(self.counter & MASK_64), np.uint64(self.counter >> 64)
        for start in range(0, len(offsets), _CHUNK):
            lows = offsets[start : start + _CHUNK].astype(np.uint64) + low
            for column, words in enumerate(rounds(self.key, lows, high + (lows < low))):
                result[start : start + _CHUNK, column] = words
        return result

    def words(self, count: int) -> np.ndarray:
        """The first words."""
        return self.blocks(np.arange(-(-count // 4))).ravel()[:count]

    def each_word(self) -> Iterator[int]:
        """The words, one at a time and without end."""
        return itertools.chain.from_iterable(map(self.block, itertools.count()))


def words_per_value(dtype: np.dtype) -> int:
    """How many words make one number."""
    return 2 if dtype.itemsize == 8 else 1


def to_uniform(words: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Numbers in [0, 1): the low bits of a word, or of two, are the digits of a fraction."""
    if dtype.itemsize == 8:
        high = (words[..., ::2] & 0xFFFFF).astype(np.int64)
        return (high << 32 | words[..., 1::2]) * 2.0**-52
    bits = _MANTISSA_BITS[dtype.name]
    return (words & (2**bits - 1)).astype(np.float32) * 2.0**-bits


def to_normal(words: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Standard normal numbers, by the Box-Muller transform of pairs of uniform ones."""
    uniform = to_uniform(words, dtype if dtype.itemsize == 8 else np.dtype(np.float32))
    radius = np.sqrt(-2 * np.log(np.maximum(uniform[..., ::2], 1e-7)))
    angle = (uniform[..., 1::2].astype(np.float64) * (2 * np.pi)).astype(uniform.dtype)
    uniform[..., ::2], uniform[..., 1::2] = np.sin(angle) * radius, np.cos(angle) * radius
    return uniform


class Lanes:
    """One stretch of a stream for each output, which reads as much of it as it needs."""

    def __init__(self, stream: Stream, starts: np.ndarray) -> None:
        self._stream, self._positions = stream, starts.copy()

    def next_blocks(self, lanes: np.ndarray) -> np.ndarray:
        """The next block of each of these lanes."""
        blocks = self._stream.blocks(self._positions[lanes])
        self._positions[lanes] += 1
        return blocks

    def source(self, convert: Callable[[np.ndarray, np.dtype], np.ndarray]) -> Callable[..., Any]:
        """A function that gives some lanes their next float64. It uses up a block from its end."""
        dtype = np.dtype(np.float64)
        held = np.empty((len(self._positions), 2), dtype)
        left = np.zeros(len(held), np.int8)

        def take(lanes: np.ndarray) -> np.ndarray:
            empty = lanes[left[lanes] == 0]
            held[empty], left[empty] = convert(self.next_blocks(empty), dtype), held.shape[1]
            left[lanes] -= 1
            return held[lanes, left[lanes]]

        return take
