import sys

import numpy as np
import pytest

import headrace as tf

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 48, 3), np.uint8)


def test_a_missing_pillow_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    file = tf.image.encode_png(PIXELS)
    with pytest.raises(tf.errors.UnimplementedError, match=r"pip install '\.\[image\]'"):
        tf.image.decode_png(file)


def test_a_truncated_jpeg_is_read_on_request():
    file = tf.image.encode_jpeg(PIXELS).numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match="truncated"):
        tf.image.decode_jpeg(file[:-300])
    part = tf.image.decode_jpeg(file[:-300], try_recover_truncated=True)
    np.testing.assert_array_equal(part[:8], tf.image.decode_jpeg(file)[:8])


def test_a_grey_image_without_channels_gets_advice():
    with pytest.raises(ValueError, match="channel axis"):
        tf.image.resize(PIXELS[..., 0], [4, 4])


def test_images_of_many_sizes_go_through_one_function():
    def prepare(image):
        return tf.image.resize(tf.image.central_crop(image, 0.8), [5, 6])

    traced = tf.function(prepare, input_signature=[tf.TensorSpec([None, None, 3], tf.uint8)])
    for side in range(4, 30):
        image = PIXELS[:side, : side + side % 3]
        np.testing.assert_array_equal(traced(image), prepare(image))


def test_noise_stays_in_the_range_of_the_image():
    images = PIXELS[None] / np.float32(255) + 3
    for noise in ("uniform", "gaussian"):
        glimpse = tf.image.extract_glimpse(images, [9, 9], [[1.0, 1.0]], noise=noise).numpy()
        assert 3 <= glimpse.min() < glimpse[0, 6:].max() <= 4


@pytest.mark.parametrize(
    "measure",
    [
        lambda x: tf.image.total_variation(x),
        lambda x: tf.image.sobel_edges(x),
        lambda x: tf.abs(x - x[:, ::-1]),
        lambda x: tf.math.squared_difference(x, x[:, ::-1]),
    ],
)
def test_differences_of_bytes_are_refused_because_they_wrap(measure):
    with pytest.raises(tf.errors.InvalidArgumentError, match="uint8"):
        measure(tf.constant(PIXELS[None]))
