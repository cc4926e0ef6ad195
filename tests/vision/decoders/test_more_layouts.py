"""Masks, oriented boxes, keypoints, grids, heat maps, heads, depth and pictures, from planted outputs."""

import pickle

import numpy as np
import pytest
from PIL import Image

import junco
from planted import blank, giving, json_lines, planted, run_command, ultralytics
from test_output_meanings import flat, layers
from tflite_writer import Writer, table

CELLS = 84  # Of YOLO's three grids over 64 pixels.


def logit(score):
    return np.log(score / (1 - score))


def area_of(polygon):
    x, y = np.array(polygon).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def yolo_table(*rows, columns):
    numbers = np.zeros((1, columns, CELLS))
    numbers[0, :, : len(rows)] = np.transpose(rows)
    return numbers


def segmenter_of(*prototypes, channels_first=False):
    """Object i has all of the picture as its box, and prototype i as its mask."""
    maps = np.zeros((1, 16, 16, 32))
    maps[0, ..., : len(prototypes)] = 2 * np.stack(prototypes, axis=-1) - 1
    rows = [[32, 32, 64, 64, *(0.9 - id / 10) * np.eye(2)[id], *np.eye(32)[id]] for id in range(len(prototypes))]
    files = ultralytics(["a", "b"], "segment")
    if channels_first:
        return giving(yolo_table(*rows, columns=38), maps.transpose(0, 3, 1, 2), shape=(1, 3, 64, 64), files=files)
    return giving(yolo_table(*rows, columns=38), maps, files=files)


def cells(top, bottom, left, right):
    marked = np.zeros((16, 16))
    marked[top:bottom, left:right] = 1
    return marked


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_mask_is_mapped_back_through_the_letterbox(channels_first):
    (found,) = junco.Detector(segmenter_of(cells(6, 10, 2, 8), channels_first=channels_first)).run(blank(128, 64))
    expected = np.zeros((64, 128), bool)
    expected[16:48, 16:64] = True
    # Interpolation rounds the four corners.
    assert (found.mask != expected).sum() <= 24
    assert area_of(found.polygon) == pytest.approx(found.mask.sum(), rel=0.02)
    assert tuple(found) == (0, "a", pytest.approx(0.9), (0, 0, 128, 64))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found._replace(label="c"))).mask, found.mask)


def test_a_polygon_joins_parts_and_fills_holes():
    ring = cells(1, 9, 1, 9) - cells(4, 6, 4, 6)
    (found,) = junco.Detector(segmenter_of(ring + cells(12, 15, 12, 15))).run(blank(64, 64))
    assert not found.mask[20, 20]
    assert area_of(found.polygon) == pytest.approx(32 * 32 + 12 * 12, rel=0.04)


def test_the_command_saves_instance_numbers(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(segmenter_of(cells(0, 8, 0, 8), cells(4, 16, 4, 16)))
    junco.write_image(picture := tmp_path / "in.png", blank(64, 64))
    (line,) = json_lines("detect", model, picture, "--mask", tmp_path / "mask.png", "--draw", tmp_path / "out.png")
    assert [len(found["polygon"]) >= 4 for found in line["detections"]] == [True, True]
    mask = np.array(Image.open(tmp_path / "mask.png"))
    assert [mask[5, 5], mask[24, 24], mask[50, 50], mask[5, 50]] == [1, 1, 2, 0]
    assert np.array(Image.open(tmp_path / "out.png"))[50, 50].any()
    assert "use `detect`" in run_command("segment", model, picture, status=1).stderr
    model.write_bytes(giving(yolo_table([32, 32, 9, 9, 0.9, 0], columns=6)))
    assert "gives no masks" in run_command("detect", model, picture, "--mask", tmp_path / "m.png", status=1).stderr


def test_oriented_boxes_are_suppressed_by_their_true_overlap():
    rows = [[32, 32, 40, 4, score, angle] for score, angle in [(0.9, np.pi / 4), (0.8, -np.pi / 4), (0.7, 0.8)]]
    detector = junco.Detector(giving(yolo_table(*rows, columns=6), files=ultralytics(["ship"], "obb")))
    first, second = detector.run(blank(128, 128))
    assert second.score == pytest.approx(0.8)
    along, across = np.array([40, 40]) / 2**0.5, np.array([-4, 4]) / 2**0.5
    expected = 64 + np.array([along + across, along - across, -along - across, across - along])
    np.testing.assert_allclose(first.corners, expected, atol=1e-3)
    np.testing.assert_allclose(first.box, [*expected.min(0), *np.ptp(expected, axis=0)], atol=1e-3)


def test_end_to_end_oriented_boxes_are_centres():
    rows = np.zeros((1, 300, 7))
    rows[0, 0] = [0.5, 0.25, 0.5, 0.125, 0.9, 1, np.pi / 2]
    (found,) = junco.Detector(giving(rows, files=ultralytics(["a", "b"], "obb", end2end=True))).run(blank(64, 64))
    assert (found.label, found.box) == ("b", pytest.approx((28, 0, 8, 32), abs=1e-3))


def test_blaze_blends_overlapping_boxes_and_their_keypoints():
    boxes, scores = np.zeros((1, 896, 16)), np.full((1, 896, 1), -9.0)
    # Both anchors of the cell whose centre is at (68, 68).
    row = 2 * (8 * 16 + 8)
    boxes[0, row], boxes[0, row + 1] = [0, 0, 40, 40, *[1, 2] * 6], [3, 0, 40, 40, *[4, 2] * 6]
    scores[0, row : row + 2, 0] = logit(0.9), logit(0.6)
    (face,) = junco.Detector(giving(boxes, scores, shape=(1, 128, 128, 3))).run(blank(128, 128))
    assert face.box == pytest.approx((49.2, 48, 40, 40))
    assert face.keypoints[2] == ("nose", pytest.approx(70.2), pytest.approx(70), pytest.approx(0.9))


def test_ultraface_has_priors_of_its_own():
    boxes, scores = np.zeros((1, 4420, 4)), np.tile([1.0, 0], (1, 4420, 1))
    row = 3600 + 2 * (5 * 20 + 10) + 1  # The 48-pixel prior of the second grid, at (168, 88).
    boxes[0, row], scores[0, row] = [1, -1, 5 * np.log(2), 0], [0.1, 0.9]
    (face,) = junco.Detector(giving(scores, boxes, shape=(1, 240, 320, 3))).run(blank(320, 240))
    assert (face.label, face.box) == ("face", pytest.approx((124.8, 59.2, 96, 48), abs=1e-3))


@pytest.mark.parametrize("is_one_table", [False, True])
@pytest.mark.parametrize("is_plus", [False, True])
def test_nanodet(is_one_table, is_plus):
    count, ends = (CELLS + 1, [64, 80, 84]) if is_plus else (CELLS, [64, 80])
    scores, sides = np.zeros((1, count, 3)), np.full((1, count, 4, 8), -20.0)
    scores[0, 3 * 8 + 4, 2] = 0.8
    sides[0, :, range(4), [1, 2, 3, 1]] = 20
    parts = scores, sides.reshape(1, count, 32)
    outputs = [np.concatenate(parts, 2)] if is_one_table else [t for p in parts for t in np.split(p, ends, 1)]
    (found,) = junco.Detector(giving(*outputs)).run(blank(64, 64))
    shift = 0 if is_plus else 4
    assert (found.id, found.box) == (2, pytest.approx((24 + shift, 8 + shift, 32, 24)))


def test_rt_detr_with_two_outputs_needs_its_family_or_range():
    logits, boxes = np.full((1, 300, 5), -9.0), np.tile([0.5, 0.5, 0.25, 0.5], (1, 300, 1))
    logits[0, 7:9, 3] = 2
    with pytest.raises(junco.Error, match="--pixels"):
        junco.Detector(planted(logits, boxes))
    found = junco.Detector(planted(logits, boxes), layout="rt-detr").run(blank(200, 100))
    assert [(each.id, each.box) for each in found] == [(3, (75, 25, 50, 50))] * 2


def grid_of(side, anchors, classes):
    return np.tile([0, 0, 0, 0, -9.0, *[0] * classes], (1, side, side, anchors, 1))


def test_yolov2_needs_its_anchors():
    grid = grid_of(4, 2, 2)
    grid[0, 1, 2, 1] = [0, 0, np.log(2), 0, 9, 0, np.log(3)]
    content = giving(grid.reshape(1, 4, 4, -1))
    with pytest.raises(junco.Error, match="--anchors"):
        junco.Detector(content)
    with pytest.raises(junco.Error, match="does not fit 3 anchors"):
        junco.Detector(content, anchors=[1] * 6)
    (found,) = junco.Detector(content, anchors=[(3, 3), (0.5, 2)]).run(blank(64, 64))
    assert tuple(found) == (1, "1", pytest.approx(0.75, abs=1e-3), pytest.approx((32, 8, 16, 32)))


@pytest.mark.parametrize(("layout", "width"), [("darknet-grid", 10 * 3), ("yolov5-grid", 10 * 1.5**2)])
@pytest.mark.parametrize("order", ["NHWC", "NCHW", "with an axis of anchors"])
def test_several_grids(layout, width, order):
    fine, coarse = grid_of(8, 2, 1), grid_of(4, 2, 1)
    coarse[0, 2, 1, 0] = [0, 0, np.log(3), 0, 9, 9]
    grids = [each if "axis" in order else each.reshape(*each.shape[:3], -1) for each in (coarse, fine)]
    content = giving(*(each.transpose(0, 3, 1, 2) if order == "NCHW" else each for each in grids))
    anchors = [1, 1, 2, 2, 10, 20, 30, 30]
    with pytest.raises(junco.Error, match="darknet-grid for YOLOv3"):
        junco.Detector(content, anchors=anchors)
    (found,) = junco.Detector(content, anchors=anchors, layout=layout).run(blank(64, 64))
    assert found.box == pytest.approx((24 - width / 2, 30, width, 20))


def test_fomo_joins_neighbouring_cells_of_a_class():
    scores = np.tile([1.0, 0, 0], (1, 8, 8, 1))
    scores[0, 1, 1], scores[0, 2, 2], scores[0, 2, 3] = [0.3, 0.7, 0], [0.1, 0.9, 0], [0.4, 0, 0.6]
    found = junco.Detector(giving(scores), labels=["bolt", "nut"]).run(blank(128, 64))
    assert [(each.label, each.box) for each in found] == [("bolt", (16, 8, 32, 16)), ("nut", (48, 16, 16, 8))]


def test_yolox_pads_after_the_picture():
    rows = np.tile([-0.5, 0.5, 0, 0, 0, 0, 0], (1, CELLS, 1))
    rows[0, 9] = [0.5, 0.5, 0, 0, 1, 0.9, 0]
    detector = junco.Detector(giving(rows))
    for _ in range(2):  # The first run prepares in Python, and later ones natively.
        assert detector.run(blank(128, 32))[0].box == pytest.approx((16, 16, 16, 16))


def test_a_split_yolox_table_is_not_judged_by_the_scale_of_its_scores():
    offsets, scores = np.tile([-0.5, 0.5, 0, 0], (1, CELLS, 1)), np.full((1, CELLS, 3), -128, np.int8)
    offsets[0, 9], scores[0, 9] = [0.5, 0.5, 0, 0], [127, 100, -128]
    writer = Writer()
    writer.input(np.uint8, (1, 64, 64, 3))
    boxes = writer.constant(offsets, np.float32, name="table/axis2_part0")
    content = writer.finish(boxes, writer.constant(scores, None, (1 / 256, -128), name="table/axis2_part1"))
    assert junco.Detector(content).run(blank(64, 64))[0].box == pytest.approx((8, 8, 8, 8))


def positions(pose):
    return np.array([(point.x, point.y) for point in pose.keypoints])


def test_peaks_of_heat_maps():
    maps = np.zeros((1, 16, 16, 17))
    maps[0, 3, np.arange(17) % 16, np.arange(17)] = 0.8
    (pose,) = junco.PoseEstimator(giving(maps)).run(blank(128, 128))
    np.testing.assert_allclose(positions(pose), [(8 * (part % 16) + 4, 28) for part in range(17)])
    assert (pose.keypoints[0].name, pose.score) == ("nose", pytest.approx(0.8))
    (three,) = junco.PoseEstimator(giving(maps[..., :3]), layout="heatmaps").run(blank(128, 128))
    np.testing.assert_allclose(positions(three), positions(pose)[:3])


@pytest.mark.parametrize("forward_first", [False, True])
def test_raw_posenet_in_any_order(forward_first):
    """The nose is in one cell. Each edge leads a cell down, so a keypoint's depth in the skeleton is its row."""
    rows = [0, 1, 1, 2, 2, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3, 4, 4]
    heat, offsets, forward = np.full((1, 5, 5, 17), -9.0), np.zeros((1, 5, 5, 34)), np.zeros((1, 5, 5, 32))
    heat[0, rows, 2, range(17)] = 3
    forward[..., :16] = 16
    ways = [forward, -forward] if forward_first else [-forward, forward]
    for outputs in ([*ways, heat, offsets], [heat, offsets]):
        (pose,) = junco.PoseEstimator(giving(*outputs, shape=(1, 65, 65, 3))).run(blank(65, 65))
        np.testing.assert_allclose(positions(pose), [(32, 16 * row) for row in rows], atol=1e-3)


def test_raw_maps_give_what_the_models_own_decoding_gives(corpus):
    model = junco.Model(corpus / "special" / "posenet_decoder_u8.tflite")
    graph, picture = model.subgraph(0), corpus / "images" / "couple.bmp"
    raw = junco.PoseEstimator(model, outputs=[graph.tensors[index].name for index in graph.nodes[-1].inputs])
    np.testing.assert_allclose(
        *(positions(task.run(picture)[0]) for task in (raw, junco.PoseEstimator(model))), atol=0.01
    )


def test_raw_movenet_takes_the_peak_near_its_person():
    centers, heat, offsets = np.zeros((1, 16, 16, 1)), np.zeros((1, 16, 16, 17)), np.full((1, 16, 16, 34), 0.25)
    centers[0, 8, 8], heat[0, 4, 10], heat[0, 15, 0] = 0.9, 0.6, 0.9
    regressions = np.tile([-4.0, 2], (1, 16, 16, 17))
    (pose,) = junco.PoseEstimator(giving(regressions, heat, centers, offsets)).run(blank(64, 64))
    np.testing.assert_allclose(positions(pose), [(41, 17)] * 17)


def with_last_op(*kinds):
    """Heads that depend on the picture, as the graph tracer requires, but only in name."""
    writer = Writer()
    image = writer.input(np.float32, (1, 2, 2, 3), name="image")
    outputs = []
    for name, op, biases in kinds:
        operands = [
            image,
            writer.constant(np.zeros((len(biases), 12), np.float32)),
            writer.constant(biases, np.float32),
        ]
        logits = writer.op("FULLY_CONNECTED", operands, [writer.tensor(np.float32)], table("FullyConnectedOptions"))
        options = table("SoftmaxOptions", beta=1.0) if op == "SOFTMAX" else None
        outputs.append(writer.op(op, [logits], [writer.tensor(np.float32, (1, len(biases)), name=name)], options))
    return writer.finish(*outputs)


def test_each_head_is_decoded_on_its_own():
    content = with_last_op(("age", "SOFTMAX", [0, 0, 9]), ("hat", "SOFTMAX", [9, 0]))
    found = junco.Classifier(content, pixels="0..1", top=1, labels=["yes", "no"]).run(blank(2, 2))
    assert [(each.head, each.label) for each in found] == [("age", "2"), ("hat", "yes")]
    for name, labels in [("age", ["a", "b", "c"]), ("hat", ["on", "off"])]:
        content = junco.add_metadata(content, outputs=name, labels=labels, pixels="0..1")
    assert [each.label for each in junco.Classifier(content, top=1).run(blank(2, 2))] == ["c", "on"]
    assert junco.Classifier(content, outputs="hat").run(blank(2, 2))[0].label == "on"


def test_a_box_beside_the_classes_is_no_head():
    content = with_last_op(("box", "LOGISTIC", [0, 0, 1, 1]), ("kind", "SOFTMAX", [0, 9, 0]))
    found = junco.Classifier(content, pixels="0..1").run(blank(2, 2))
    assert [(each.id, each.head) for each in found] == [(1, ""), (0, ""), (2, "")]


def test_depth_has_the_pictures_size(tmp_path):
    content = giving(np.tile(np.linspace(1.5, 16.5, 16), (1, 16, 1))[..., None])
    depth = junco.DepthEstimator(content).run(junco.Image(blank(40, 10), region=(8, 0, 32, 10)))
    assert np.isnan(depth[:, :8]).all()
    np.testing.assert_allclose(depth[5, 8:], np.clip(np.arange(32) / 2 + 1.25, 1.5, 16.5))
    (tmp_path / "m.tflite").write_bytes(content)
    junco.write_image(tmp_path / "in.png", blank(32, 10))
    (line,) = json_lines("depth", tmp_path / "m.tflite", tmp_path / "in.png", "-o", tmp_path / "out.png")
    assert line["depth"] == {"low": 1.5, "high": 16.5}
    assert np.array(Image.open(tmp_path / "out.png"))[0, [0, -1], 0].tolist() == [0, 255]


@pytest.mark.parametrize(("gain", "bias"), [(1, 0), (0.5, 0.5), (127.5, 127.5)], ids=["-1..1", "0..1", "0..255"])
@pytest.mark.parametrize("bgr", [False, True])
def test_a_picture_comes_back_in_any_range(gain, bias, bgr):
    picture = junco.ImageToImage(layers(gain * np.eye(3), bias), pixels="-1..1", bgr=bgr).run(flat(200, 100, 30)[:20])
    np.testing.assert_array_equal(picture, flat(200, 100, 30)[:20])


@pytest.mark.parametrize(("size", "enlarged"), [((48, 48), (96, 96)), ((24, 12), (48, 24)), ((960, 480), (192, 96))])
def test_an_enlarging_model_keeps_the_pictures_shape(size, enlarged):
    picture = junco.ImageToImage(layers(np.eye(3), enlarged=True), pixels="0..1").run(blank(*size))
    assert picture.shape[1::-1] == enlarged
