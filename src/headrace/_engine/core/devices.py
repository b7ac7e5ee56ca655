"""Device names, and the logical devices of this process."""

from __future__ import annotations

import re
from typing import Any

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


class _Placement:
    """How many logical CPUs there are. All of them share the host's cores and memory."""

    configuration: list[Any] | None = None
    is_fixed = False  # Once a program has seen the devices, they cannot change.
    is_soft = True
    allows_tensor_float_32 = False

    def devices(self) -> list[DeviceSpec]:
        self.is_fixed = True
        return [HOST.replace(device_index=i) for i in range(len(self.configuration or [None]))]

    def resolve(self, wanted: DeviceSpec) -> DeviceSpec:
        """The device that serves a request. With soft placement, the first one serves any."""
        spec = HOST.make_merged_spec(wanted)
        if spec == HOST or spec in self.devices():
            return spec
        if not self.is_soft:
            names = [each.to_string() for each in self.devices()]
            raise RuntimeError(f"There is no device {spec.to_string()}, only {names}.")
        return HOST


placement = _Placement()
