"""Pixels to tensor, against NumPy."""

import numpy as np
import PIL.Image
import pytest

import junco
from planted import mirror, planted
from tflite_writer import Writer


def seen(content, image, **options):
    """What the model's input holds after a run."""
    task = junco.Embedder(content, **options)
    task.run(image)
    return task.engine.input(0).copy()[0]


def picture(width, height, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def resized(pixels, width, height):
    """Bilinear between pixels' centres, as in OpenCV and TensorFlow."""
    for axis, size in enumerate((height, width)):
        old = pixels.shape[axis]
        positions = (np.arange(size) + 0.5) * old / size - 0.5
        weights = np.array([np.interp(positions, np.arange(old), row) for row in np.eye(old)])
        pixels = np.moveaxis(np.tensordot(weights, pixels, (0, axis)), 0, axis)
    return pixels


@pytest.mark.parametrize("source", [(40, 30), (7, 5), (1, 1), (201, 97)])
def test_stretching(source):
    pixels = picture(*source)
    np.testing.assert_allclose(seen(mirror((1, 19, 23, 3)), pixels), resized(pixels, 23, 19), atol=1)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_mirroring_and_a_region(rotation, mirrored):
    pixels = picture(20, 14)
    shown = np.rot90(pixels, -rotation // 90)[:, :: -1 if mirrored else 1]
    image = junco.Image(pixels, rotation=rotation, mirrored=mirrored, region=(3, 1, 9, 6))
    np.testing.assert_array_equal(image.numpy(), shown)
    np.testing.assert_array_equal(seen(mirror((1, 6, 9, 3)), image), shown[1:7, 3:12])
    np.testing.assert_allclose(seen(mirror((1, 11, 5, 3)), image), resized(shown[1:7, 3:12], 5, 11), atol=1)


def test_fit_and_fill():
    pixels = picture(50, 21)
    fitted = seen(mirror((1, 16, 16, 3)), pixels, aspect="fit")
    np.testing.assert_allclose(fitted, np.pad(resized(pixels, 16, 7), ((4, 5), (0, 0), (0, 0))), atol=1)
    np.testing.assert_allclose(
        seen(mirror((1, 16, 16, 3)), pixels, aspect="fill"), resized(pixels[:, 14:35], 16, 16), atol=1
    )


def test_yolo_gets_grey_bars_again_after_another_aspect():
    detector = junco.Detector(planted(np.zeros((1, 6, 84))))
    for detector.aspect, corner in [("fit", 114 / 255), ("stretch", 1), ("fit", 114 / 255)]:
        detector.run(np.full((10, 20, 3), 255, np.uint8))
        assert detector.engine.input(0).numpy()[0, 0, 0] == pytest.approx(corner)


@pytest.mark.parametrize(
    ("format", "order"), [("rgb", [0, 1, 2]), ("bgr", [2, 1, 0]), ("rgba", [0, 1, 2, 0]), ("bgra", [2, 1, 0, 0])]
)
def test_packed_formats_with_gaps_between_rows(format, order):
    pixels = picture(9, 6)
    padded = np.ascontiguousarray(np.pad(pixels[..., order], ((0, 0), (0, 5), (0, 0))))
    for image in (
        junco.Image(padded[:, :9], format),
        junco.Image(padded.tobytes(), format, size=(9, 6), stride=padded.strides[0]),
    ):
        np.testing.assert_array_equal(seen(mirror((1, 6, 9, 3)), image), pixels)


def test_arrays_with_any_strides():
    pixels = picture(9, 6)
    for view in (
        pixels[::-1],
        pixels[:, :, ::-1],
        np.asfortranarray(pixels),
        np.broadcast_to(pixels[:1], pixels.shape),
    ):
        np.testing.assert_array_equal(seen(mirror((1, 6, 9, 3)), view), view)


def test_grey_in_and_out_and_other_orders_of_channels():
    pixels = picture(9, 6)
    np.testing.assert_array_equal(seen(mirror((1, 6, 9, 3)), pixels[..., 0]), pixels[..., [0, 0, 0]])
    np.testing.assert_allclose(seen(mirror((1, 6, 9, 1)), pixels)[..., 0], pixels @ (0.299, 0.587, 0.114), atol=0.51)
    np.testing.assert_array_equal(seen(mirror((1, 3, 6, 9)), pixels, bgr=True), pixels.transpose(2, 0, 1)[::-1])
    np.testing.assert_array_equal(seen(mirror((1, 6, 9, 4)), pixels), np.dstack([pixels, np.full((6, 9), 255)]))


@pytest.mark.parametrize("shape", [(1, 20, 15, 3), (1, 3, 20, 15), (1, 20, 15, 4), (1, 20, 15, 1)])
@pytest.mark.parametrize(("dtype", "quantization"), [(np.float32, None), (np.int8, (0.02, -9)), (np.int16, (1e-4, 0))])
@pytest.mark.parametrize(("format", "channels"), [("rgb", 3), ("bgra", 4), ("grey", 1)])
def test_a_region_that_needs_no_resize_gives_the_same_as_when_stored_mirrored(
    shape, dtype, quantization, format, channels
):
    pixels = picture(19, 18, channels)
    model, options = mirror(shape, dtype, quantization), {"pixels": "imagenet", "aspect": "fit", "bgr": True}
    plain = junco.Image(pixels, format, region=(3, 1, 15, 16))
    mirrored = junco.Image(pixels[:, ::-1].copy(), format, mirrored=True, region=(3, 1, 15, 16))
    np.testing.assert_array_equal(seen(model, plain, **options), seen(model, mirrored, **options))


# From Y - black, U - 128 and V - 128, with the standards' published coefficients.
MATRICES = {
    "bt601": (16, [[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]]),
    "bt601_full": (0, [[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]]),
    "bt709": (16, [[1.164, 0, 1.793], [1.164, -0.213, -0.533], [1.164, 2.112, 0]]),
    "bt709_full": (0, [[1, 0, 1.575], [1, -0.187, -0.468], [1, 1.856, 0]]),
}


@pytest.mark.parametrize("format", ["nv12", "nv21", "i420", "yuyv"])
@pytest.mark.parametrize("colors", MATRICES)
def test_yuv(format, colors):
    y, chroma = picture(24, 16, 1), picture(12, 16 if format == "yuyv" else 8, 2, seed=1)
    if format == "yuyv":
        planes = [np.dstack([y, chroma.reshape(16, 24)])]
    else:
        planes = [
            y[..., 0],
            *{"nv12": [chroma], "nv21": [chroma[..., ::-1]], "i420": chroma.transpose(2, 0, 1)}[format],
        ]
    flat = b"".join(plane.tobytes() for plane in planes)
    padded = b"".join(
        np.pad(rows, ((0, 0), (0, rows.shape[1] // 3))).tobytes() for rows in (p.reshape(len(p), -1) for p in planes)
    )
    black, matrix = MATRICES[colors]
    expected = (np.dstack([resized(y, 15, 11) - black, resized(chroma, 15, 11) - 128]) @ np.transpose(matrix)).clip(
        0, 255
    )
    for image in (
        junco.Image(planes, format, colors=colors),
        junco.Image(np.frombuffer(flat, np.uint8).reshape(-1, planes[0][0].size), format, colors=colors),
        junco.Image(padded, format, size=(24, 16), stride=planes[0][0].size * 4 // 3, colors=colors),
    ):
        np.testing.assert_allclose(seen(mirror((1, 11, 15, 3)), image), expected, atol=2)


@pytest.mark.parametrize("source", [(201, 97), (23, 60), (9, 7)])
@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_antialiasing_is_pillows(source, rotation):
    pixels = picture(*source)
    shown = PIL.Image.fromarray(np.rot90(pixels, -rotation // 90)[1:-2, 2:])
    image = junco.Image(pixels, rotation=rotation, region=(2, 1, *shown.size))
    expected = shown.resize((23, 19), PIL.Image.Resampling.BILINEAR)
    np.testing.assert_allclose(seen(mirror((1, 19, 23, 3)), image, antialias=True), np.float32(expected), atol=1)


@pytest.mark.parametrize("format", ["nv12", "i420", "yuyv"])
def test_antialiasing_averages_every_sample_of_a_frame(format):
    luma = np.uint8([50, 50, 50, 250] * 16 * 48).reshape(48, 64)
    grey = np.full((24, 64) if format != "yuyv" else luma.shape, 128, np.uint8)
    frame = np.dstack([luma, grey]) if format == "yuyv" else np.vstack([luma, grey])
    image = junco.Image(frame.tobytes(), format, size=(64, 48), colors="bt601_full")
    np.testing.assert_allclose(seen(mirror((1, 6, 8, 3)), image, antialias=True)[:, 1:-1], 100, atol=1)


def test_an_input_of_any_size_gets_the_size_that_the_model_resizes_it_to():
    writer = Writer()
    image = writer.input(np.float32, (1, 1, 1, 3), shapeSignature=[1, -1, -1, 3])
    smaller = writer.op("RESIZE_BILINEAR", [image, writer.constant([300, 400], np.int32)], [writer.tensor(np.float32)])
    assert seen(writer.finish(smaller), picture(9, 6), pixels="0..1").shape == (300, 400, 3)


def test_a_segmenter_gets_no_earlier_mask_in_its_fourth_channel():
    segmenter = junco.Segmenter(planted(np.zeros((1, 2, 2, 2)), shape=(1, 2, 2, 4)), pixels="0..1")
    segmenter.run(np.full((2, 2, 3), 51, np.uint8))
    assert segmenter.engine.input(0).numpy()[0, 1, 1].tolist() == pytest.approx([0.2, 0.2, 0.2, 0])


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((np.zeros((4, 4, 3)),), {}, "must be uint8"),
        ((np.zeros((3, 8, 8), np.uint8),), {}, r"shape \[3, 8, 8\]"),
        ((np.zeros((1, 8, 8, 3), np.uint8),), {}, r"shape \[1, 8, 8, 3\]"),
        ((picture(4, 4, 4), "bgr"), {}, "does not hold bgr"),
        ((picture(4, 0),), {}, "cannot be 4 by 0"),
        ((bytes(23), "nv12"), {"size": (4, 4)}, "plane 1 has 7 bytes"),
        ((bytes(99), "rgb"), {"size": (4, 4), "stride": 11}, "stride of 11"),
        ((bytes(99), "rgb"), {}, "need a size"),
        ((bytes(99), "argb"), {"size": (1, 1)}, "not one of"),
        ((picture(4, 4),), {"rotation": 45}, "rotation"),
        ((picture(4, 2),), {"rotation": 90, "region": (0, 0, 4, 2)}, "does not lie inside an image of 2 by 4"),
    ],
)
def test_bad_images(arguments, options, cause):
    with pytest.raises(junco.Error, match=cause):
        junco.Image(*arguments, **options)


@pytest.mark.parametrize("shape", [(2, 8, 8, 3), (8, 8, 3), (1, 8, 8, 5), (1, 16000)])
def test_an_input_that_is_no_image_is_refused_with_its_shape(shape):
    with pytest.raises(junco.Error) as caught:
        junco.Embedder(mirror(shape))
    assert str(list(shape)) in str(caught.value)
