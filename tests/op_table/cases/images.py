import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, i32, integers, normal, uniform

BATCH, PHOTO = uniform(0, 1, 2, 5, 4, 3), uniform(0, 1, 6, 7, 3)
GREY = normal(1, 5, 7, 1)
BYTES = integers(0, 256, 6, 7, 3, dtype=np.uint8)
CROPS = f32([[0.11, 0.21, 0.83, 0.9], [0.9, -0.3, 0.13, 1.2]])
OWNERS = i32([1, 0])
_STARTS = uniform(0, 0.4, 24, 2)
BOXES = np.concatenate([_STARTS, _STARTS + uniform(0.3, 0.7, 24, 2)], 1)
SCORES = uniform(0, 1, 24)
TIED = f32([[0, 0, 1, 1], [1, 2, 0, 0], [0, 0, 0, 0], [5, 5, 6, 6]]), f32([1, 1, 1, 1])
OBJECTS = f32([[[0.1, 0.2, 0.5, 0.9], [0.6, 0.6, 0.9, 0.8]]])
GRIDS = {"plain": {}, "corners": {"align_corners": True}, "centers": {"half_pixel_centers": True}}
METHODS = [
    "bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic",
]  # fmt: skip
FILTERS = [*METHODS[4:], "lanczos1", "box", "triangle", "keyscubic"]
WARPS = f32([[0.9, 0.3, -4.2, -0.2, 1.7, 2.3, 0.01, 0.02], [-1.3, 0, 9.1, 0.4, 1, -7.4, 0, 0]])
PATCHES = {"ksizes": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "rates": [1, 2, 1, 1]}
SEED = [3, 4]

CASES = [
    OpCase(op, GREY, i32(size), id=f"{name}-{size[0]}", attrs=grid)
    for op in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor", "ResizeArea")
    for name, grid in GRIDS.items()
    for size in ([9, 3], [1, 10])
    if (op, name) != ("ResizeArea", "centers")
]
CASES += [
    OpCase("ScaleAndTranslate", GREY, i32([8, 4]), f32([1.5, 0.45]), f32([0.7, -0.3]), id=kind,
           attrs={"kernel_type": kind, "antialias": kind != "lanczos5"}, grad=0)
    for kind in FILTERS
]  # fmt: skip
CASES += [
    OpCase("ImageProjectiveTransformV3", BATCH[..., :1], WARPS, i32([4, 6]), f32(0.5), grad=0,
           id=f"{method}-{mode}", attrs={"interpolation": method, "fill_mode": mode})
    for method in ("NEAREST", "BILINEAR")
    for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
]  # fmt: skip
CASES += [
    OpCase(op, BATCH, i32([2, 2]), f32(offsets), id=f"{centered}-{normalized}", grad=0,
           attrs={"centered": centered, "normalized": normalized, "uniform_noise": False,
                  "noise": "zero"})
    for op in ("ExtractGlimpse", "ExtractGlimpseV2")
    for centered in (False, True)
    for normalized, offsets in ((False, [[1, 2], [-1.5, 3]]), (True, [[0.3, 0.5], [-0.7, 0.9]]))
]  # fmt: skip
CASES += [
    OpCase("ResizeBilinear", BYTES[None], i32([3, 4]), id="uint8"),
    OpCase("ResizeBilinear", GREY.astype(bfloat16), i32([3, 4]), id="bfloat16"),
    OpCase("ResizeBilinear", normal(0, 2, 2, 1), i32([3, 4]), id="empty"),
    OpCase("ResizeBilinear", GREY, i32([0, 4]), id="no-rows"),
    OpCase("ResizeBilinear", PHOTO, i32([2, 4]), id="rank"),
    OpCase("ResizeNearestNeighbor", GREY.astype(np.float16), i32([3, 4]), id="half"),
    OpCase("ResizeBilinearGrad", normal(1, 3, 9, 1), GREY, attrs=GRIDS["centers"]),
    OpCase("ResizeBicubicGrad", normal(1, 3, 9, 1), GREY, attrs=GRIDS["centers"]),
    OpCase("ResizeNearestNeighborGrad", GREY, i32([3, 9]), attrs=GRIDS["corners"]),
    OpCase("ScaleAndTranslateGrad", normal(1, 3, 9, 1), GREY, f32([0.6, 1.3]), f32([0, 1]), grad=0),
    OpCase("CropAndResize", BATCH, CROPS, OWNERS, i32([3, 4]), attrs={"extrapolation_value": 7},
           grad=1),
    OpCase("CropAndResize", BATCH, CROPS, OWNERS, i32([1, 1]), id="middle", grad=1),
    OpCase("CropAndResize", BATCH, CROPS, OWNERS, i32([3, 4]), id="nearest", grad=0,
           attrs={"method": "nearest"}),
    OpCase("CropAndResize", BYTES[None], CROPS[:0], OWNERS[:0], i32([2, 2]), id="empty", grad=0),
    OpCase("CropAndResize", BATCH, CROPS, i32([0, 2]), i32([2, 2]), id="bad-index"),
    OpCase("CropAndResizeGradImage", normal(2, 3, 2, 3), CROPS, OWNERS, i32(BATCH.shape), grad=0,
           attrs={"T": np.float32}),
    OpCase("CropAndResizeGradBoxes", normal(2, 3, 4, 3), BATCH, CROPS, OWNERS, grad=0),
    OpCase("ImageProjectiveTransformV2", BYTES[None], WARPS[:1], i32([3, 6]), grad=0,
           attrs={"interpolation": "BILINEAR"}),
    OpCase("ExtractImagePatches", BATCH, attrs=PATCHES | {"padding": "VALID"}),
    OpCase("ExtractImagePatches", GREY, attrs=PATCHES | {"padding": "SAME"}, id="same"),
    OpCase("NonMaxSuppression", BOXES, SCORES, i32(9), attrs={"iou_threshold": 0.4}),
    OpCase("NonMaxSuppressionV2", BOXES, SCORES, i32(3), f32(0.5)),
    OpCase("NonMaxSuppressionV2", *TIED, i32(9), f32(0.5), id="at-threshold"),
    OpCase("NonMaxSuppressionV2", *TIED, i32(9), f32(0), id="ties"),
    OpCase("NonMaxSuppressionV2", BOXES[:0], SCORES[:0], i32(3), f32(0.5), id="empty"),
    OpCase("NonMaxSuppressionV2", BOXES, SCORES, i32(3), f32(1.5), id="bad-threshold"),
    OpCase("NonMaxSuppressionV2", BOXES, SCORES[1:], i32(3), f32(0.5), id="bad-scores"),
    OpCase("NonMaxSuppressionV3", BOXES, SCORES, i32(30), f32(0.5), f32(0.4)),
    OpCase("NonMaxSuppressionV4", BOXES, SCORES, i32(9), f32(0.3), f32(0.4),
           attrs={"pad_to_max_output_size": True}),
    OpCase("NonMaxSuppressionV5", BOXES, SCORES, i32(20), f32(0.4), f32(0.1), f32(0.5), grad=0),
    OpCase("NonMaxSuppressionV5", BOXES, SCORES, i32(9), f32(0.3), f32(0.1), f32(0), grad=0,
           id="hard", attrs={"pad_to_max_output_size": True}),
    OpCase("NonMaxSuppressionWithOverlaps", uniform(0, 1, 24, 24), SCORES, i32(9), f32(0.7),
           f32(0.1)),
    OpCase("CombinedNonMaxSuppression", BOXES.reshape(2, 12, 1, 4), uniform(0, 1, 2, 12, 3),
           i32(2), i32(7), f32(0.4), f32(0.3), grad=0),
    OpCase("CombinedNonMaxSuppression", BOXES.reshape(1, 12, 2, 4), SCORES.reshape(1, 12, 2),
           i32(3), i32(9), f32(0.4), f32(0.3), grad=0, id="per-class",
           attrs={"pad_per_class": True, "clip_boxes": False}),
    OpCase("RGBToHSV", PHOTO),
    OpCase("RGBToHSV", f32([[0, 0, 0], [1, 1, 1], [1, 0, 1], [-1, -2, -3]]), id="grey", grad=0),
    OpCase("HSVToRGB", PHOTO, grad=0),
    OpCase("AdjustHue", PHOTO - 0.2, f32(-0.3), grad=0),
    OpCase("AdjustSaturation", PHOTO, f32(1.4), grad=0),
    OpCase("AdjustContrastv2", BATCH, f32(1.4)),
    OpCase("DrawBoundingBoxes", BATCH, np.stack([CROPS, BOXES[:2]]), grad=0),
    OpCase("DrawBoundingBoxesV2", GREY, BOXES[None, :3], f32([[5], [6]]), grad=0),
    OpCase("StatelessSampleDistortedBoundingBox", i32([40, 70, 3]), OBJECTS, f32(0.6), i32(SEED),
           grad=0),
    OpCase("StatelessSampleDistortedBoundingBox", i32([40, 70, 3]), OBJECTS[:, :0], f32(0.6),
           i32(SEED), id="no-boxes"),
]  # fmt: skip


def resizes(tf):
    sized = [tf.image.resize(GREY, [3, 9], m, antialias=a) for m in METHODS for a in (False, True)]
    return (
        sized,
        tf.image.resize(BYTES, [4, 4], tf.image.ResizeMethod.NEAREST_NEIGHBOR, True),
        tf.image.resize(tf.ragged.stack([BYTES[:2], BYTES[:, :3]]), [2, 2]),
        tf.image.resize_with_pad(BYTES, 3, 6),
        tf.image.resize_with_pad(GREY, 8, 5, "lanczos3", True),
        tf.image.crop_and_resize(BATCH, CROPS, OWNERS, [2, 2]),
    )


def resize_gradients(tf):
    x, results = tf.constant(GREY), []
    for method in ("bilinear", "nearest", "bicubic", "lanczos3"):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.image.resize(x, [3, 9], method) ** 2
        results.append(tape.gradient(y, x))
    with tf.GradientTape() as tape:
        tape.watch(x)
        attrs = {"output_shape": [4, 6], "fill_value": 0.0, "interpolation": "BILINEAR"}
        y = tf.raw_ops.ImageProjectiveTransformV3(images=x, transforms=WARPS[:1], **attrs) ** 2
    return results, tape.gradient(y, x)


def geometry(tf, x):
    image = tf.image
    return (
        image.flip_left_right(x),
        image.flip_up_down(x),
        image.transpose(x),
        [image.rot90(x, k) for k in (-1, 0, 1, 2, tf.constant(7))],
        image.central_crop(x, 0.5),
        image.central_crop(x, tf.constant(0.3)),
        image.crop_to_bounding_box(x, 1, tf.constant(2), 3, 2),
        image.pad_to_bounding_box(x, 1, 0, 8, tf.constant(8)),
        image.resize_with_crop_or_pad(x, 9, 2),
        image.resize_with_pad(x, 4, 4, "nearest"),
        image.resize(x, [4, 3], "gaussian", preserve_aspect_ratio=True),
    )


def geometry_of_unknown_sizes(tf):
    spec = tf.TensorSpec([None, None, 1], tf.uint8)
    function = tf.function(lambda x: geometry(tf, x), input_signature=[spec])
    shapes = function.get_concrete_function().output_shapes
    return function(BYTES[..., :1]), [str(shape) for shape in shapes[6:]]


def colors(tf, x):
    image, x = tf.image, tf.constant(x)
    return (
        image.adjust_brightness(x, 0.2),
        image.adjust_contrast(x, 1.7),
        image.adjust_gamma(x, 0.6, 1.1),
        image.rgb_to_grayscale(x),
        image.grayscale_to_rgb(x[..., :1]),
        image.per_image_standardization(x),
    )


def color_spaces(tf):
    names = ["rgb_to_hsv", "hsv_to_rgb", "rgb_to_yiq", "yiq_to_rgb", "rgb_to_yuv", "yuv_to_rgb"]
    x = PHOTO[:2]
    adjusted = tf.image.adjust_hue(x, 0.2), tf.image.adjust_saturation(x, 0.4)
    return adjusted, [getattr(tf.image, name)(x) for name in names]


def conversions(tf):
    sources = BYTES[0, 0], PHOTO[0, 0], np.array([0, 300, 65535], np.uint16), i32([0, 2**30])
    targets = tf.uint8, tf.int16, tf.uint16, tf.float16, tf.float32, tf.float64
    converted = [tf.image.convert_image_dtype(x, dtype) for x in sources for dtype in targets]
    return converted, tf.image.convert_image_dtype([-1.0, 2.0], tf.uint8, saturate=True)


def augmentations(tf, prefix, seed):
    tf.random.set_seed(5)
    x, batch = PHOTO[:3, :3], uniform(0, 1, 6, 2, 2, 1)
    calls = [
        *[(f"flip_{way}", each) for way in ("left_right", "up_down") for each in (x, batch)],
        ("crop", PHOTO, [2, 3, 3]),
        ("brightness", x, 0.3),
        ("contrast", x, 0.5, 1.5),
        ("hue", x, 0.3),
        ("saturation", x, 0.5, 1.5),
        ("jpeg_quality", BYTES, 40, 90),
    ]
    return [getattr(tf.image, f"{prefix}_{name}")(*args, seed=seed) for name, *args in calls]


def distorted_boxes(tf):
    tf.random.set_seed(5)
    size, old = i32([48, 31, 3]), tf.compat.v1.image
    return (
        [tf.image.sample_distorted_bounding_box(size, OBJECTS, 7, 0.5) for _ in range(8)],
        [tf.image.stateless_sample_distorted_bounding_box(size, OBJECTS, [i, 1]) for i in range(8)],
        old.sample_distorted_bounding_box(
            size, OBJECTS[:, :0], 8, 9, 0.1, [0.5, 2], [0.2, 0.4], 5, True
        ),
        tf.raw_ops.SampleDistortedBoundingBox(image_size=size, bounding_boxes=OBJECTS, seed=11),
    )


def boxes(tf):
    image = tf.image

    def padded(corners, scores, *rest):
        return image.non_max_suppression_padded(tf.constant(corners), tf.constant(scores), *rest)

    return (
        image.non_max_suppression(BOXES.astype(np.float64), SCORES.astype(np.float64), 5),
        image.non_max_suppression_with_scores(BOXES, SCORES, 5, soft_nms_sigma=0.3),
        image.non_max_suppression_overlaps(uniform(0, 1, 24, 24), SCORES, 5),
        padded(BOXES, SCORES, 20, 0.4, 0.3),
        padded(f32([[0, 0, 1, 1], [0, 0, 1, 2]]), f32([2, 1]), 2),
        padded(BOXES.reshape(2, 12, 4), SCORES.reshape(2, 12), 8, 0.4, 0.2, True),
        image.combined_non_max_suppression(BOXES[None, :, None], SCORES[None, :, None], 3, 4),
        image.draw_bounding_boxes(GREY, OBJECTS, [[9.0]]),
        image.extract_glimpse(GREY, [2, 3], [[0.1, -0.1]]),
        image.extract_patches(GREY, [1, 2, 2, 1], [1, 3, 3, 1], [1] * 4, "VALID"),
    )


def metrics(tf):
    a = uniform(0, 1, 2, 23, 25, 2)
    b = a * 0.8 + uniform(0, 0.2, 2, 23, 25, 2)
    a8, b8 = ((x * 255).astype(np.uint8) for x in (a, b))
    return (
        tf.image.psnr(a, b, 1.0),
        tf.image.psnr(a8[0], b8[0], 255),
        tf.image.ssim(tf.constant(a), tf.constant(b), 1.0),
        tf.image.ssim(tf.constant(a8[0]), tf.constant(b8[0]), 255, 20, 3.0, return_index_map=True),
        tf.image.ssim_multiscale(tf.constant(a), tf.constant(b), 1.0, (0.2, 0.3, 0.5), 4),
        tf.image.total_variation(tf.constant(a)),
        tf.image.image_gradients(tf.constant(GREY)),
        tf.image.sobel_edges(tf.constant(GREY)),
    )


def version_1(tf):
    old = tf.compat.v1.image
    kinds = old.resize_bilinear, old.resize_bicubic, old.resize_nearest_neighbor, old.resize_area
    return (
        [function(GREY, [3, 4], True) for function in kinds],
        [old.resize_images(GREY[0], [3, 4], method) for method in range(4)],
        old.resize(BYTES, [6, 7], old.ResizeMethod.BICUBIC),
        old.resize_image_with_pad(GREY, 4, 4),
        old.resize_image_with_crop_or_pad(GREY, 6, 4),
        old.transpose_image(GREY),
        old.crop_and_resize(BATCH, CROPS, box_ind=OWNERS, crop_size=[2, 1]),
        old.draw_bounding_boxes(GREY, OBJECTS),
        old.extract_glimpse(GREY, [2, 2], [[0.0, 0.0]]),
        old.extract_image_patches(GREY, padding="VALID", **PATCHES),
    )


CASES += [
    Program("resizes", resizes),
    Program("resize-gradients", resize_gradients),
    Program("geometry", lambda tf: geometry(tf, BATCH[..., :1])),
    Program("geometry-unknown-sizes", geometry_of_unknown_sizes, traced=False),
    Program("colors", lambda tf: colors(tf, PHOTO[:2])),
    Program("colors-uint8", lambda tf: colors(tf, BYTES[:2])),
    Program("color-spaces", color_spaces, tol=1e-4),
    Program("conversions", conversions),
    Program("random", lambda tf: augmentations(tf, "random", 2), traced=False),
    Program("stateless", lambda tf: augmentations(tf, "stateless_random", SEED)),
    Program("distorted-boxes", distorted_boxes, traced=False,
            covers="SampleDistortedBoundingBox SampleDistortedBoundingBoxV2"),
    Program("boxes", boxes),
    Program("metrics", metrics),
    Program("version-1", version_1),
    Program("resize-rank", lambda tf: tf.image.resize(PHOTO[0], [2, 2])),
    Program("resize-method", lambda tf: tf.image.resize(PHOTO, [2, 2], "cubic")),
    Program("crop-outside", lambda tf: tf.image.crop_to_bounding_box(PHOTO, 4, 0, 3, 3)),
    Program("pad-smaller", lambda tf: tf.image.pad_to_bounding_box(PHOTO, 0, 0, 3, 9)),
    Program("random-crop-larger", lambda tf: tf.image.random_crop(PHOTO, [9, 1, 1]), traced=False),
    Program("ssim-small", lambda tf: tf.image.ssim(PHOTO, PHOTO, 1), traced=False),
]  # fmt: skip
