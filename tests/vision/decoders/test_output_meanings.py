"""What a vector or a grid holds is settled once for each model, and what is no classification or mask is refused."""

import numpy as np
import pytest

import junco
from planted import blank, giving, json_lines, planted
from tflite_writer import Writer, table

SIDE = 48


def sigmoid(number):
    return 1 / (1 + np.exp(-number))


def flat(*color):
    return np.full((SIDE, SIDE, 3), color, np.uint8)


def layers(weights, bias=0.0, then=(), pooled=False, channels=3, enlarged=False):
    """A model with one layer over its colours, for each pixel or for their mean, and then some ops on that alone."""
    writer = Writer()
    weights = np.float32(weights)
    last = writer.input(np.float32, (1, SIDE, SIDE, channels))

    def add(op, *operands, options=None):
        return writer.op(op, [last, *operands], [writer.tensor(np.float32)], options)

    biases = writer.constant(np.broadcast_to(np.float32(bias), len(weights)).copy())
    if pooled:
        last = add("MEAN", writer.constant([1, 2], np.int32), options=table("ReducerOptions"))
        last = add("FULLY_CONNECTED", writer.constant(weights), biases, options=table("FullyConnectedOptions"))
    else:
        options = table("Conv2DOptions", strideW=1, strideH=1)
        last = add("CONV_2D", writer.constant(weights[:, None, None]), biases, options=options)
    if enlarged:
        last = add("RESIZE_BILINEAR", writer.constant([2 * SIDE] * 2, np.int32), options=table("ResizeBilinearOptions"))
    for op in then:
        if isinstance(op, str):
            last = add(op, options=table("SoftmaxOptions", beta=1.0) if op == "SOFTMAX" else None)
        else:
            last = add("MUL", writer.constant([op], np.float32))
    return writer.finish(last)


def scores_for(content, picture, **options):
    return {found.label: found.score for found in junco.Classifier(content, pixels="-1..1", **options).run(picture)}


@pytest.mark.parametrize("labels", [None, ["no", "yes"]])
@pytest.mark.parametrize("red", [0, 140, 170, 255])
def test_one_logit_is_one_whatever_its_value(labels, red):
    scores = scores_for(layers([[2, 0, 0]], pooled=True), flat(red, 0, 0), labels=labels)
    assert scores["yes" if labels else "0"] == pytest.approx(sigmoid(2 * (red / 127.5 - 1)), abs=1e-4)


@pytest.mark.parametrize("then", [(), ("LOG_SOFTMAX",), ("SOFTMAX",), ("SOFTMAX", 100), ("NEG", "NEG")])
def test_logits_that_happen_to_lie_from_0_to_1(then):
    scores = scores_for(layers(np.eye(3), then=then, pooled=True), flat(255, 204, 153))
    expected = np.exp([1, 0.6, 0.2])
    assert list(scores.values()) == pytest.approx(expected / expected.sum(), abs=1e-4)


def test_scores_are_not_made_scores_again():
    content = layers([[2, 0, 0]], then=["LOGISTIC"], pooled=True)
    assert scores_for(content, flat(255, 0, 0)) == {"0": pytest.approx(sigmoid(2))}
    with pytest.raises(junco.Error, match="scores already"):
        scores_for(content, flat(0, 0, 0), layout="logits")


def test_a_number_that_proves_to_be_no_score_stops_the_run():
    # Red less green is between 0 and 1 for all of the probes.
    content = layers([[2, -2, 0]], 0.5, then=["ABS"], pooled=True)
    with pytest.raises(junco.Error, match=r"gave 4\.5 where its layout has a score"):
        scores_for(content, flat(255, 0, 0))


@pytest.mark.parametrize(
    ("weights", "bias", "then", "cause"),
    [
        (np.ones((6, 3)), [90, 120, -4, 60, 70, -9], (), "positions or measurements"),
        ([[1, 1, 1]], 35, (), "positions or measurements"),
        ([[0.1, 0, 0]], 0.3, (), "measurements or features"),
        (np.random.default_rng(1).normal(size=(40, 3)), 0.1, ("RELU",), "measurements or features"),
        (np.random.default_rng(1).normal(size=(128, 3)), 0.1, (), "as an embedding does"),
        (np.random.default_rng(1).normal(size=(1408, 3)), 0.1, ("HARD_SWISH",), "as an embedding does"),
        (np.random.default_rng(1).normal(size=(20, 3)), 0.1, ("L2_NORMALIZATION",), "of length 1"),
    ],
)
def test_other_vectors_are_not_classified(weights, bias, then, cause):
    content = layers(weights, bias, then, pooled=True)
    with pytest.raises(junco.Error, match=cause):
        scores_for(content, flat(0, 0, 0))
    assert len(junco.Embedder(content, pixels="-1..1").run(flat(0, 0, 0))) == len(weights)


def test_labels_vouch_for_classes():
    content = layers(np.linspace(0, 1, 128 * 3).reshape(128, 3), pooled=True)
    assert list(scores_for(content, flat(255, 255, 255), labels=[f"n{id}" for id in range(128)], top=1)) == ["n127"]


def test_landmarks_beside_a_score_are_not_classified():
    for layout in ("", "logits", "scores"):
        with pytest.raises(junco.Error, match="use `landmarks`"):
            junco.Classifier(giving([np.linspace(20, 60, 63)], [[0.9]]), layout=layout)
        with pytest.raises(junco.Error, match="positions or measurements") as caught:
            junco.Classifier(giving([np.linspace(20, 60, 136)], [[0.9]]), layout=layout)
        assert "`" not in str(caught.value)


def mask_for(content, picture, **options):
    return np.unique(junco.Segmenter(content, pixels="-1..1", **options).run(picture).mask).tolist()


@pytest.mark.parametrize("then", [(), ("LOGISTIC",)])
def test_a_mask_of_logits_that_happen_to_lie_from_0_to_1(then):
    content = layers([[2, 0, 0]], then=then)
    assert [mask_for(content, flat(red, 0, 0)) for red in (0, 120, 135, 255)] == [[0], [0], [1], [1]]


@pytest.mark.parametrize("then", [(), ("SOFTMAX",)])
def test_scores_for_each_pixel_meet_the_threshold_as_probabilities(then):
    # Logits of 0 and 0.4 give 0.6.
    content = layers([[0, 0, 0], [2, 0, 0]], then=then)
    assert [mask_for(content, flat(153, 0, 0), threshold=threshold) for threshold in (0.55, 0.65)] == [[1], [0]]


def test_three_classes_are_no_picture():
    assert mask_for(layers(8 * np.eye(3)), flat(0, 0, 255)) == [2]


NOT_SEGMENTATIONS = {
    "upscaled": (layers(np.eye(3), enlarged=True), "use `image-to-image`"),
    "upscaled grey": (layers([[1]], channels=1, enlarged=True), "use `image-to-image`"),
    "restored": (layers(np.eye(3)), "use `image-to-image`"),
    "restored in bytes": (layers(127 * np.eye(3)[::-1], 128), "use `image-to-image`"),
    "restored grey": (layers([[2]], channels=1, then=["LOGISTIC"]), "use `image-to-image`"),
    "stylised": (layers(-5 * np.eye(3), then=["TANH"]), "use `image-to-image`"),
    "stylised to 0..1": (layers(-np.eye(3), then=["LOGISTIC"]), "use `image-to-image`"),
    "depth": (layers([[1, 1, 1]], 4), "use `depth`"),
    "inverse depth": (layers([[300, 0, 0]], then=["RELU"]), "use `depth`"),
    "depth in bytes": (planted(np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1)), "use `depth`"),
    "depth by name": (planted(np.full((1, 16, 16, 1), 0.3), names=["model/depth/Sigmoid"]), "use `depth`"),
    "heat maps": (layers(np.ones((17, 3)), -6, then=["LOGISTIC"]), "use `pose`"),
    "logits of heat maps": (layers(np.ones((17, 3)), -6), "use `pose`"),
    "centres": (planted(np.tile([0.9, 0.1], (1, 8, 8, 1))), "use `detect`"),
    "yolov2": (planted(np.tile([0, 0, 0.3, 0.5, -8, 1.0], (1, 4, 4, 5))), "raw YOLO grid"),
}


@pytest.mark.parametrize("kind", NOT_SEGMENTATIONS)
def test_other_grids_are_not_segmented(kind):
    content, cause = NOT_SEGMENTATIONS[kind]
    with pytest.raises(junco.Error, match=cause):
        mask_for(content, flat(0, 0, 0))
    for layout in ("mask", "classes"):
        with pytest.raises(junco.Error, match="gives"):
            mask_for(content, flat(0, 0, 0), layout=layout)
    if kind != "centres":
        with pytest.raises(junco.Error, match=cause):
            junco.Detector(content, pixels="-1..1")


def test_an_unknown_pixel_range_is_not_taken_for_another_meaning():
    for task, pooled in [(junco.Classifier, True), (junco.Segmenter, False)]:
        with pytest.raises(junco.Error, match="--pixels"):
            task(layers([[2, 0, 0]], pooled=pooled)).run(flat(0, 0, 0))


def test_shades_of_grey_are_a_mask_only_if_the_user_says_so():
    content = layers([[0.3, 0, 0]], 0.5)
    with pytest.raises(junco.Error, match=r"depth map.*option `layout`"):
        mask_for(content, flat(0, 0, 0))
    assert mask_for(content, flat(255, 0, 0), layout="mask") == [1]


HALVES = np.kron([[0, 1]], np.ones((96, 48), int))


@pytest.mark.parametrize(
    "output",
    [HALVES, HALVES[None] * 1.0, HALVES.reshape(1, -1) * 1.0, np.eye(7)[HALVES].reshape(1, -1, 7)],
    ids=["no batch", "floats", "flat mask", "flat scores"],
)
def test_masks_in_other_shapes(output):
    content = giving(output, shape=(1, 96, 96, 3))
    np.testing.assert_array_equal(junco.Segmenter(content).run(blank(96, 96)).mask, HALVES)
    for other in (junco.Classifier, junco.Detector):
        with pytest.raises(junco.Error, match="use `segment`"):
            other(content)


def test_a_table_of_boxes_is_an_embedding_only_by_name():
    content = giving(np.zeros((1, 6, 84)), names=["table"])
    with pytest.raises(junco.Error, match="use `detect`"):
        junco.Embedder(content)
    assert len(junco.Embedder(content, outputs="table").run(flat(0, 0, 0))) == 6 * 84


def test_inspect_names_no_task_that_would_refuse(tmp_path):
    (tmp_path / "grid.tflite").write_bytes(NOT_SEGMENTATIONS["yolov2"][0])
    findings = {each["topic"]: each["value"] for each in json_lines("inspect", tmp_path / "grid.tflite")[0]["vision"]}
    assert findings["task"] == "unknown"
    assert "--anchors" in findings["problem"]


def test_probes_leave_no_trace():
    writer = Writer()
    image = writer.input(np.float32, (1, 1, 1, 3))
    handle = writer.op("VAR_HANDLE", [], [writer.tensor("RESOURCE")], table("VarHandleOptions", sharedName="sum"))
    start = writer.subgraph()
    first = start.op("VAR_HANDLE", [], [start.tensor("RESOURCE")], table("VarHandleOptions", sharedName="sum"))
    start.op("ASSIGN_VARIABLE", [first, start.constant(np.zeros((1, 1, 1, 3), np.float32))], [])
    writer.op("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=start.close()))
    earlier = writer.op("READ_VARIABLE", [handle], [writer.tensor(np.float32, (1, 1, 1, 3))])
    total = writer.op("ADD", [earlier, image], [writer.tensor(np.float32, (1, 1, 1, 3))])
    writer.op("ASSIGN_VARIABLE", [handle, total], [])
    classifier = junco.Classifier(writer.finish(total), pixels="-1..1", layout="logits")
    assert not classifier.engine.input(0).numpy().any()
    classifier.run(flat(255, 0, 255))
    assert classifier.engine.output(0).numpy().flatten().tolist() == pytest.approx([1, -1, 1])
