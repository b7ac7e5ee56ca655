"""Decoding and encoding image files."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import DType, float32, uint8, uint16
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.static import static_ints
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _pictures as pictures
from headrace._engine.ops._nn_rules import check_shape
from headrace._engine.ops._rules import same_shape, scalar_shape

_JPEG: dict[str, Any] = {
    "channels": 0,
    "ratio": 1,
    "fancy_upscaling": True,
    "try_recover_truncated": False,
    "acceptable_fraction": 1.0,
    "dct_method": "",
}
_DEPTH = Attr("type", uint8, {uint8, uint16})


def _bytes_of(contents: np.ndarray) -> bytes:
    check_shape("the contents", contents.shape, ())
    return contents.item()


def _as_dtype(pixels: np.ndarray, dtype: DType, widening: int) -> np.ndarray:
    if dtype is float32:
        return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)
    if pixels.dtype == dtype.numpy:
        return pixels
    return pixels >> 8 if dtype is uint8 else pixels.astype(np.uint16) * widening


def _decode(
    data: bytes, animated: bool, channels: int = 0, dtype: DType = uint8, **jpeg: Any
) -> Any:
    """An image of any format. If `animated`, formats that can have frames keep an axis for them."""
    if channels not in (0, 1, 2, 3, 4):
        raise ValueError(f"channels must be from 0 to 4, got {channels}.")
    kind = pictures.format_of(data)
    if kind == "JPEG":
        pixels = pictures.read_jpeg(data, channels, **jpeg)
    elif kind == "PNG":
        pixels = pictures.read_png(data, channels)
    else:
        frames = pictures.read_frames(data, channels, animated)
        pixels = frames if animated and kind != "BMP" else frames[0]
    return _as_dtype(pixels, dtype, 257 if kind == "PNG" else 256)


def _define_decoder(op_type: str, rank: int, formats: str, **attrs: Any) -> OpDef:
    output = "dtype" if "dtype" in attrs else "uint8"
    op = define_op(op_type, f"contents: string -> image: {output}", **attrs).no_gradient()

    @op.shape
    def shape(contents: Tensor, **attrs: Any) -> Any:
        contents.shape.assert_has_rank(0)
        return *[None] * (rank - 1), attrs.get("channels", 3) or None

    @op.kernel
    def kernel(contents: np.ndarray, **attrs: Any) -> np.ndarray:
        data = _bytes_of(contents)
        if (kind := pictures.format_of(data)) not in formats.split():
            raise ValueError(f"this is a {kind} image. Use tf.io.decode_image to read any format.")
        pixels = _decode(data, True, **attrs)
        if pixels.ndim > rank and len(pixels) > 1:
            raise ValueError(f"this image has {len(pixels)} frames. Use tf.io.decode_image.")
        return pixels.reshape((1, *pixels.shape)[-rank:])

    return op


# Data sets often hold files whose extension is wrong, so these read each other's formats.
_COMMON = "JPEG PNG GIF WEBP"
_define_decoder("DecodeJpeg", 3, _COMMON, **_JPEG)
_define_decoder("DecodePng", 3, _COMMON, channels=0, dtype=_DEPTH)
_define_decoder("DecodeGif", 4, _COMMON)
_define_decoder("DecodeBmp", 3, "BMP", channels=0)
_define_decoder("DecodeWebP", 4, "WEBP", channels=0, dtype=Attr("type", uint8, {uint8}))

_any = define_op(
    "DecodeImage",
    "contents: string -> image: dtype",
    channels=0,
    dtype=Attr("type", uint8, {uint8, uint16, float32}),
    expand_animations=True,
).no_gradient()


@_any.shape
def _any_shape(contents: Tensor, *, channels: int, expand_animations: bool) -> Any:
    return None if expand_animations else (None, None, channels or None)


@_any.kernel
def _any_kernel(
    contents: np.ndarray, *, channels: int, dtype: DType, expand_animations: bool
) -> Any:
    return _decode(_bytes_of(contents), expand_animations, channels, dtype)


_cropped = define_op(
    "DecodeAndCropJpeg", "contents: string, crop_window: int32 -> image: uint8", **_JPEG
).no_gradient()


@_cropped.shape
def _cropped_shape(contents: Tensor, window: Tensor, *, channels: int) -> Any:
    window.shape.assert_is_compatible_with([4])
    return *(static_ints(window) or [None] * 4)[2:], channels or None


@_cropped.kernel
def _cropped_kernel(contents: np.ndarray, window: np.ndarray, **attrs: Any) -> np.ndarray:
    pixels, (top, left, height, width) = _decode(_bytes_of(contents), False, **attrs), window
    part = pixels[top : top + height, left : left + width]
    if min(top, left) < 0 or not part.size or part.shape[:2] != (height, width):
        raise ValueError(f"crop_window {window} does not fit an image of shape {pixels.shape}.")
    return part


_sizes = define_op(
    "ExtractJpegShape", "contents: string -> image_shape: output_type", output_type=INDEX_TYPE
).no_gradient()
_sizes.shape(lambda contents: (3,))


@_sizes.kernel
def _sizes_kernel(contents: np.ndarray) -> np.ndarray:
    data = _bytes_of(contents)
    if (kind := pictures.format_of(data)) != "JPEG":
        raise ValueError(f"this is a {kind} image, not a JPEG one.")
    with pictures.opened(data) as image:
        return np.array([image.height, image.width, image.layers])


_jpeg = define_op(
    "EncodeJpeg",
    "image: uint8 -> contents: string",
    format=Attr("string", "", ("", "grayscale", "rgb")),
    quality=95,
    progressive=False,
    optimize_size=False,
    chroma_downsampling=True,
    density_unit=Attr("string", "in", ("in", "cm")),
    x_density=300,
    y_density=300,
    xmp_metadata="",
).no_gradient()
_jpeg.shape(scalar_shape)
_jpeg.kernel(lambda image, **attrs: pictures.write_jpeg(image, **attrs))

_variable = define_op(
    "EncodeJpegVariableQuality", "images: uint8, quality: int32 -> contents: string"
).no_gradient()
_variable.shape(scalar_shape)
_variable.kernel(lambda image, quality: pictures.write_jpeg(image, quality.item()))

_png = define_op("EncodePng", "image: T -> contents: string", compression=-1, T=_DEPTH)
_png.no_gradient().shape(lambda images: images.shape.with_rank_at_least(3)[:-3])


@_png.kernel
def _png_kernel(images: np.ndarray, *, compression: int) -> np.ndarray:
    if images.ndim < 3:
        raise ValueError(f"the images must have rank 3 or more, got shape {images.shape}.")
    files = np.empty(images.shape[:-3], object)
    for index in np.ndindex(files.shape):
        files[index] = pictures.write_png(images[index], compression)
    return files


# A step of decoding JPEG files. It is an op so that a back end can do it natively.
_smooth = define_op("_SmoothChroma", "planes: uint8 -> image: uint8", across=int, down=int)
_smooth.no_gradient().shape(same_shape)


def _doubled(plane: np.ndarray, axis: int, roundings: tuple[int, int], shift: int) -> np.ndarray:
    """Twice the samples along an axis, each three parts its source and one part the next."""
    shape = list(plane.shape)
    shape[axis] *= 2
    result = np.empty(shape, np.int16)
    source, target = np.moveaxis(plane, axis, 0), np.moveaxis(result, axis, 0)
    for half, rounding in zip((target[::2], target[1::2]), roundings, strict=True):
        half[...] = source * 3 + rounding
    target[2::2] += source[:-1]
    target[1:-1:2] += source[1:]
    target[0] += source[0]
    target[-1] += source[-1]
    return result >> shift


@_smooth.kernel
def _smooth_kernel(planes: np.ndarray, *, across: int, down: int) -> np.ndarray:
    """RGB from YCbCr whose chroma was only repeated, interpolated as libjpeg would."""
    height, width, _ = planes.shape
    chroma = np.moveaxis(planes[::down, ::across, 1:], 2, 0).astype(np.int16, order="C")
    if across == down:
        chroma = _doubled(_doubled(chroma, 1, (0, 0), 0), 2, (8, 7), 4)
    else:
        chroma = _doubled(chroma, across, (1, 2), 2)
    blue, red = chroma[:, :height, :width].astype(np.int32) - 128
    result = np.empty(planes.shape, np.uint8)
    # JFIF's matrix, with 16 bits after the point.
    for channel, offset in enumerate((91881 * red, -22554 * blue - 46802 * red, 116130 * blue)):
        offset += 1 << 15
        offset >>= 16
        offset += planes[..., 0]
        result[..., channel] = offset.clip(0, 255, out=offset)
    return result
