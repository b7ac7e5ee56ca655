"""Operators that convolve, which Fourier transforms apply quickly."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined
from headrace._engine.ops._numeric import cast, size_along, sizes_between, transposed
from headrace._engine.ops._rules import conjugate
from headrace._engine.ops.complex_numbers import complex_type
from headrace._engine.ops.fourier import transform
from headrace.linalg._operators.base import Hint, Structured, kept, settled

__all__ = [
    "LinearOperatorCirculant", "LinearOperatorCirculant2D", "LinearOperatorCirculant3D",
    "LinearOperatorToeplitz",
]  # fmt: skip


def _complex(x: Any) -> Tensor:
    return cast(convert_to_tensor(x), complex_type(x.dtype))


class _Circulant(Structured):
    """Circular convolutions over `block_depth` axes, given by their spectra."""

    block_depth: int

    def __init__(
        self,
        spectrum: Any,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        self._spectrum = kept(spectrum)
        self._spectrum.shape.with_rank_at_least(self.block_depth)
        is_real = not self._spectrum.dtype.is_complex
        is_self_adjoint = settled("is_self_adjoint", is_self_adjoint, is_real or None)
        is_square = settled("is_square", is_square, True)
        super().__init__(
            input_output_dtype,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    spectrum = property(lambda self: self._spectrum)
    block_shape = property(lambda self: self._spectrum.shape[-self.block_depth :])

    def block_shape_tensor(self) -> Tensor:
        """The sizes of the axes that are convolved."""
        return sizes_between(self._spectrum, -self.block_depth, None)

    def convolution_kernel(self, name: str = "convolution_kernel") -> Tensor:
        """What the operator convolves with: the inverse transform of the spectrum."""
        with op_scope(name, name):
            return cast(transform("IFFT", self.block_depth)(_complex(self._spectrum)), self.dtype)

    def assert_hermitian_spectrum(self, name: str = "assert_hermitian_spectrum") -> Any:
        """An op that fails unless the kernel is real."""
        kernel = transform("IFFT", self.block_depth)(_complex(self._spectrum))
        noise = float(np.finfo(kernel.dtype.numpy).eps) * tf.cast(
            self._size(-1), kernel.dtype.real_dtype
        )
        return self._assert(tf.abs(tf.math.imag(kernel)) < noise, "real", name)

    def _layout(self) -> Any:
        size = math.prod(size_along(self._spectrum, -1 - i) for i in range(self.block_depth))
        return [sizes_between(self._spectrum, None, -self.block_depth)], size, size

    def _flat_spectrum(self) -> Tensor:
        return tf.reshape(self._spectrum, self.shape_tensor()[:-1])

    def _filtered(self, x: Tensor, adjoint: bool, combine: Callable[..., Tensor]) -> Tensor:
        depth, columns = self.block_depth, transposed(_complex(x))
        spectrum = tf.expand_dims(
            cast(convert_to_tensor(self._spectrum), columns.dtype), -1 - depth
        )
        blocks = tf.reshape(
            columns, joined(sizes_between(columns, None, -1), self.block_shape_tensor())
        )
        spectra = combine(
            transform("FFT", depth)(blocks), conjugate(spectrum) if adjoint else spectrum
        )
        flat = joined(sizes_between(spectra, None, -depth), [self._size(-1)])
        return cast(transposed(tf.reshape(transform("IFFT", depth)(spectra), flat)), self.dtype)

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._filtered(x, adjoint, operator.mul)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self._filtered(rhs, adjoint, operator.truediv)

    def _eigvals(self) -> Tensor:
        return self._flat_spectrum()

    def _determinant(self) -> Tensor:
        return cast(tf.reduce_prod(self._flat_spectrum(), -1), self.dtype)

    def _log_abs_determinant(self) -> Tensor:
        return cast(tf.reduce_sum(tf.math.log(tf.abs(self._flat_spectrum())), -1), self.dtype)

    def _diag_part(self) -> Tensor:
        mean = cast(tf.reduce_mean(self._flat_spectrum(), -1, keepdims=True), self.dtype)
        return tf.broadcast_to(mean, self.shape_tensor()[:-1])


class LinearOperatorCirculant(_Circulant):
    """Circulant matrices, given by the Fourier transforms of their first columns."""

    block_depth = 1


class LinearOperatorCirculant2D(_Circulant):
    """Circular convolutions of flattened images, given by their 2-D spectra."""

    block_depth = 2


class LinearOperatorCirculant3D(_Circulant):
    """Circular convolutions of flattened volumes, given by their 3-D spectra."""

    block_depth = 3


class LinearOperatorToeplitz(Structured):
    """Square matrices with constant diagonals. The corner comes from `col`, not from `row`."""

    def __init__(
        self,
        col: Any,
        row: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorToeplitz",
    ) -> None:
        self._col, self._row = kept(col), kept(row)
        self._col.shape.with_rank_at_least(1)[-1:].assert_is_compatible_with(self._row.shape[-1:])
        is_square = settled("is_square", is_square, True)
        super().__init__(
            self._col.dtype,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    col = property(lambda self: self._col)
    row = property(lambda self: self._row)

    def _layout(self) -> Any:
        size = size_along(self._col, -1)
        return [sizes_between(x, None, -1) for x in (self._col, self._row)], size, size

    def _wrapped(self) -> Tensor:
        """The first column of a circulant matrix that has this one in its corner."""
        col, row = self._broadcast(self._col[..., None], self._row[..., None])
        return tf.concat([col, row[..., :0:-1, :]], -2)[..., 0]

    def _to_dense(self) -> Tensor:
        steps = tf.range(self._size(-1))
        return tf.gather(
            self._wrapped(), (steps[:, None] - steps) % (2 * self._size(-1) - 1), axis=-1
        )

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        circulant = LinearOperatorCirculant(tf.signal.fft(_complex(self._wrapped())), self.dtype)
        padded = tf.concat([x, tf.zeros_like(x[..., 1:, :])], -2)
        return circulant.matmul(padded, adjoint)[..., : self._size(-1), :]
