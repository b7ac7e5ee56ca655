"""Device names, and the logical devices of this process."""

from __future__ import annotations

import os
import re
from typing import Any

from headrace import _native
from headrace._engine.core import hooks
from headrace._engine.core.state import State

_FIELDS = ("job", "replica", "task", "device_type", "device_index")
_DEVICE = re.compile(r"(?:device:(\w+)|(cpu|gpu|tpu))(?::(\d+|\*))?", re.IGNORECASE)


class DeviceSpec:
    """A device name such as `/job:worker/replica:0/task:1/device:GPU:0`. Any part may be None."""

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        self.job = job
        self.replica, self.task, self.device_index = (
            None if n is None else int(n) for n in (replica, task, device_index)
        )
        self.device_type = (
            device_type.upper() if device_type in ("cpu", "gpu", "tpu") else device_type
        )

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        """Parse a name. `CPU:0` is short for `/device:CPU:0`."""
        fields: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            key, _, value = part.partition(":")
            if key == "job" or (key in ("replica", "task") and value.isdigit()):
                fields[key] = value
            elif (match := _DEVICE.fullmatch(part)) and "device_type" not in fields:
                fields["device_type"] = match[1] or match[2].upper()
                fields["device_index"] = None if match[3] == "*" else match[3]
            else:
                raise ValueError(f"Unknown attribute {part!r} in the device name {spec!r}.")
        return cls(**fields)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        """The same as `from_string`."""
        return self.from_string(spec)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        """A copy with some parts changed."""
        return type(self)(**{name: getattr(self, name) for name in _FIELDS} | kwargs)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """A copy in which the parts that `dev` has replace these."""
        return self.replace(**{n: getattr(dev, n) for n in _FIELDS if getattr(dev, n) is not None})

    def to_string(self) -> str:
        """The name in its full form."""
        text = "".join(
            f"/{n}:{getattr(self, n)}" for n in _FIELDS[:3] if getattr(self, n) is not None
        )
        index = "*" if self.device_index is None else self.device_index
        return text if self.device_type is None else f"{text}/device:{self.device_type}:{index}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())

    def __repr__(self) -> str:
        return f"DeviceSpec({self.to_string()!r})"


HOST = DeviceSpec("localhost", 0, 0, "CPU", 0)
HOST_NAME = HOST.to_string()
ACCELERATORS = ("GPU", "TPU")


def is_accelerator(name: str) -> bool:
    """Whether a full device name is that of a GPU or a TPU core."""
    return "/device:GPU:" in name or "/device:TPU:" in name


class _Placement:
    """The logical devices, and how they are chosen. Logical CPUs share the cores and the memory."""

    configuration: list[Any] | None = None  # Of the CPU.
    is_fixed = False  # Once a program has seen the devices, they cannot change.
    is_soft = True
    is_active = False  # Until an accelerator is in use, no op has to think about its device.
    wants_xla = False  # Whether every function asks for XLA.
    is_deterministic = False
    allows_tensor_float_32 = False
    default: str | None = None  # The accelerator for whatever names no device.

    def __init__(self) -> None:
        # An accelerator is its kind and its physical index.
        self.hidden: set[tuple[str, int]] = set()
        self.splits: dict[tuple[str, int], list[Any]] = {}

    def activate(self) -> None:
        """Make eager ops look at their device scope and at where their inputs are."""
        if not self.is_active:
            self.is_active = True
            _native.watch_devices()

    def physical_indices(self, kind: str) -> list[int]:
        """The physical device of each logical one of a kind."""
        if kind == "CPU":
            indices = [0] * len(self.configuration or [None])
        else:
            count = hooks.count_devices(kind) if kind in ACCELERATORS else 0
            shown = [index for index in range(count) if (kind, index) not in self.hidden]
            indices = [i for i in shown for _ in self.splits.get((kind, i), [None])]
        self.is_fixed |= bool(indices)
        return indices

    def devices(self, kind: str | None = None) -> list[DeviceSpec]:
        """The logical devices, or those of one kind. Only a search for accelerators loads JAX."""
        return [
            HOST.replace(device_type=each, device_index=index)
            for each in (("CPU", *ACCELERATORS) if kind is None else (kind,))
            for index in range(len(self.physical_indices(each)))
        ]

    def resolve(self, wanted: DeviceSpec) -> DeviceSpec:
        """The device that serves a request. With soft placement, the nearest one does."""
        spec = HOST.make_merged_spec(wanted)
        if spec == HOST:
            return spec
        found = self.devices(spec.device_type)
        if spec in found:
            return spec
        if not self.is_soft:
            names = [each.to_string() for each in self.devices()]
            raise RuntimeError(f"There is no device {spec.to_string()}, only {names}.")
        if not found or spec.device_type == "CPU":
            return HOST
        return next((each for each in found if each.device_index == spec.device_index), found[0])


placement = _Placement()

if _default := os.environ.get("HEADRACE_DEFAULT_DEVICE"):
    _name = HOST.make_merged_spec(DeviceSpec.from_string(_default)).to_string()
    if _name != HOST_NAME:
        if not is_accelerator(_name):
            raise ValueError(f"HEADRACE_DEFAULT_DEVICE must name a GPU or a TPU, got {_default!r}.")
        State.device = placement.default = _name
        placement.activate()
