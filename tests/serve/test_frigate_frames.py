"""What Frigate's frames give: each layout, type of pixel and family of models."""

import numpy as np
import pytest
from onnx import helper
from PIL import Image

import junco
from onnx_models import Builder
from planted import giving, spot_detector
from serve_models import BLACK, ZMQ, finding, serve, spot
from serving_clients import ZmqClient, as_frigate_sends

SPOT = [0, 0.9, 32 / 64, 8 / 64, 48 / 64, 24 / 64]


@pytest.fixture(scope="module")
def server():
    with serve(*ZMQ) as running:
        yield running


@pytest.fixture
def client(server):
    with ZmqClient(server.zmq) as connected:
        yield connected


def load(client, content):
    reply = client.shake_hands("model", content)
    assert reply["model_loaded"], reply


@pytest.mark.parametrize("dtype", ["int", "float", "float_denorm"])
@pytest.mark.parametrize("layout", ["nhwc", "nchw", "hwnc", "hwcn"])
@pytest.mark.parametrize("side", [64, 128])
def test_each_layout_and_type_gives_the_same_box(client, side, layout, dtype):
    load(client, spot_detector())
    rows = client.detect(as_frigate_sends(spot(side, side), layout, dtype))
    np.testing.assert_allclose(rows, [SPOT], atol=1e-4)


def test_a_dark_frame_is_not_taken_for_normalised(client):
    load(client, spot_detector())
    ones = np.minimum(spot(), 1)
    assert len(client.detect(as_frigate_sends(spot(), dtype="float_denorm"))) == 1
    assert len(client.detect(as_frigate_sends(ones, dtype="float_denorm"))) == 0
    assert len(client.detect(as_frigate_sends(spot(), dtype="float"))) == 1
    assert len(client.detect(as_frigate_sends(255 * ones, dtype="float"))) == 1


def test_the_best_twenty_above_frigates_threshold(client):
    load(client, finding((0.5, 2), (0.39, 0), (0.8, 1)))
    expected = [[1, 0.8, 0.25, 2 / 64, 0.75, 10 / 64], [2, 0.5, 0.25, 0, 0.75, 8 / 64]]
    np.testing.assert_allclose(client.detect(BLACK), expected, atol=1e-6)
    load_another = client.ask({"model_data": True}, finding(*((0.5 + at / 100, 0) for at in range(30))))
    assert load_another["model_loaded"]
    np.testing.assert_allclose(client.detect(BLACK)[:, 1], np.arange(79, 59, -1) / 100, atol=1e-6)


def rf_detr():
    """Its one object has class 3, and a logit of the frame's brightest value. Its range of pixels is unknown."""
    logits, gain = np.full((1, 300, 91), -9, np.float32), np.zeros((1, 300, 91), np.float32)
    logits[0, 7, 3], gain[0, 7, 3], logits[0, 8, 0] = 0, 1, 5
    builder = Builder()
    brightest = builder.ReduceMax(builder.input(1, 3, 64, 64), keepdims=0)
    boxes = builder.Identity(np.tile(np.float32([0.5, 0.5, 0.25, 0.5]), (1, 300, 1)))
    return builder.content([boxes, builder.Add(builder.Mul(brightest, gain), logits)])


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_rf_detr_counts_from_its_second_class_and_takes_floats_as_sent(client, layout):
    load(client, rf_detr())
    grey = np.full((64, 64, 3), 51, np.uint8)
    for dtype, logit in [("float", 0.2), ("float_denorm", 51)]:
        rows = client.detect(as_frigate_sends(grey, layout, dtype), "rfdetr")
        np.testing.assert_allclose(rows, [[2, 1 / (1 + np.exp(-logit)), 0.25, 0.375, 0.75, 0.625]], atol=1e-5)
    with pytest.raises(RuntimeError, match="--pixels"):
        client.detect(as_frigate_sends(grey, layout), "rfdetr")


def test_the_option_pixels_applies_to_normalised_frames():
    with serve(*ZMQ, "--pixels", "-1..1") as server, ZmqClient(server.zmq) as client:
        load(client, rf_detr())
        rows = client.detect(as_frigate_sends(np.full((64, 64, 3), 204, np.uint8), "nchw", "float"), "rfdetr")
        assert rows[0, 1] == pytest.approx(1 / (1 + np.exp(-0.6)))


def test_d_fine_gets_the_size_of_its_input(client):
    builder = Builder()
    builder.input(1, 3, 64, 64)
    builder.inputs.append(helper.make_tensor_value_info("orig_target_sizes", helper.TensorProto.INT64, (1, 2)))
    sizes = builder.Tile(builder.Cast("orig_target_sizes", to=1), np.array([1, 2]))
    values = {
        "labels": np.array([[5, 6]]),
        "boxes": builder.Mul(np.float32([[[0.1, 0.2, 0.5, 0.9], [0, 0, 1, 1]]]), sizes),
        "scores": np.float32([[0.7, 0.1]]),
    }
    builder.nodes += [helper.make_node("Identity", [builder.name_of(value)], [name]) for name, value in values.items()]
    load(client, builder.content(list(values)))
    rows = client.detect(as_frigate_sends(spot(), "nchw", "float"), "dfine")
    np.testing.assert_allclose(rows, [[5, 0.7, 0.2, 0.1, 0.9, 0.5]], atol=1e-6)


def test_yolo_nas_with_its_own_suppression(client):
    builder = Builder()
    builder.input(values=np.zeros((1, 3, 64, 64), np.uint8))
    table = np.float32([[0, 8, 16, 40, 32, 0.75, 17], [0, 9, 16, 40, 32, 0.5, 17]])
    kept = builder.NonMaxSuppression(table[None, :, 1:5], table[None, None, :, 5], np.array([9]), np.float32([0.5]))
    load(client, builder.content(builder.Gather(table, builder.Gather(kept, np.array(2), axis=1))))
    rows = client.detect(as_frigate_sends(spot(), "nchw"), "yolonas")
    np.testing.assert_allclose(rows, [[17, 0.75, 0.25, 0.125, 0.5, 0.625]])


def test_yolox_with_raw_offsets(client):
    table = np.tile([-0.5, 0.5, 0, 0, 0, 0, 0], (1, 84, 1))
    table[0, 9] = [0.5, 0.5, 0, 0, 1, 0, 0.9]
    load(client, giving(table, shape=(1, 3, 64, 64), dtype=np.float32))
    rows = client.detect(as_frigate_sends(spot(), "nchw", "float_denorm"), "yolox")
    np.testing.assert_allclose(rows, [[1, 0.9, 0.125, 0.125, 0.25, 0.25]])


def grids(nothing, found):
    tables = [np.full((1, 3, 85, side, side), nothing) for side in (8, 4, 2)]
    tables[0][0, 1, :, 4, 2] = found
    return giving(*(each.reshape(1, 255, *each.shape[3:]) for each in tables))


def test_three_grids_get_frigates_anchors_only_after_a_sigmoid(client):
    load(client, grids(0.01, [0.5, 0.5, 0.5, 0.5, 0.9, 0, 0, 0.8, *[0] * 77]))
    box = np.array([36 - 18, 20 - 9.5, 36 + 18, 20 + 9.5]) / 64
    np.testing.assert_allclose(client.detect(BLACK, "yologeneric"), [[2, 0.72, *box]], atol=1e-6)
    reply = client.shake_hands("logits", grids(np.array([0, 0, 0, 0, *[-9.0] * 81])[:, None, None], 3))
    assert "--anchors" in reply["error"]


@pytest.mark.parametrize(
    ("name", "layout", "dtype"),
    [("ssd_mobilenet_v1_u8", "nhwc", "int"), ("yolo11n_224_i8", "nchw", "float")],
)
def test_real_models_give_the_detectors_boxes(client, corpus, name, layout, dtype):
    path = corpus / "tflite" / f"{name}.tflite"
    pixels = np.asarray(Image.open(corpus / "images" / "couple.bmp").resize((320, 320)))
    expected = []
    for found in junco.Detector(path, threshold=0.4).run(pixels):
        x, y, width, height = np.array(found.box) / 320
        expected.append([found.id, found.score, y, x, y + height, x + width])
    assert len(expected) >= 2
    load(client, path.read_bytes())
    np.testing.assert_allclose(client.detect(as_frigate_sends(pixels, layout, dtype)), expected, atol=1e-5)
