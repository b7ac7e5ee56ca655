"""An op's inputs, outputs and attributes, and how a call is matched against them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, REQUIRED, Attr, as_attr
from headrace._engine.core.convert import convert_to_tensor, find_dtype
from headrace._engine.core.dtypes import DType
from headrace._engine.core.tensor import Tensor

Attrs = dict[str, Any]


class DTypeMismatchError(TypeError):
    """An input has a dtype that the op cannot take. Eager mode reports it as a failed op."""


class Arg(NamedTuple):
    """One input or output, which is a tensor or a list of tensors."""

    name: str
    dtype: DType | None = None  # A fixed dtype, or else:
    type_attr: str | None = None  # the attribute that holds the dtype, or else:
    type_list_attr: str | None = None  # the attribute that holds one dtype per tensor.
    number_attr: str | None = None  # The attribute that holds the length of a list of one dtype.
    is_ref: bool = False  # TensorFlow 1's mutable tensors.

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def dtypes(self, attrs: Attrs) -> Sequence[DType]:
        """The dtype of each tensor."""
        if self.type_list_attr:
            return attrs[self.type_list_attr]
        dtype = self.dtype or attrs[self.type_attr or ""]
        return (dtype,) * attrs[self.number_attr] if self.number_attr else (dtype,)


def _parse_arg(text: str) -> Arg:
    name, _, kind = (part.strip() for part in text.partition(":"))
    is_ref = kind.startswith("Ref(")
    kind = kind[4:-1] if is_ref else kind
    if kind.startswith("*"):
        return Arg(name, type_list_attr=kind[1:], is_ref=is_ref)
    count, _, kind = (part.strip() for part in kind.rpartition("*"))
    fixed = dtypes._BY_KEY.get(kind)
    return Arg(name, fixed, None if fixed else kind, None, count or None, is_ref)


class Signature:
    """Parsed from text such as `values: N * T, axis: int32, rest: *Tlist -> output: T`."""

    def __init__(self, text: str, attrs: dict[str, Any]) -> None:
        self.inputs, self.outputs = (
            tuple(_parse_arg(arg) for arg in side.split(",") if arg.strip())
            for side in text.split("->")
        )
        self.attrs = {name: as_attr(declared) for name, declared in attrs.items()}
        for arg in self.inputs + self.outputs:
            implied = {
                arg.type_attr: "type",
                arg.type_list_attr: "list(type)",
                arg.number_attr: "int",
            }
            for name, kind in implied.items():
                if name:
                    self.attrs.setdefault(name, Attr(kind))
        self.defaults = {
            name: None if attr.default is None else attr.normalize(attr.default)
            for name, attr in self.attrs.items()
            if attr.default is not REQUIRED
        }
        self.has_list_inputs = any(arg.is_list for arg in self.inputs)
        self.has_one_output = len(self.outputs) == 1 and not self.outputs[0].is_list

    def normalize_attrs(self, given: Attrs) -> Attrs:
        """Convert the caller's attributes. None asks for the default; `_names` pass as they are."""
        attrs = {}
        for name, value in given.items():
            if name in self.attrs:
                if value is not None:
                    attrs[name] = self._normalize(name, value)
            elif name.startswith("_"):
                attrs[name] = value
            else:
                raise TypeError(f"it has no attribute {name!r}, only {sorted(self.attrs)}.")
        return attrs

    def _normalize(self, name: str, value: Any) -> Any:
        try:
            return self.attrs[name].normalize(value)
        except (TypeError, ValueError) as error:
            cls = DTypeMismatchError if isinstance(value, DType) else type(error)
            raise cls(f"attribute {name!r}: {error}.") from None

    def complete_attrs(self, attrs: Attrs) -> Attrs:
        """Add the defaults, and check that nothing is missing."""
        attrs = self.defaults | attrs
        if not attrs.keys() >= self.attrs.keys():
            raise TypeError(f"missing attributes {sorted(self.attrs.keys() - attrs.keys())}.")
        return attrs

    def convert_inputs(self, args: Sequence[Any], attrs: Attrs, scope: str = "") -> list[Tensor]:
        """Convert one value per input to a flat list of tensors, and infer `attrs` from them."""
        if len(args) != len(self.inputs):
            listed = ", ".join(arg.name for arg in self.inputs)
            raise TypeError(f"it takes {len(self.inputs)} inputs ({listed}), got {len(args)}.")
        groups = []
        for arg, value in zip(self.inputs, args, strict=True):
            if arg.is_list and not isinstance(value, (list, tuple)):
                if not hasattr(value, "__iter__") or isinstance(value, (str, bytes)):
                    raise TypeError(f"input {arg.name!r} must be a list, got {value!r}.")
                value = list(value)
            # Tensors settle a shared dtype first, so that plain numbers adapt to them.
            if arg.type_attr and arg.type_attr not in attrs:
                dtype = value.dtype if isinstance(value, Tensor) else find_dtype(value)
                if dtype is not None and not self._is_made_of_indices(arg, value, dtype):
                    attrs[arg.type_attr] = self._normalize(arg.type_attr, dtype)
                elif dtype is not None:
                    attrs[arg.type_attr] = self.defaults[arg.type_attr]
            groups.append(value)
        flat: list[Tensor] = []
        for arg, value in zip(self.inputs, groups, strict=True):
            name = scope and scope + arg.name
            if arg.type_list_attr:
                flat += self._convert_mixed(arg, value, attrs, name)
            elif arg.number_attr:
                if attrs.setdefault(arg.number_attr, len(value)) != len(value):
                    raise ValueError(
                        f"input {arg.name!r} must have {attrs[arg.number_attr]} items."
                    )
                names = [name and f"{name}_{i}" for i in range(len(value))]
                flat += [self._convert(arg, v, attrs, n) for v, n in zip(value, names, strict=True)]
            else:
                flat.append(self._convert(arg, value, attrs, name))
        return flat

    def _is_made_of_indices(self, arg: Arg, value: Any, dtype: DType) -> bool:
        """Whether this is a list of sizes with float tensors in it, which TensorFlow casts."""
        is_list = isinstance(value, (list, tuple)) and not arg.is_list
        wants_indices = is_list and self.attrs[arg.type_attr or ""] is INDEX_TYPE
        return wants_indices and dtype.is_floating

    def _convert(self, arg: Arg, value: Any, attrs: Attrs, name: str) -> Tensor:
        key = arg.type_attr or ""
        wanted = arg.dtype or attrs.get(key)
        if not isinstance(value, Tensor):
            name = name and name + "/"  # The final slash makes a name absolute.
            if type(value) is np.ndarray and value.dtype.kind == "f":
                # TensorFlow takes sizes and axes as floats too, as in `np.ones(rank)`.
                value = value.astype(np.int32) if self.attrs.get(key) is INDEX_TYPE else value
            if wanted is not None and not hasattr(value, "__tf_tensor__"):
                value = convert_to_tensor(value, wanted, name=name)
            else:
                value = convert_to_tensor(value, None, self._preferred(key, value), name)
        if wanted is None:
            attrs[key] = self._normalize(key, value.dtype)
        elif value.dtype is not wanted:
            peers = [other.name for other in self.inputs if key and other.type_attr == key]
            reason = f" to match {peers[0]!r}" if peers and peers[0] != arg.name else ""
            raise DTypeMismatchError(
                f"input {arg.name!r} has type {value.dtype.name}, but must be {wanted.name}"
                f"{reason}. Convert one of them with tf.cast."
            )
        return value

    def _preferred(self, type_attr: str, value: Any) -> DType | None:
        """The dtype that a plain Python value should take when no tensor decides it."""
        attr = self.attrs.get(type_attr)
        if attr is None or hasattr(value, "dtype"):
            return None
        if isinstance(value, (list, tuple)) and not value and attr.allowed is dtypes.INDICES:
            return dtypes.int32
        default = self.defaults.get(type_attr)
        return default if default not in (dtypes.int32, dtypes.bool) else None

    def _convert_mixed(self, arg: Arg, values: Any, attrs: Attrs, name: str) -> list[Tensor]:
        key = arg.type_list_attr or ""
        wanted = attrs.get(key) or (None,) * len(values)
        if len(wanted) != len(values):
            raise ValueError(f"input {arg.name!r} must have {len(wanted)} items.")
        tensors = [
            convert_to_tensor(value, dtype, name=name and f"{name}_{i}/")
            for i, (value, dtype) in enumerate(zip(values, wanted, strict=True))
        ]
        attrs[key] = self._normalize(key, [tensor.dtype for tensor in tensors])
        return tensors

    def output_dtypes(self, attrs: Attrs) -> list[DType]:
        """The dtype of each output tensor."""
        return [dtype for arg in self.outputs for dtype in arg.dtypes(attrs)]

    def group_inputs(self, flat: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
        """Regroup a flat list into one value per input, with a list for each list input."""
        return group(self.inputs, flat, attrs) if self.has_list_inputs else flat

    def flatten_outputs(self, result: Any) -> list[Any]:
        """Flatten what a rule returns: one value per output, with a list for each list output."""
        if len(self.outputs) <= 1:
            return [result] if self.has_one_output else list(result) if self.outputs else []
        flat: list[Any] = []
        for arg, value in zip(self.outputs, result, strict=True):
            flat += value if arg.is_list else [value]
        return flat


def group(args: Sequence[Arg], flat: Sequence[Any], attrs: Attrs) -> list[Any]:
    """Regroup a flat list into one value per argument."""
    grouped, start = [], 0
    for arg in args:
        count = len(arg.dtypes(attrs)) if arg.is_list else 1
        grouped.append(list(flat[start : start + count]) if arg.is_list else flat[start])
        start += count
    return grouped
