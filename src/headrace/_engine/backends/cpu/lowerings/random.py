"""Stateless random numbers in float32. The stateful ops draw through these too."""

from __future__ import annotations

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.core.dtypes import DType, float32, uint64
from headrace._engine.ops._philox import AUTO_SELECT, PHILOX


def _lower_sampler(op_type: str, kernel: str) -> None:
    @lowers(op_type, by_value=(0, 3))
    def rule(
        b: Builder, shape: Buffer, key: Buffer, counter: Buffer, alg: Buffer, *, dtype: DType
    ) -> Buffer | None:
        if dtype is not float32 or shape.value is None or alg.value is None:
            return None
        if len(shape.shape) != 1 or (key.shape, counter.shape, alg.shape) != ((1,), (2,), ()):
            return None
        if (shape.value < 0).any() or alg.value.item() not in (PHILOX, AUTO_SELECT):
            return None
        result = b.allocate(shape.value.tolist(), dtype)
        b.emit(kernel, [result.size], [key, counter], [result])
        return result


_lower_sampler("StatelessRandomUniformV2", "random_uniform")
_lower_sampler("StatelessRandomNormalV2", "random_normal")
_lower_sampler("StatelessTruncatedNormalV2", "random_truncated_normal")


@lowers("StatelessRandomGetKeyCounter")
def _key_and_counter(b: Builder, seed: Buffer) -> list[Buffer] | None:
    if seed.shape != (2,):
        return None
    results = [b.allocate([1], uint64), b.allocate([2], uint64)]
    b.emit("random_key_counter", [seed.dtype.size], [seed], results)
    return results
