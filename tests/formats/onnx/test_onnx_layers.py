"""Layers with constant weights, as real models have them. ONNX's node tests give every operand as an input."""

import itertools

import numpy as np
import pytest

import junco
from onnx_models import Builder, assert_agrees, kernels_of


def window(random, axes, dilates=True):
    def pick(low, high, count=axes):
        return random.integers(low, high + 1, count).tolist()

    taps = pick(1, 3)
    settings = {"kernel_shape": taps, "strides": pick(1, 2)}
    if random.random() < 0.3:
        return {**settings, "auto_pad": str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))}
    if dilates and random.random() < 0.4:
        settings["dilations"] = pick(1, 2)
    return {**settings, "pads": [min(pad, size - 1) for pad, size in zip(pick(0, 2, 2 * axes), taps * 2, strict=True)]}


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolutions(op, seed):
    b = Builder(seed=seed)
    axes, groups = 1 + seed % 3, [1, 1, 2, 4][seed % 4]
    inputs, outputs = b.random.integers(1, 4, 2)
    settings = window(b.random, axes)
    if op == "ConvTranspose":
        if "auto_pad" in settings:
            settings["strides"] = np.minimum(settings["strides"], settings["kernel_shape"]).tolist()
        else:
            settings["output_padding"] = [int(b.random.integers(stride)) for stride in settings["strides"]]
    channels = (groups * outputs, inputs) if op == "Conv" else (groups * inputs, outputs)
    x = b.input(1 + seed % 2, groups * inputs, *b.random.integers(5, 9, axes))
    weights = b.noise(*channels, *settings["kernel_shape"])
    y = getattr(b, op)(x, weights, b.noise(groups * outputs) if seed % 5 else None, group=groups, **settings)
    assert_agrees(b, y)


@pytest.mark.parametrize("seed", range(8))
def test_depthwise_convolutions_of_volumes(seed):
    b = Builder(seed=seed)
    settings = window(b.random, 3)
    x = b.input(1 + seed % 2, 20, *b.random.integers(5, 9, 3))
    assert_agrees(b, b.Conv(x, b.noise(20, 1, *settings["kernel_shape"]), b.noise(20), group=20, **settings))


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_pooling(op, seed):
    b = Builder(seed=seed)
    axes = 1 + seed % 3
    settings = window(b.random, axes)
    if "auto_pad" in settings:
        settings["strides"] = np.minimum(settings["strides"], settings["kernel_shape"]).tolist()
    elif "dilations" not in settings:
        settings["ceil_mode"] = seed // 3 % 2
    if op == "AveragePool":
        settings["count_include_pad"] = seed // 6 % 2
    assert_agrees(b, getattr(b, op)(b.input(2, 3, *b.random.integers(6, 10, axes)), **settings))


MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [{"mode": "linear"}, {"mode": "cubic"}] + [
    {"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
]


@pytest.mark.parametrize(("mapping", "settings"), list(itertools.product(MAPPINGS, FILTERS)))
def test_resizing(mapping, settings):
    b = Builder()
    x = b.input(1, 3, 6, 8)
    operands = [(np.float32([1, 1, *scales]),) for scales in ([2, 2], [0.5, 0.5], [1.7, 0.6], [3, 1])]
    operands += [(None, np.array([1, 3, *sizes])) for sizes in ([13, 5], [1, 1], [24, 32])]
    assert_agrees(
        b, [b.Resize(x, None, *each, coordinate_transformation_mode=mapping, **settings) for each in operands]
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(mode):
    b = Builder(opset=7)
    assert_agrees(b, b.Upsample(b.input(1, 2, 3, 4), scales=[1.0, 1.0, 2.0, 2.5], mode=mode))
    b = Builder(opset=10)
    assert_agrees(b, b.Resize(b.input(1, 2, 7, 9), np.float32([1, 1, 0.6, 1.5]), mode=mode))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(mode, padding, corners):
    b = Builder()
    y = b.GridSample(b.input(2, 3, 5, 7), b.input(2, 6, 4, 2), mode=mode, padding_mode=padding, align_corners=corners)
    assert_agrees(b, y, converts=False)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize(
    ("op", "gates", "settings"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.8}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.8}),
        ("LSTM", 4, {"input_forget": 1}),
    ],
)
def test_recurrent_layers(op, gates, settings, has_lengths, direction):
    b = Builder()
    count, size = 1 + (direction == "bidirectional"), 5
    weights = [b.noise(count, gates * size, 4), b.noise(count, gates * size, size), b.noise(count, 2 * gates * size)]
    lengths = b.input(values=np.int32([6, 2, 0])) if has_lengths else None
    rest = [b.input(count, 3, size), b.noise(count, 3 * size)] if op == "LSTM" else []
    outputs = getattr(b, op)(
        *(b.input(6, 3, 4), *weights, lengths, b.input(count, 3, size), *rest),
        outputs=3 if op == "LSTM" else 2,
        hidden_size=size,
        direction=direction,
        **settings,
    )
    assert_agrees(b, outputs, 1e-4)


def test_softmax_before_opset_13_flattens():
    b = Builder(opset=11)
    x = b.input(2, 3, 4)
    assert_agrees(b, [b.Softmax(x), b.LogSoftmax(x, axis=0), b.Softmax(x, axis=-1)])


def test_indexing_with_constants():
    b = Builder()
    x = b.input(3, 4, 5)
    picks = b.random.integers(-4, 4, (2, 6, 3))
    assert_agrees(
        b,
        [
            b.Gather(x, np.array(-1), axis=1),
            b.Gather(x, np.array([[0, -2]]), axis=2),
            b.GatherElements(x, picks, axis=1),
            b.GatherND(x, np.array([[[-1]], [[0]], [[2]]]), batch_dims=1),
            b.Slice(x, np.array([-1, 1]), np.array([-(2**63), 2**63 - 1]), np.array([2, 0]), np.array([-2, 1])),
            b.Pad(x, np.array([0, -1, 2, 1, 0, 1]), np.float32(3)),
            b.Pad(x, np.array([0, 3, 1, 0, 1, 2]), mode="reflect"),
            b.Pad(x, np.array([1, 0, 7, 0, 2, 0]), mode="edge"),
            b.Einsum(x, b.noise(5, 2), b.noise(4, 6), equation="abc,cd,be"),
            b.InstanceNormalization(x, b.noise(4), b.noise(4)),
            *b.TopK(x, np.array([2]), axis=1, largest=0, outputs=2),
        ],
    )


def test_an_index_outside_its_axis_is_an_error():
    for op in ("GatherElements", "ScatterElements"):
        b = Builder()
        operands = [b.input(2, 3), b.input(values=[[0], [3]]), *([b.input(2, 1)] if op == "ScatterElements" else [])]
        with pytest.raises(junco.Error, match="index 3 is outside an axis of size 3"):
            junco.Engine(b.content(getattr(b, op)(*operands, axis=1))).run(b.feed)


@pytest.mark.parametrize("length", [16, 25])
def test_stft(length):
    b = Builder()
    y = b.STFT(b.input(2, 100, 1), np.array(7), b.HannWindow(np.array(length)), np.array(length))
    assert_agrees(b, y, 1e-4)


def test_non_max_suppression():
    b = Builder()
    boxes = b.input(values=b.random.random((2, 200, 4), np.float32))
    limits = np.array([20]), np.float32([0.3]), np.float32([0.5])
    scores = b.input(2, 3, 200)
    outputs = [b.NonMaxSuppression(boxes, scores, *limits, center_point_box=form) for form in (0, 1)]
    assert_agrees(b, outputs, converts=False)


@pytest.mark.parametrize("threshold", [0, 0.2])
def test_non_max_suppression_that_keeps_hundreds_of_boxes(threshold):
    b = Builder()
    corners = b.random.random((1, 900, 2), np.float32)
    boxes = b.input(values=np.concatenate([corners, corners + b.random.random((1, 900, 2), np.float32) / 12], 2))
    kept = b.NonMaxSuppression(boxes, b.input(1, 2, 900), np.array([900]), np.float32([threshold]))
    assert_agrees(b, kept, converts=False)


def convolutional_network(b):
    """It has what classifiers and detectors put between their convolutions."""

    def conv(x, inputs, outputs, size=1, group=1, **settings):
        weights = b.noise(outputs, inputs // group, size, size, scale=(size * size * inputs / group) ** -0.5)
        return b.Conv(x, weights, b.noise(outputs, scale=0.1), group=group, pads=[size // 2] * 4, **settings)

    stem = conv(b.input(1, 3, 32, 32), 3, 16, 3, strides=[2, 2])
    stem = b.Relu(b.BatchNormalization(stem, b.noise(16), b.noise(16), b.noise(16), np.ones(16, np.float32)))
    x = b.HardSwish(conv(b.MaxPool(stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 16, 16, 3, group=16))
    x = b.Add(b.Mul(x, b.HardSigmoid(conv(b.GlobalAveragePool(x), 16, 16))), conv(x, 16, 16))
    first, second = b.Split(b.Mul(x, b.Sigmoid(x)), axis=1, num_outputs=2, outputs=2)
    x = b.Concat(b.LeakyRelu(conv(first, 8, 8, 3)), second, axis=1)
    x = b.Concat(b.Resize(x, None, np.float32([1, 1, 2, 2])), stem, axis=1)
    x = b.AveragePool(b.Clip(conv(x, 32, 24), np.float32(0), np.float32(6)), kernel_shape=[2, 2], strides=[2, 2])
    x = b.Flatten(b.GlobalAveragePool(b.Relu(conv(x, 24, 32, 3))))
    return b.Gemm(x, b.noise(10, 32), b.noise(10), transB=1)


def test_only_the_input_of_a_network_is_transposed():
    b = Builder()
    content = assert_agrees(b, convolutional_network(b))
    assert junco.Model(junco.convert(junco.Model(content))).op_counts["TRANSPOSE"] == 1
    assert "reference" not in kernels_of(content)


def test_half_precision_models_compute_in_float32():
    b = Builder()
    x = b.input(values=b.noise(4, 256).astype(np.float16))
    y = b.MatMul(b.Relu(x), b.noise(256, 256, scale=0.1).astype(np.float16))
    content = assert_agrees(b, b.Softmax(y), 2e-3, converts=False)
    assert any("16-bit weights" in kernel for kernel in kernels_of(content))


def test_random_numbers_have_their_distribution_and_change_between_runs():
    b = Builder()
    x = b.input(100, 100)
    engine = junco.Engine(b.content([b.RandomNormalLike(x, mean=3.0, scale=2.0), b.RandomUniformLike(x, low=-1.0)]))
    (normal, uniform), (again, _) = engine.run(b.feed), engine.run(b.feed)
    assert (normal.mean(), normal.std(), uniform.min(), uniform.max()) == pytest.approx((3, 2, -1, 1), abs=0.15)
    assert not np.array_equal(normal, again)


def test_maps_are_joined_before_they_are_transposed():
    b = Builder()
    x = b.Conv(b.input(1, 3, 8, 8), b.noise(3, 3, 1, 1))
    maps = [b.Reshape(b.Conv(x, b.noise(6, 3, 1, 1), strides=[stride] * 2), [1, 6, -1]) for stride in (1, 2, 4)]
    content = assert_agrees(b, b.Sigmoid(b.Concat(*maps, axis=2)))
    assert junco.Model(junco.convert(junco.Model(content))).op_counts["TRANSPOSE"] == 2


def test_a_channel_shuffle_stays_channels_last():
    b = Builder()
    groups = b.Reshape(b.Conv(b.input(1, 3, 4, 5), b.noise(12, 3, 1, 1)), [1, 2, 6, 4, 5])
    shuffled = b.Reshape(b.Transpose(groups, perm=[0, 2, 1, 3, 4]), [1, 12, 4, 5])
    halves = b.Split(shuffled, axis=1, num_outputs=2, outputs=2)
    content = assert_agrees(b, b.Add(*(b.Conv(half, b.noise(1, 6, 1, 1)) for half in halves)))
    assert junco.Model(junco.convert(junco.Model(content))).op_counts["TRANSPOSE"] == 2


@pytest.mark.parametrize("seed", range(40))
def test_any_reshape_of_a_convolution(seed):
    b = Builder(seed=seed)
    y = b.Conv(b.input(1 + seed % 2, 3, 4, 6), b.noise(8, 3, 1, 1))
    for _ in range(2):
        shape = [1] * 4
        for factor in [1 + seed % 2, 2, 2, 2, 2, 2, 2, 3]:
            shape[b.random.integers(4)] *= factor
        y = b.Transpose(b.Reshape(y, shape), perm=b.random.permutation(4).tolist())
    assert_agrees(b, y)
