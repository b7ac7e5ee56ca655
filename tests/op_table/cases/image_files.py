"""The files come from the encoders under test, or from Pillow if TensorFlow has none."""

import io

import numpy as np

from tests.op_table.case import OpCase, Program, i32, integers

PIXELS = integers(0, 256, 9, 11, 4, dtype=np.uint8)
DEEP = integers(0, 65536, 2, 3, 4, dtype=np.uint16)
RGB = PIXELS[..., :3]


def saved(kind, mode, frames=1, size=(3, 2), **options):
    from PIL import Image

    width, height = size
    images = [Image.fromarray(PIXELS[i : i + height, :width]).convert(mode) for i in range(frames)]
    if frames > 1:
        options.update(save_all=True, append_images=images[1:])
    images[0].save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def png_round_trips(tf, pixels):
    files = [tf.image.encode_png(pixels[..., :count]) for count in (1, 2, 3, 4)]
    return [
        tf.image.decode_png(file, channels, dtype)
        for file in files
        for channels in (0, 1, 3, 4)
        for dtype in (tf.uint8, tf.uint16)
    ]


def png_kinds(tf):
    files = saved("PNG", "P"), saved("PNG", "1"), saved("PNG", "L", transparency=int(RGB[0, 0, 0]))
    return [tf.image.decode_png(file, channels) for file in files for channels in (0, 1, 3)]


def jpeg_decoding(tf):
    file, decode = tf.image.encode_jpeg(RGB), tf.image.decode_jpeg
    return (
        decode(file),
        decode(file, 1),
        [decode(file, ratio=ratio) for ratio in (2, 4, 8)],
        decode(file, dct_method="INTEGER_ACCURATE"),
        decode(file, fancy_upscaling=False),
        decode(tf.image.encode_jpeg(RGB[:4, :3])),
        decode(tf.image.encode_jpeg(RGB[:8, :6], progressive=True)),
        decode(tf.image.encode_jpeg(RGB[:4, :5, :1]), 3),
        [decode(saved("JPEG", "RGB", size=(7, 3), subsampling=kind)) for kind in (0, 1)],
        decode(saved("JPEG", "RGB", size=(11, 3), subsampling=1), ratio=2),
        tf.shape(decode(saved("JPEG", "RGB")[:-9], try_recover_truncated=True)),
        tf.shape(decode(saved("JPEG", "RGB")[:-9], acceptable_fraction=0)),
        tf.image.extract_jpeg_shape(file),
        tf.image.decode_and_crop_jpeg(file, [2, 1, 3, 4]),
        tf.image.is_jpeg(file),
        tf.image.is_jpeg(b"BM"),
        tf.image.adjust_jpeg_quality(RGB[:4, :6] / np.float32(255), 30),
    )


def any_format(tf):
    files = [saved(kind, "RGB") for kind in ("PNG", "JPEG", "BMP")]
    files.append(saved("GIF", "RGB", 2))
    return [
        tf.image.decode_image(file, dtype=dtype, expand_animations=dtype != tf.uint16)
        for file in files
        for dtype in (tf.uint8, tf.uint16, tf.float32)
    ]


def other_formats(tf):
    return (
        tf.image.decode_gif(saved("GIF", "RGB", 3)),
        tf.image.decode_bmp(saved("BMP", "RGB")),
        tf.image.decode_bmp(saved("BMP", "L")),
        tf.image.decode_bmp(saved("BMP", "RGB"), 4),
        tf.image.decode_webp(saved("WEBP", "RGBA", lossless=True)),
        tf.image.decode_image(saved("WEBP", "RGB", lossless=True)),
        tf.image.decode_jpeg(saved("PNG", "RGBA"), 3),
        tf.image.decode_png(saved("GIF", "RGB")),
    )


CASES = [
    OpCase("EncodeJpeg", RGB[:2, :2]),
    OpCase("EncodeJpeg", RGB[:2, :2, :1], id="options",
           attrs={"quality": 20, "optimize_size": True, "density_unit": "cm", "x_density": 7,
                  "xmp_metadata": "note"}),
    OpCase("EncodeJpeg", PIXELS, id="alpha"),
    OpCase("EncodeJpegVariableQuality", RGB[:2, :2], i32(50)),
    OpCase("EncodePng", RGB[0], id="rank"),
    Program("png", lambda tf: png_round_trips(tf, PIXELS[:2, :3]), covers="EncodePng DecodePng"),
    Program("png-16-bits", lambda tf: png_round_trips(tf, DEEP)),
    Program("png-kinds", png_kinds),
    Program("png-batch", lambda tf: tf.shape(tf.image.encode_png(np.stack([RGB, RGB])))),
    Program("jpeg", jpeg_decoding, covers="DecodeJpeg DecodeAndCropJpeg ExtractJpegShape"),
    Program("any-format", any_format, covers="DecodeImage"),
    Program("other-formats", other_formats, covers="DecodeGif DecodeBmp DecodeWebP"),
    Program("no-image", lambda tf: tf.image.decode_image(b"hello"), traced=False),
    Program("cut-png", lambda tf: tf.image.decode_png(saved("PNG", "RGB")[:50]), traced=False),
    Program("cut-jpeg", lambda tf: tf.image.decode_jpeg(saved("JPEG", "RGB")[:-9]), traced=False),
    Program("frames", lambda tf: tf.image.decode_png(saved("GIF", "RGB", 2)), traced=False),
]  # fmt: skip
