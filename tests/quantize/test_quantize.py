"""Full-integer quantisation and int4 weights: the files run in LiteRT, and stay near the float model."""

import numpy as np
import pytest

import junco
from differential import FLOATS, Case
from planted import json_lines, run_command
from support import litert, run
from test_convert import FAMILIES
from tflite_writer import Writer, table


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def in_litert(content, feeds):
    return run(litert.Interpreter(model_content=content), feeds)


def float_ops(content):
    graph = junco.Model(content).subgraph(0)
    touching = [
        node
        for node in graph.nodes
        if any(graph.tensors[index].dtype == np.float32 for index in node.inputs + node.outputs if index >= 0)
    ]
    return [node.op for node in touching]


class Network(Writer):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def add(self, op, *inputs, options=None, **fields):
        return self.op(op, list(inputs), [self.tensor(np.float32)], table(options, **fields) if options else None)

    def normal(self, *shape, scale=1.0):
        return self.constant(np.float32(self.random.normal(0, scale, shape)))

    def conv(self, x, inputs, outputs, activation=0):
        weights = self.normal(outputs, 3, 3, inputs, scale=(9 * inputs) ** -0.5)
        return self.add(
            "CONV_2D",
            x,
            weights,
            self.normal(outputs, scale=0.1),
            options="Conv2DOptions",
            strideW=1,
            strideH=1,
            fusedActivationFunction=activation,
        )


def residual_network():
    net = Network()
    x = net.conv(net.input(np.float32, (1, 16, 16, 3), name="image"), 3, 8, activation=1)
    padding = net.constant([[0, 0], [1, 1], [1, 1], [0, 0]], np.int32)
    x = net.add("PADV2", x, padding, net.constant(-np.inf, np.float32))
    x = net.add(
        "MAX_POOL_2D", x, options="Pool2DOptions", padding=1, strideW=2, strideH=2, filterWidth=3, filterHeight=3
    )
    y = net.add(
        "DEPTHWISE_CONV_2D",
        x,
        net.normal(1, 3, 3, 8, scale=0.3),
        net.normal(8),
        options="DepthwiseConv2DOptions",
        strideW=1,
        strideH=1,
        depthMultiplier=1,
    )
    y = net.conv(net.add("MUL", y, net.add("LOGISTIC", y)), 8, 8)
    x = net.add(
        "CONCATENATION", net.add("ADD", x, y), net.add("HARD_SWISH", y), x, options="ConcatenationOptions", axis=3
    )
    x = net.add("MEAN", x, net.constant([1, 2], np.int32), options="ReducerOptions")
    return net.finish(net.add("FULLY_CONNECTED", x, net.normal(5, 24), net.normal(5), options="FullyConnectedOptions"))


SAMPLES = np.random.default_rng(1).random((24, 16, 16, 3), np.float32)


@pytest.mark.parametrize("input_type", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("output_type", ["float32", "int8", "uint8"])
def test_only_integer_ops_are_left(input_type, output_type):
    model, reports = residual_network(), []
    content = junco.convert(
        model, quantize="int8", calibrate=SAMPLES, input_type=input_type, output_type=output_type, report=reports.append
    )
    assert float_ops(content) == ["QUANTIZE"] * (input_type == "float32") + ["DEQUANTIZE"] * (output_type == "float32")
    assert "RELU" not in junco.Model(content).op_counts
    (image,), (scores,) = junco.Model(content).inputs, junco.Model(content).outputs
    assert (image.name, image.dtype, scores.dtype) == ("image", input_type, output_type)
    feed = SAMPLES[:1]
    if image.quantization:
        feed = np.rint(feed / image.quantization.scales[0] + image.quantization.zero_points[0]).astype(input_type)
    for (result,) in (in_litert(content, [feed]), junco.Engine(content).run([feed])):
        if scores.quantization:
            result = (np.float32(result) - scores.quantization.zero_points[0]) * scores.quantization.scales[0]
        assert error_of(result, in_litert(model, [SAMPLES[:1]])[0]) < 0.02
    assert (reports[0].samples, reports[0].float_ops) == (24, {})
    assert 0 < max(reports[0].outputs.values()) < 0.02


@pytest.mark.parametrize("name", [name for family in FAMILIES for name in family.RECIPES])
def test_every_op_is_quantised_or_left_in_float(name):
    recipe = next(family.RECIPES[name] for family in FAMILIES if name in family.RECIPES)
    for seed in range(4):
        case = Case(FLOATS[0], seed, name)
        model = case.finish(*recipe(case, name))
        try:
            engine = junco.Engine(plain := junco.convert(model))
            expected = in_litert(plain, case.feeds)
            arrays = {tensor.name: feed[None] for tensor, feed in zip(engine.inputs, case.feeds, strict=True)}
        except (junco.Error, RuntimeError):
            continue  # It takes no floats, or cannot be written at all.
        if not 0 < len(arrays) == len(case.feeds) or not all(
            each.size and np.isfinite(each).all() for each in (*expected, *case.feeds)
        ):
            continue
        content = junco.convert(model, quantize="int8", calibrate=arrays)
        for results in (in_litert(content, case.feeds), junco.Engine(content).run(case.feeds)):
            for result, wanted in zip(results, expected, strict=True):
                span = max(np.abs(each.astype(float)).max() for each in (wanted, *case.feeds))
                assert result.dtype.kind != "f" or np.abs(result - wanted).mean() <= 0.04 * span


def test_an_op_without_an_integer_kernel_is_reported():
    net, reports = Network(), []
    model = net.finish(net.conv(net.add("SIN", net.conv(net.input(np.float32, (1, 16, 16, 3)), 3, 4)), 4, 2))
    content = junco.convert(model, quantize="int8", calibrate=SAMPLES, report=reports.append)
    assert reports[0].float_ops == {"SIN": 1}
    assert error_of(*(in_litert(each, [SAMPLES[:1]])[0] for each in (content, model))) < 0.03


def test_the_report_finds_the_layer_that_loses_most():
    net, reports = Network(), []
    x = net.conv(net.input(np.float32, (1, 16, 16, 3)), 3, 4)
    # The offset takes up the range, and leaves few levels for the signal.
    x = net.add(
        "SUB", net.add("ABS", net.add("ADD", x, net.constant([60], np.float32))), net.constant([60], np.float32)
    )
    junco.convert(net.finish(net.add("TANH", x)), quantize="int8", calibrate=SAMPLES, report=reports.append)
    assert reports[0].layers[0].op == "node 3 (SUB)"


def yolo_head():
    """A table of 84 cells, with boxes in pixels beside scores."""
    net = Network()
    x = net.input(np.float32, (1, 64, 64, 3))
    rows = net.add(
        "RESHAPE",
        net.add("FULLY_CONNECTED", x, net.normal(7 * 84, 64 * 64 * 3, scale=0.02), options="FullyConnectedOptions"),
        net.constant([1, 7, 84], np.int32),
    )

    def part(first, size):
        return net.add("SLICE", rows, net.constant([0, first, 0], np.int32), net.constant([1, size, 84], np.int32))

    boxes = net.add("ADD", part(0, 4), net.constant(np.float32([30, 30, 12, 12])[:, None]))
    scores = net.add("LOGISTIC", net.add("SUB", part(4, 3), net.constant([3], np.float32)))
    return net.finish(net.add("CONCATENATION", boxes, scores, options="ConcatenationOptions", axis=1))


@pytest.mark.parametrize("options", [{}, {"output_type": "int8"}, {"join_outputs": True}])
def test_boxes_and_scores_get_a_scale_each(options):
    pictures = np.random.default_rng(0).integers(0, 256, (8, 64, 64, 3), np.uint8)
    model = yolo_head()
    content = junco.convert(model, quantize="int8", calibrate=pictures / 255, **options)
    shapes = [output.shape for output in junco.Model(content).outputs]
    assert shapes == ([(1, 7, 84)] if "join_outputs" in options else [(1, 4, 84), (1, 3, 84)])
    assert ("CONCATENATION" in float_ops(content)) == ("join_outputs" in options)
    expected, found = (
        junco.Detector(each, pixels="0..1", overlap=1, top=5).run(pictures[0]) for each in (model, content)
    )
    assert len(found) == 5
    np.testing.assert_allclose([each.score for each in found], [each.score for each in expected], atol=0.03)
    np.testing.assert_allclose(found[0].box, expected[0].box, atol=0.5)


def test_pictures_and_arrays_from_the_command(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(residual_network())
    for name in ("pictures", "arrays"):
        (tmp_path / name).mkdir()
    pictures = np.uint8(SAMPLES * 255)
    for number, picture in enumerate(pictures):
        junco.write_image(tmp_path / "pictures" / f"{number}.png", picture)
        np.save(tmp_path / "arrays" / f"{number}.npy", picture / 127.5 - 1)
    np.savez_compressed(tmp_path / "all.npz", pictures / 127.5 - 1)
    convert = ["convert", model, output := tmp_path / "out.tflite", "--quantize", "int8", "--calibrate"]
    assert "--pixels" in run_command(*convert, tmp_path / "pictures", status=1).stderr
    expected = junco.Classifier(model, pixels="-1..1").run(pictures[0])
    for source in ("pictures", "arrays", "all.npz"):
        (report,) = json_lines(*convert, tmp_path / source, "--pixels=-1..1", "--input-type", "uint8")
        assert report["samples"] == 24
        assert junco.Classifier(output).run(pictures[0])[0] == (
            *expected[0][:2],
            pytest.approx(expected[0].score, abs=0.03),
        )
    assert "All ops are integer ops" in run_command(*convert, tmp_path / "all.npz").stdout
    run_command(*convert[:-1], status=2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.uint8(SAMPLES * 255), "after any preprocessing"),
        (SAMPLES.transpose(0, 3, 1, 2), r"samples of \[1, 16, 16, 3\]"),
        (SAMPLES * np.nan, "not a number"),
        (SAMPLES[:0], "needs calibration data"),
        ({"a": SAMPLES, "b": SAMPLES}, "no array 'image'"),
    ],
)
def test_bad_calibration_data(data, cause):
    with pytest.raises(junco.Error, match=cause):
        junco.convert(residual_network(), quantize="int8", calibrate=data)


def test_a_quantised_model_is_refused():
    once = junco.convert(residual_network(), quantize="int8", calibrate=SAMPLES)
    with pytest.raises(junco.Error, match="quantised already"):
        junco.convert(once, quantize="int8", calibrate=SAMPLES)


@pytest.mark.parametrize(
    ("name", "task"), [("mobilenet_v1_0.25_f32", junco.Classifier), ("yolov8n_hybrid", junco.Detector)]
)
def test_real_models(corpus, name, task):
    model, picture = corpus / "tflite" / f"{name}.tflite", corpus / "images" / "parrot.jpg"
    content = junco.convert(model, quantize="int8", calibrate=corpus / "images", max_pictures=4)
    assert set(float_ops(content)) == {"QUANTIZE", "DEQUANTIZE"}
    litert.Interpreter(model_content=content).allocate_tensors()
    expected, found = (task(each).run(picture)[0] for each in (model, content))
    assert found[:3] == (*expected[:2], pytest.approx(expected.score, abs=0.15))


def test_int4_blocks():
    net = Network()
    x = net.input(np.float32, (4, 256))
    for outputs, inputs in [(100, 256), (64, 100)]:  # The second layer's rows are no whole blocks, and get int8.
        x = net.add(
            "FULLY_CONNECTED", x, net.normal(outputs, inputs), net.normal(outputs), options="FullyConnectedOptions"
        )
    model = net.finish(x)
    content = junco.convert(model, weights="int4")
    assert len(content) < 25600 * (0.5 + 1 / 16) + 6400 + 4000
    feeds = [np.random.default_rng(0).standard_normal((4, 256), np.float32)]
    (exact,), (theirs,), (ours,) = in_litert(model, feeds), in_litert(content, feeds), junco.Engine(content).run(feeds)
    assert error_of(theirs, exact) < 0.1
    assert error_of(ours, theirs) < 0.02
