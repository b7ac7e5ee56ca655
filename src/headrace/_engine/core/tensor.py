"""Tensors: values in eager mode, and the stand-ins for values in a graph."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from sys import getrefcount
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.devices import HOST_NAME
from headrace._engine.core.dtypes import DType
from headrace._engine.core.errors import OperatorNotAllowedInGraphError
from headrace._engine.core.operators import Operators
from headrace._engine.core.shape import TensorShape, as_shape

if TYPE_CHECKING:
    from headrace._engine.core.graph import Graph, Operation

# From 3.14 on, Python borrows references without counting them, so counts prove nothing.
_WORTH_HANDING_OVER = 1 << 16 if sys.version_info < (3, 14) else math.inf
_new_object = object.__new__


class Contents(NamedTuple):
    """What a handle stands for: a variable's value, or each element of a tensor list."""

    shape: TensorShape
    dtype: DType


class Tensor(Operators):
    """An immutable array of one dtype."""

    __module__ = "headrace._alias.tensorflow.python.framework"  # Keras looks at this.
    __slots__ = ("__dict__", "__weakref__", "dtype")
    dtype: DType
    shape: TensorShape
    contents: Contents | None = None  # Known for some resource and variant tensors.

    if TYPE_CHECKING:
        # Functions return "a Tensor", so editors must see here what eager or symbolic ones have.
        device: Any
        graph: Any
        name: Any
        op: Any

        def numpy(self) -> Any: ...
        def eval(self, feed_dict: Any = None, session: Any = None) -> Any: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray: ...
        def __float__(self) -> float: ...
        def __index__(self) -> int: ...
        def __int__(self) -> int: ...

    def get_shape(self) -> TensorShape:
        """The static shape."""
        return self.shape

    @property
    def ndim(self) -> int | None:
        """The rank, or None if it is unknown."""
        return self.shape.rank

    def set_shape(self, shape: Any) -> None:
        """Declare more about the shape. Raises ValueError if it contradicts what is known."""
        self.shape.assert_is_compatible_with(shape)

    @property
    def _type_spec(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype)

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        return self

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return bool(self.numpy())

    __nonzero__ = __bool__  # Libraries copy both to their own kinds of tensor.

    def __copy__(self) -> Tensor:
        return self


class EagerTensor(Tensor):
    """A tensor that holds its value: an array of any strides that nobody writes to."""

    __slots__ = ("_value",)
    device = HOST_NAME
    backing_device = property(lambda self: self.device)
    _array: Any = property(lambda self: self._value)  # The value, wherever it is.

    def __init__(self, value: np.ndarray, dtype: DType) -> None:
        self._value = value
        self.dtype = dtype

    @property
    def shape(self) -> TensorShape:  # type: ignore[override]
        """The shape, which is fully known."""
        shape = _new_object(TensorShape)  # This is `TensorShape.of`, without the cost of a call.
        shape.sizes = self._value.shape
        return shape

    def numpy(self) -> Any:
        """A copy of the value as a NumPy array, or as a scalar if the rank is 0."""
        value = self._value
        # In `f(x).numpy()` nothing else can reach the tensor or its array, so no copy is needed.
        if (
            value.nbytes >= _WORTH_HANDING_OVER
            and getrefcount(self) == 2
            and getrefcount(value) == 3
        ):
            flags = value.flags
            if flags.owndata and flags.carray and self.__weakref__ is None:  # type: ignore[attr-defined]
                return value
        return value.copy() if value.ndim else value[()]

    _numpy = numpy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            view = np.asarray(self._value, dtype, copy=False).view()
            view.flags.writeable = False
            return view
        return np.array(self._value, dtype, order="C")

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        # Some consumers ignore the read-only flag, so memory is shared only on request.
        if not self.dtype.is_numpy_compatible or self._value.dtype.kind not in "biufc":
            raise BufferError(f"DLPack cannot export a {self.dtype.name} tensor. Use tf.cast.")
        given = {key: value for key, value in options.items() if value is not None}
        return self.__array__(copy=copy).__dlpack__(**given)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._value.__dlpack_device__()

    def __len__(self) -> int:
        if not self._value.ndim:
            raise TypeError("Scalar tensor has no `len()`.")
        return len(self._value)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._value.ndim:
            raise TypeError("Cannot iterate over a scalar tensor.")
        return super().__iter__()

    def _scalar(self) -> Any:
        if self._value.size != 1:
            raise TypeError(f"Only a tensor with one element is a number; shape is {self.shape}.")
        return self._value.item()

    def __bool__(self) -> bool:
        return bool(self._value)

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __round__(self, ndigits: int | None = None) -> Tensor:
        return EagerTensor(np.asarray(np.round(self._value, ndigits or 0)), self.dtype)

    def __index__(self) -> int:
        return self._value.__index__()

    def __format__(self, format_spec: str) -> str:
        if self._value.ndim == 0 and self.dtype.is_numpy_compatible:
            return format(_plain(self._value[()]), format_spec)
        return format(self._value, format_spec)

    def _text(self, show: Any) -> str:
        if not self.dtype.is_numpy_compatible:
            return f"<{type(self._value.flat[0]).__name__}>" if self._value.size else "[]"
        text = show(self._value if self._value.ndim else self._value[()])
        return f"\n{text}" if "\n" in text else text

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(str)}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        text = self._text(repr if self._value.ndim else lambda scalar: repr(_plain(scalar)))
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={text}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.dtype.is_numpy_compatible:
            raise TypeError(f"A {self.dtype.name} tensor cannot be pickled.")
        return EagerTensor, (self._value, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> EagerTensor:
        return self

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Not available in eager mode: use `numpy()`."""
        raise NotImplementedError("eval() needs a graph and a Session. Use .numpy() instead.")


class DeviceTensor(EagerTensor):
    """An eager tensor whose value is on a GPU or a TPU. Reading `_value` fetches it."""

    __slots__ = ("_array", "device")

    def __init__(self, array: Any, dtype: DType, device: str) -> None:
        self._array, self.dtype, self.device = array, dtype, device

    @property
    def _value(self) -> np.ndarray:  # type: ignore[override]
        return np.asarray(self._array)

    @property
    def shape(self) -> TensorShape:  # type: ignore[override]
        """The shape, which is fully known."""
        return TensorShape.of(self._array.shape)

    def __len__(self) -> int:
        return self._array.shape[0] if self._array.ndim else super().__len__()

    def __iter__(self) -> Iterator[Tensor]:
        return Tensor.__iter__(self) if self._array.ndim else super().__iter__()


def _plain(scalar: Any) -> Any:
    return scalar.item() if isinstance(scalar, np.generic) else scalar


class SymbolicTensor(Tensor):
    """One output of a node in a graph."""

    __slots__ = ("known", "op", "shape", "value_index")

    def __init__(self, op: Operation, value_index: int, dtype: DType, shape: TensorShape) -> None:
        self.op = op
        self.value_index = value_index
        self.dtype = dtype
        self.shape = shape
        # The value if it is known while building. See `static.py`.
        self.known: np.ndarray | None = None

    @property
    def graph(self) -> Graph:
        """The graph that holds this tensor."""
        return self.op.graph

    @property
    def name(self) -> str:
        """The node's name and the output's index, as in `dense/MatMul:0`."""
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        """The device that the node asks for."""
        return self.op.device

    def consumers(self) -> list[Operation]:
        """The nodes that read this tensor."""
        return self.graph.consumers_of(self)

    def set_shape(self, shape: Any) -> None:
        """Declare more about the shape. Raises ValueError if it contradicts what is known."""
        self.shape = self.shape.merge_with(shape)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Compute this tensor in `session`, or else in the default Session."""
        return self.graph.run_in_session(self, feed_dict, session)

    def _has_no_value(self, action: str) -> str:
        where = "in a tf.function" if self.graph.building_function else "in a graph"
        return f"{action} is not allowed {where}: {self.name!r} is symbolic and has no value yet."

    def __bool__(self) -> bool:
        raise OperatorNotAllowedInGraphError(
            self._has_no_value("Using a symbolic `tf.Tensor` as a Python `bool`")
            + " Use tf.cond or tf.where, or let AutoGraph convert this code."
        )

    def __int__(self) -> int:
        # More values are known here than in TensorFlow, and Keras calls int() on any that is.
        if self.known is None or self.known.shape != () or self.known.item() is None:
            raise TypeError(self._has_no_value("int()") + " Use tf.cast.")
        return int(self.known)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise NotImplementedError(
            self._has_no_value("Converting a symbolic tf.Tensor to a NumPy array")
            + " Use TensorFlow ops in place of the NumPy call."
        )

    def __len__(self) -> int:
        raise TypeError(self._has_no_value("len()") + " Use x.shape[0] or tf.shape(x)[0].")

    def __iter__(self) -> Iterator[Tensor]:
        sizes = self.shape.sizes
        if sizes == ():
            raise TypeError("Cannot iterate over a scalar tensor.")
        if sizes is None or sizes[0] is None:
            raise OperatorNotAllowedInGraphError(
                self._has_no_value("Iterating over a symbolic `tf.Tensor` of unknown length")
                + " Use tf.map_fn or tf.while_loop."
            )
        return (self[index] for index in range(sizes[0]))

    def __getattr__(self, name: str) -> Any:
        hint = ""
        if name == "numpy":
            hint = (
                " " + self._has_no_value("Reading a value") + " Return the tensor, or use tf.print."
            )
        raise AttributeError(f"'SymbolicTensor' object has no attribute {name!r}.{hint}")

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.shape.sizes is None else f", shape={self.shape}"
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'


class TensorSpec(TypeSpec):
    """The shape and dtype of a tensor, and optionally a name."""

    _is_composite = False

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self.name = name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        """The spec of a tensor."""
        if isinstance(tensor, SymbolicTensor):
            name = name or tensor.op.name
        elif not isinstance(tensor, Tensor):
            raise ValueError(f"`tensor` should be a tf.Tensor, got {type(tensor).__name__}.")
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        """A spec with the shape and dtype of another."""
        return cls(spec.shape, spec.dtype, name or spec.name)

    @property
    def value_type(self) -> type:
        """The Python class of the values."""
        return Tensor

    @property
    def _component_specs(self) -> TensorSpec:
        return self

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.name

    def _compared(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    def _to_components(self, value: Any) -> Any:
        return value

    def _from_components(self, components: Any) -> Any:
        return components

    def _batch(self, batch_size: int | None) -> TensorSpec:
        return TensorSpec(TensorShape([batch_size]) + self.shape, self.dtype)

    def _unbatch(self) -> TensorSpec:
        if self.shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1.")
        return TensorSpec(self.shape[1:], self.dtype)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether a spec, tensor or array has this dtype and a compatible shape."""
        other = spec_or_value
        if not isinstance(other, (TensorSpec, Operators, np.ndarray, np.generic)):
            return False
        return self.dtype == other.dtype and self.shape.is_compatible_with(other.shape)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
