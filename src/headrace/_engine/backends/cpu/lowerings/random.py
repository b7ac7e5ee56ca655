"""Stateless integers and floats. The stateful ops draw through these too."""

from __future__ import annotations

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.core.dtypes import DType, float32, float64, uint64
from headrace._engine.ops._philox import AUTO_SELECT, PHILOX


def _result(b: Builder, dtype: DType, *inputs: Buffer) -> Buffer | None:
    """The buffer to draw into, or None if the shape, key, counter or algorithm will not do."""
    shape, key, counter, alg = inputs
    if shape.value is None or alg.value is None or len(shape.shape) != 1:
        return None
    if (key.shape, counter.shape, alg.shape) != ((1,), (2,), ()):
        return None
    if (shape.value < 0).any() or alg.value.item() not in (PHILOX, AUTO_SELECT):
        return None
    return b.allocate(shape.value.tolist(), dtype)


def _lower_sampler(op_type: str, kernels: dict[DType, str]) -> None:
    @lowers(op_type, by_value=(0, 3))
    def rule(b: Builder, *inputs: Buffer, dtype: DType) -> Buffer | None:
        result = _result(b, dtype, *inputs) if dtype in kernels else None
        if result is not None:
            b.emit(kernels[dtype], [result.nbytes // 4], inputs[1:3], [result])
        return result


_lower_sampler("StatelessRandomUniformV2", {float32: "random_uniform", float64: "random_uniform64"})
_lower_sampler("StatelessRandomNormalV2", {float32: "random_normal", float64: "random_normal64"})
_lower_sampler("StatelessTruncatedNormalV2", {float32: "random_truncated_normal"})


@lowers("StatelessRandomUniformFullIntV2", "StatelessRandomUniformIntV2", by_value=(0, 3))
def _integers(b: Builder, *inputs: Buffer, dtype: DType) -> Buffer | None:
    result, bounds = _result(b, dtype, *inputs[:4]), inputs[4:]
    if result is None or any(bound.shape for bound in bounds) or (bounds and dtype.is_unsigned):
        return None
    b.emit("random_words", [result.nbytes // 4], inputs[1:3], [result])
    if not bounds:
        return result
    bounded = b.allocate(result.shape, dtype)
    b.emit("random_bound", [result.size, dtype.size], [result, *bounds], [bounded], in_place=True)
    return bounded


@lowers("StatelessRandomGetKeyCounter")
def _key_and_counter(b: Builder, seed: Buffer) -> list[Buffer] | None:
    if seed.shape != (2,):
        return None
    results = [b.allocate([1], uint64), b.allocate([2], uint64)]
    b.emit("random_key_counter", [seed.dtype.size], [seed], results)
    return results
