"""The TFE_ calls. A TFE_TensorHandle is an eager tensor."""

from __future__ import annotations

import operator
from typing import Any

from headrace._capi import building, sessions
from headrace._capi.building import Description
from headrace._capi.graphs import op_named
from headrace._capi.values import CTensor, Out, from_array, to_array
from headrace._engine.backends.session import refuse_timeout
from headrace._engine.core import dispatch, hooks
from headrace._engine.core.devices import HOST, DeviceSpec, placement
from headrace._engine.core.resources import ResourceStore
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import EagerTensor
from headrace._engine.formats.attr_values import read_attr

TFE_NewContextOptions = sessions.Options
TFE_ContextOptionsSetConfig = sessions.TF_SetConfig
TFE_ContextListDevices = sessions.TF_SessionListDevices
TFE_OpGetName = operator.attrgetter("op_type")
TFE_OpGetContext = operator.attrgetter("owner")
TFE_OpGetDevice = operator.attrgetter("device")
TFE_OpAddInput = building.TF_AddInput
TFE_OpAddInputList = building.TF_AddInputList


def __getattr__(name: str) -> Any:
    """Attributes are set just as they are for a node."""
    if name.startswith("TFE_OpSetAttr"):
        return getattr(building, name.replace("TFE_Op", "TF_"))
    raise AttributeError(name)


def TFE_ContextOptionsSetAsync(options: sessions.Options, enable: int) -> None:
    """A hint: an op has finished when TFE_Execute returns."""


def TFE_NewContext(options: sessions.Options) -> ResourceStore:
    refuse_timeout(getattr(options.config, "operation_timeout_in_ms", 0))
    return ResourceStore()


def TFE_ContextClearCaches(context: ResourceStore) -> None:
    """A context holds variables and no cache."""


def TFE_NewTensorHandle(tensor: CTensor) -> EagerTensor:
    return EagerTensor(*to_array(tensor))


def _valid(handle: EagerTensor | None) -> EagerTensor:
    if handle is None:
        raise ValueError("The tensor handle is NULL.")
    return handle


def TFE_TensorHandleResolve(handle: EagerTensor) -> CTensor:
    return from_array(_valid(handle)._value, handle.dtype)


def TFE_TensorHandleDataType(handle: EagerTensor) -> int:
    return handle.dtype.as_datatype_enum


def TFE_TensorHandleNumDims(handle: EagerTensor) -> int:
    return _valid(handle)._value.ndim


def TFE_TensorHandleNumElements(handle: EagerTensor) -> int:
    return _valid(handle)._value.size


def TFE_TensorHandleDim(handle: EagerTensor, index: int) -> int:
    if not 0 <= index < _valid(handle)._value.ndim:
        raise ValueError(f"A tensor of shape {handle.shape} has no dimension {index}.")
    return handle._value.shape[index]


def TFE_TensorHandleDeviceName(handle: EagerTensor) -> str:
    return _valid(handle).device


TFE_TensorHandleBackingDeviceName = TFE_TensorHandleDeviceName


def TFE_TensorHandleCopySharingTensor(handle: EagerTensor) -> EagerTensor:
    return _valid(handle)


def TFE_TensorHandleCopyToDevice(handle: EagerTensor, context: Any, device: str) -> EagerTensor:
    return hooks.move_tensor(_valid(handle), _existing(device))


def _existing(device: str) -> str:
    """The full name of a device. The C API places nothing softly."""
    spec = HOST.make_merged_spec(DeviceSpec.from_string(device))
    if spec.device_type == "CPU":
        return sessions.HOST_NAME
    if spec not in placement.devices(spec.device_type):
        names = [each.to_string() for each in placement.devices()]
        raise ValueError(f"There is no device {device!r}, only {names}.")
    placement.activate()
    return spec.to_string()


def TFE_NewOp(context: ResourceStore, op_type: str) -> Description:
    return Description(context, op_named(op_type).name)


def TFE_OpSetDevice(call: Description, device: str | None) -> None:
    call.device = DeviceSpec.from_string(device or "").to_string()


def _no_function(function: Any) -> None:
    raise NotImplementedError("An eager op cannot take a function through the C API.")


def _grouped(call: Description, args: Any, attrs: dict[str, Any]) -> list[Any]:
    """One value per input of the op. The items of a list may have been added one at a time."""
    if [isinstance(each, list) for each in call.inputs] == [arg.is_list for arg in args]:
        return call.inputs
    flat = call.flat_inputs()
    grouped: list[Any] = []
    for position, arg in enumerate(args):
        count = 1
        if arg.is_list:
            count = len(flat) - (len(args) - position - 1)
            count = attrs.get(arg.number_attr, len(attrs.get(arg.type_list_attr, ())) or count)
        grouped += [flat[:count]] if arg.is_list else flat[:1]
        flat = flat[count:]
    return grouped + flat


def TFE_Execute(call: Description, results: Out, count: Out) -> None:
    op = op_named(call.op_type)
    given = {name: read_attr(value, _no_function) for name, value in call.attrs.items()}
    device = _existing(call.device) if call.device else placement.default
    with override(state, graph=None, recorders=(), store=call.owner, device=device):
        inputs, attrs = dispatch.match_call(op, _grouped(call, op.signature.inputs, given), given)
        if (needed := len(op.signature.output_dtypes(attrs))) > count[0]:
            raise ValueError(f"{op.name} has {needed} outputs, but there is room for {count[0]}.")
        with override(state, allows_fallback=not call.device):
            results += dispatch.apply(op, inputs, attrs)
    count[0] = len(results)
    call.inputs = []  # The op can be given new inputs and run again.
