"""Reading and writing image files with Pillow, so that the pixels are TensorFlow's."""

from __future__ import annotations

import contextlib
import importlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._engine.core import errors, hooks
from headrace._engine.core.extras import install_advice
from headrace._engine.core.lookup import OPS

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = {"JPEG": b"\xff\xd8\xff", "PNG": _PNG_SIGNATURE, "GIF": b"GIF8", "BMP": b"BM"}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_END_OF_JPEG = b"\xff\xd9"


def _pillow() -> Any:
    try:
        return importlib.import_module("PIL.Image")
    except ImportError:
        raise errors.UnimplementedError.of(
            f"this op needs Pillow. {install_advice('image')}"
        ) from None


def format_of(data: bytes) -> str:
    """The format that a file's first bytes announce."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WEBP"
    for name, signature in _SIGNATURES.items():
        if data.startswith(signature):
            return name
    found = f"they start with {data[:12]!r}" if data else "they are empty"
    raise ValueError(f"the contents are not a JPEG, PNG, GIF, BMP or WebP image: {found}.")


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Any]:
    """A file as a Pillow image. Damage that shows within the block is a ValueError."""
    pillow, kind = _pillow(), format_of(data)
    try:
        with pillow.open(io.BytesIO(data), formats=[kind]) as image:
            yield image
    except pillow.UnidentifiedImageError:
        raise ValueError(f"the header of this {kind} image is damaged.") from None
    except (OSError, SyntaxError, EOFError, struct.error, pillow.DecompressionBombError) as error:
        raise ValueError(f"cannot decode this {kind} image: {error}") from None


def _pixels(image: Any, mode: str) -> np.ndarray:
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def read_jpeg(
    data: bytes,
    channels: int,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> np.ndarray:
    """The pixels of a JPEG file, shrunk by `ratio`.

    A recovered file is completed with grey, so it meets any `acceptable_fraction`.
    Otherwise a truncated file is refused, unless that fraction is 0.
    """
    if channels not in (0, 1, 3):
        raise ValueError(f"a JPEG image can be read with 0, 1 or 3 channels, not {channels}.")
    if ratio not in (1, 2, 4, 8):
        raise ValueError(f"ratio must be 1, 2, 4 or 8, got {ratio}.")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise ValueError(f"dct_method must be INTEGER_FAST or INTEGER_ACCURATE: {dct_method!r}.")
    # Pillow offers the fast transform only together with chroma that is not interpolated.
    fast = dct_method != "INTEGER_ACCURATE"
    if not fast and not fancy_upscaling:
        raise NotImplementedError("fancy_upscaling=False needs the dct_method INTEGER_FAST.")
    recovers = try_recover_truncated or acceptable_fraction <= 0
    with opened(data + _END_OF_JPEG if recovers else data) as image:
        mode = _MODES[channels or min(image.layers, 3)]
        (across, down), *others = [layer[1:3] for layer in image.layer]
        # When shrinking, libjpeg decodes chroma at a larger scale if that spares repeating it.
        smooth = fast and fancy_upscaling and mode == "RGB" and ratio < (2 if across == down else 8)
        smooth &= others == [(1, 1)] * 2 and across * down > 1 and max(across, down) == 2
        smooth &= across == 1 or image.width > 4 * ratio
        image.draft("YCbCr" if smooth else mode, None)
        size = -(-image.width // ratio), -(-image.height // ratio)
        if ratio > 1:  # `draft` would choose its own ratio for small images.
            image._size, image.tile = size, [_changed(image.tile[0], 1, (0, 0, *size))]
        image.decoderconfig = ratio, int(fast)
        if smooth:
            attrs = {"across": across, "down": down}
            return hooks.run_op(OPS["_SmoothChroma"], [np.asarray(image)], attrs, None)[0]
        return _pixels(image, mode)


def _changed(tile: Any, index: int, value: Any) -> Any:
    """A tile of a Pillow image, which is a named tuple from Pillow 11 on, with one new field."""
    return getattr(tile, "_make", tuple)([*tile[:index], value, *tile[index + 1 :]])


def _deep_png(data: bytes, own: int) -> np.ndarray:
    """The pixels of a 16-bit PNG file. Pillow keeps one byte of each, so each is read in turn."""

    def read(layout: str) -> np.ndarray:
        with opened(data) as image:
            image.tile = [_changed(tile, 3, layout) for tile in image.tile]
            return np.atleast_3d(np.asarray(image)).astype(np.uint16)

    if own == 1:
        return read("I;16B")
    if own == 2:
        pairs = read("RGBA")
        return pairs[..., ::2] << 8 | pairs[..., 1::2]
    return read(f"{_MODES[own]};16B") << 8 | read(f"{_MODES[own]};16L")


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Pixels as grey or colour, with or without alpha."""
    own = pixels.shape[-1]
    if channels in (0, own):
        return pixels
    color, alpha = np.split(pixels, [3 if own > 2 else 1], -1)
    if own > 2 >= channels:  # libpng's weights, which it rounds for 16 bits only.
        grey = color @ np.array([[9797], [19234], [3737]]) + (pixels.itemsize - 1 << 14)
        color = (grey >> 15).astype(pixels.dtype)
    elif channels > 2 >= own:
        color = color.repeat(3, -1)
    if own % 2:
        alpha = np.full_like(color[..., :1], np.iinfo(pixels.dtype).max)
    return color if channels % 2 else np.concatenate([color, alpha], -1)


def read_png(data: bytes, channels: int) -> np.ndarray:
    """The pixels of a PNG file, with 8 or 16 bits as it has them."""
    with opened(data) as image:
        depth, color_type = data[24:26]
        transparent = "transparency" in image.info
        own = {kind: count for count, kind in _PNG_COLOR_TYPES.items()}.get(color_type)
        own = own or 3 + transparent
        if depth == 16:
            return with_channels(_deep_png(data, own), channels)
        return with_channels(_pixels(image, _MODES[own + transparent * own % 2]), channels or own)


def read_frames(data: bytes, channels: int, all_frames: bool) -> np.ndarray:
    """The frames of a GIF, BMP or WebP file, each drawn over those before it."""
    with opened(data) as image:
        own = 4 if image.mode == "RGBA" and image.format != "GIF" else 3
        own = 1 if image.format == "BMP" and image.mode == "L" else own
        frames = []
        for index in range(getattr(image, "n_frames", 1) if all_frames else 1):
            image.seek(index)
            if image.format == "GIF":  # What nothing has been drawn on is black.
                pixels = _pixels(image, "RGBA")
                frames.append(pixels[..., :3] * (pixels[..., 3:] > 0))
            else:
                frames.append(_pixels(image, _MODES[own]))
        return with_channels(np.stack(frames), channels)


def write_png(pixels: np.ndarray, compression: int) -> bytes:
    """A PNG file. Pillow cannot write 16-bit colour, and summaries should not need it."""
    height, width, channels = pixels.shape
    if channels not in _PNG_COLOR_TYPES or not pixels.size:
        raise ValueError(f"expected some pixels of 1 to 4 channels, got shape {pixels.shape}.")
    if not -1 <= compression <= 9:
        raise ValueError(f"compression must be from -1 to 9, got {compression}.")
    rows = pixels.astype(pixels.dtype.newbyteorder(">"), order="C").view(np.uint8)
    # Filter 2: each row as its difference from the one above.
    lines = np.insert(np.diff(rows.reshape(height, -1), axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = struct.pack(">IIBB3x", width, height, pixels.itemsize * 8, _PNG_COLOR_TYPES[channels])
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes(), compression), b"IEND"
    return _PNG_SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def write_jpeg(
    pixels: np.ndarray,
    quality: int,
    format: str = "",
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> bytes:
    """A JPEG file."""
    allowed = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[format]
    if pixels.ndim != 3 or pixels.shape[2] not in allowed or not pixels.size:
        counts = " or ".join(map(str, allowed))
        raise ValueError(f"expected one image of {counts} channels, got shape {pixels.shape}.")
    if not 0 <= quality <= 100:
        raise ValueError(f"quality must be from 0 to 100, got {quality}.")
    is_grey, buffer = pixels.shape[2] == 1, io.BytesIO()
    _pillow().fromarray(pixels[..., 0] if is_grey else pixels).save(
        buffer,
        "JPEG",
        quality=max(quality, 1),
        progressive=progressive,
        optimize=optimize_size,
        subsampling=2 if chroma_downsampling and not is_grey else 0,
    )
    data, extra = buffer.getvalue(), b""
    if xmp_metadata:
        note = b"http://ns.adobe.com/xap/1.0/\0" + xmp_metadata.encode("utf-8", "surrogateescape")
        extra = b"\xff\xe1" + (len(note) + 2).to_bytes(2) + note
    # The JFIF segment ends at byte 20, and holds the density from byte 13 on.
    density = struct.pack(">BHH", 1 if density_unit == "in" else 2, x_density, y_density)
    return data[:13] + density + data[18:20] + extra + data[20:]
