"""Image files, as the contents of string tensors."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import float32, int32, uint8
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.image._colors import convert_image_dtype

__all__ = [
    "decode_and_crop_jpeg", "decode_bmp", "decode_gif", "decode_image", "decode_jpeg", "decode_png",
    "decode_webp", "encode_jpeg", "encode_png", "extract_jpeg_shape", "is_jpeg",
]  # fmt: skip


def _given(**attrs: Any) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if value is not None}


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Decode any known format. GIF and WebP get an axis of frames if `expand_animations`."""
    with op_scope(name, "decode_image"):
        direct = dtypes.as_dtype(dtype) in (uint8, dtypes.uint16, float32)
        attrs = _given(channels=channels, expand_animations=expand_animations)
        image = raw.DecodeImage(contents, dtype=dtype if direct else dtypes.uint16, **attrs)
        return image if direct else convert_image_dtype(image, dtype)


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decode a JPEG file, shrunk by `ratio`. With 0 channels, the file decides their number."""
    attrs = _given(
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )
    return raw.DecodeJpeg(contents, name=name, **attrs)


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The part `[top, left, height, width]` of a JPEG file."""
    attrs = _given(
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )
    return raw.DecodeAndCropJpeg(contents, crop_window, name=name, **attrs)


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """Decode a PNG file to uint8 or uint16."""
    return raw.DecodePng(contents, name=name, **_given(channels=channels, dtype=dtype))


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """Decode a GIF file to `[frames, height, width, 3]`."""
    return raw.DecodeGif(contents, name=name)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """Decode a BMP file."""
    return raw.DecodeBmp(contents, name=name, **_given(channels=channels))


def decode_webp(
    contents: Any, channels: int = 0, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """Decode a WebP file to `[frames, height, width, channels]`."""
    return raw.DecodeWebP(contents, name=name, **_given(channels=channels, dtype=dtype))


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG file of a grey or RGB uint8 image."""
    attrs = _given(
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
    )
    return raw.EncodeJpeg(image, name=name, **attrs)


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """A PNG file of each uint8 or uint16 image."""
    return raw.EncodePng(image, compression=compression, name=name)


def extract_jpeg_shape(contents: Any, output_type: Any = int32, name: str | None = None) -> Tensor:
    """The height, width and channels of a JPEG file, from its header alone."""
    return raw.ExtractJpegShape(contents, output_type=output_type, name=name)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether the contents start as a JPEG file does."""
    with op_scope(name, "is_jpeg") as scope:
        return raw.Equal(raw.Substr(contents, 0, 3), b"\xff\xd8\xff", name=scope)
