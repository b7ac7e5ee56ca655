"""Rounding to a grid of few levels."""

from headrace._engine.backends.xla.lowerings._arrays import lower_as_kernels

for _range in ("Args", "Vars", "VarsPerChannel"):
    lower_as_kernels(f"FakeQuantWithMinMax{_range} FakeQuantWithMinMax{_range}Gradient")
lower_as_kernels("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4 QuantizeAndDequantizeV4Grad")
lower_as_kernels("QuantizeAndDequantizeV3", static=(3,))
lower_as_kernels("QuantizeV2 Dequantize")
