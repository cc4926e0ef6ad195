"""Converted models give the original's answers, in Junco and in LiteRT."""

import itertools
import os

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import junco
import test_elementwise_ops
import test_indexing_ops
import test_layers
import test_movement_ops
import test_reduction_ops
import test_tensorflow_ops
from conversion import assert_close, assert_conversion_matches, run_signature
from corpus import MODELS
from differential import MISREAD, ORACLE, TYPES, Case, Type
from sequences import apply
from support import EXAMPLE, assert_agrees, distance, litert, noise, ours, run
from test_command import command
from test_control_flow import branch, loop, recurrent_layer, store_by_slices, store_by_update
from test_corpus import inputs_for
from test_op_chains import chain
from tflite_writer import Writer, table

FAMILIES = (test_elementwise_ops, test_indexing_ops, test_movement_ops, test_reduction_ops)
RECIPES = {name: recipe for family in FAMILIES for name, recipe in family.RECIPES.items()} | {"a chain": chain}
UNWRITABLE = {"DILATE", "MATRIX_DIAG", "MATRIX_SET_DIAG", "REDUCE_WINDOW", "SPARSE_TO_DENSE"}
UNWRITABLE |= {f"UNSORTED_SEGMENT_{merge}" for merge in ("MAX", "MIN", "PROD", "SUM")}
"""Ops that may be refused even for float32."""

QUICK = [
    "deeplabv3_f32",
    "face_detection_short_f16",
    "keyword_spotting_hybrid",
    "mobilenet_v1_0.25_128_u8",
    "yamnet_i8",
]
REFUSED = {
    "lstm_mnist_f32": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "lstm_mnist_i8": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "ssd_mobilenet_v1_u8": "TFLite_Detection_PostProcess",
}
TENSORFLOW = [
    "basic_pitch",
    "espcn_x2.pb",
    "fsrcnn_x3.pb",
    "half_plus_two_tf1",
    "half_plus_two_tf2",
    "keyword_spotting",
]

tensorflow_cases = test_tensorflow_ops.cases


class FixedCase(Case):
    """One in which no run-time data decide a shape."""

    def operand(self, values, dtype="int32", quantization=None):
        return self.constant(values, dtype, quantization)

    def data(self, shape, low=-2, high=2, rescaled=False):
        quantization = self.covering(low, high) if rescaled else self.shared
        make = self.constant if self.feeds and self.chance() else self.given
        return make(self.values(shape, low, high, quantization), self.type.dtype, quantization)


def assert_survives(content, inputs, slack=2):
    """`slack` is in the units of `distance`."""
    original = ours.Interpreter(model_content=content)
    expected = run(original, inputs)
    quantized = [detail["quantization"][0] != 0 for detail in original.get_output_details()]
    converted = junco.convert(content)

    def is_close(outputs):
        return max(distance(*triple) for triple in zip(outputs, expected, quantized, strict=True)) <= slack

    assert is_close(run(ours.Interpreter(model_content=converted), inputs)), "Junco differs"
    assert any(map(is_close, ORACLE.answers(converted, inputs, 1))), "LiteRT differs, or cannot run it"
    return junco.Model(converted)


@pytest.mark.parametrize(
    ("types", "seeds"),
    [
        pytest.param([Type("float32"), Type("int8", True), Type("int32")], range(2), id="quick"),
        pytest.param(TYPES, range(2, 4), id="long", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", RECIPES)
def test_an_op_is_written_right_or_refused(name, types, seeds):
    faults = {}
    for type, seed in itertools.product(types, seeds):
        case = FixedCase(type, seed, name)
        content = case.finish(*RECIPES[name](case, name))
        if type in MISREAD.get(name, ()) or type == test_elementwise_ops.WIDE:
            continue
        if next(ORACLE.answers(content, case.feeds, 1), None) is None:
            continue
        try:
            assert_survives(content, case.feeds)
        except junco.Error as error:
            if error.category != "unsupported" or (type == Type("float32") and name not in UNWRITABLE):
                faults.setdefault(type, f"{name} of {type}, seed {seed}: {error}")
        except (AssertionError, ValueError) as error:
            faults.setdefault(type, f"{name} of {type}, seed {seed}: {error}")
    assert not faults, "\n".join(faults.values())


@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in MODELS])
def test_a_tflite_model_survives(corpus, name):
    path = corpus / "tflite" / f"{name}.tflite"
    if name in REFUSED:
        with pytest.raises(junco.Error, match=rf"cannot be converted: node \d+ \({REFUSED[name]}\)"):
            junco.convert(path)
        return
    inputs, converted = inputs_for(corpus, junco.Engine(path)), junco.convert(path)
    for module in (ours, litert):
        before, after = (
            dict(enumerate(run(module.Interpreter(model_content=content), inputs)))
            for content in (path.read_bytes(), converted)
        )
        assert_close(after, before, 1e-3 if name.endswith(("f32", "f16")) else 0.05)


@pytest.mark.parametrize("name", TENSORFLOW)
def test_a_tensorflow_model_matches_its_answers(corpus, name):
    assert_conversion_matches(corpus / "tensorflow" / name)


@pytest.mark.slow
def test_a_tensorflow_op_is_written_right_or_refused(tensorflow_cases):
    written = set()
    for path in sorted(tensorflow_cases.glob("*.pb")):
        recorded = np.load(path.with_suffix(".npz"))
        model = junco.Model(path, outputs=[name for name in recorded if name.startswith("out")])
        inputs = [recorded[info.name] for info in model.inputs]
        try:
            converted = junco.convert(model)
        except junco.Error as error:
            if error.category == "unsupported":
                continue
            raise
        expected = junco.Engine(model).run(inputs)
        for outputs in (junco.Engine(converted).run(inputs), next(ORACLE.answers(converted, inputs, 1))):
            assert max(distance(*pair, False) for pair in zip(outputs, expected, strict=True)) <= 5, path.name
        written.add(path.stem)
    assert written >= {"Atan2", "AudioSpectrogram", "Conv3D", "Erf", "Erfc", "MaxPool_explicit", "list"}


@pytest.mark.parametrize(
    "types", [test_layers.FLOAT, ("float32", "int8", "float32"), ("int8", "int8", "int32")], ids=str
)
@pytest.mark.parametrize("layer", ["conv", "depthwise_conv", "transpose_conv", "fully_connected"])
def test_a_layer_of_any_geometry_survives(monkeypatch, layer, types):
    def assert_conversion_agrees(content, slack):
        before, after = (assert_agrees(each, slack=slack) for each in (content, junco.convert(content)))
        assert distance(after[0], before[0], quantized=True) <= 1

    monkeypatch.setattr(test_layers, "assert_agrees", assert_conversion_agrees)
    for seed in test_layers.SEEDS:
        getattr(test_layers, f"test_{layer}")(types, seed)


@pytest.mark.parametrize("store", [store_by_update, store_by_slices])
def test_a_loop_becomes_subgraphs(store):
    random = np.random.default_rng(0)
    inputs = [noise(random, np.float32, shape) for shape in [(12, 2, 5), (2, 8), (12, 2, 8)]]
    assert assert_survives(recurrent_layer(store), [*inputs, np.array(12, np.int32)]).subgraph_count == 3


@pytest.mark.parametrize("condition", [True, False])
def test_a_branch_becomes_subgraphs(condition):
    w = Writer()
    arguments = [w.input(np.float32, [3]), w.constant([4, 5, 6], np.float32)]
    result = branch(w, w.input(bool, []), arguments, lambda g, x, y: apply(g, "MUL", x, y), lambda g, x, y: y)
    assert assert_survives(w.finish(result), [np.float32([1, 2, 3]), np.array(condition)]).subgraph_count == 3


def test_a_loop_whose_value_grows_is_refused():
    w = Writer()
    rows = table("ConcatenationOptions", axis=0)
    carried = [w.input(np.float32, [1])]
    results = loop(w, w.input(np.int32, []), carried, lambda g, _, x: [apply(g, "CONCATENATION", x, x, options=rows)])
    with pytest.raises(junco.Error, match=r"WHILE.*shape changes from \[1\] to \[2\]"):
        junco.convert(w.finish(*results))


def test_outputs_may_repeat_or_be_inputs_or_constants():
    w = Writer()
    x = w.input(np.float32, [2])
    y = apply(w, "NEG", x)
    signature = assert_survives(w.finish(y, y, x, w.constant([3], np.int32)), [np.float32([1, 2])]).signatures[0]
    assert (signature.key, len(set(signature.outputs.values()))) == ("serving_default", 4)


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("uint8", 128)])
def test_a_depthwise_filter_with_one_scale_and_float_activations(dtype, zero_point):
    w, random = Writer(), np.random.default_rng(0)
    weights = w.constant(random.integers(-127, 128, (1, 3, 3, 8)) + zero_point, dtype, (0.01, zero_point))
    operands = [w.input(np.float32, [1, 4, 4, 8]), weights, w.constant(np.ones(8, np.float32))]
    options = table("DepthwiseConv2DOptions", strideW=1, strideH=1, depthMultiplier=1)
    content = w.finish(w.op("DEPTHWISE_CONV_2D", operands, [w.tensor(np.float32, [1, 4, 4, 8])], options))
    image = np.float32(random.normal(size=(1, 4, 4, 8)))
    (converted,) = run(litert.Interpreter(model_content=junco.convert(content)), [image])
    np.testing.assert_allclose(converted, junco.Engine(content).run([image])[0], atol=1e-5)


def test_windows_and_activations_keep_their_usual_form(corpus):
    path = corpus / "tflite" / "mobilenet_v1_0.25_f32.tflite"
    content = junco.convert(path)
    assert not {"PAD", "RELU6"} & junco.Model(content).op_counts.keys()
    interpreter = litert.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    assert [op["op_name"] for op in interpreter._get_ops_details()].count("DELEGATE") == 1

    buffers = [buffer.data for buffer in schema.ModelT.InitFromPackedBuf(content, 0).buffers[1:]]
    start = np.frombuffer(content, np.uint8).ctypes.data
    assert all((buffer.ctypes.data - start) % 16 == 0 for buffer in buffers)
    assert len({buffer.tobytes() for buffer in buffers}) == len(buffers)


@pytest.mark.parametrize(("weights", "share", "tolerance"), [("float16", 0.55, 5e-3), ("int8", 0.33, 0.05)])
def test_narrow_weights(corpus, weights, share, tolerance):
    model = junco.Model(corpus / "tflite" / "resnet8_large_f32.tflite")
    (info,) = model.inputs
    whole, narrow = junco.convert(model), junco.convert(model, weights=weights)
    assert len(narrow) < share * len(whole)
    (name,) = junco.Model(whole).signatures[0].inputs
    inputs = {name: noise(np.random.default_rng(0), np.float32, info.shape, 0, 255)}
    for module in (ours, litert):
        assert_close(run_signature(module, narrow, inputs), run_signature(litert, whole, inputs), tolerance)


def test_the_command_writes_the_file_for_the_given_shape(tmp_path):
    (info,) = junco.Model(EXAMPLE).inputs
    shape = (2, *info.shape[1:])
    command("convert", EXAMPLE, tmp_path / "out.tflite", "--shape", f"{info.name}={','.join(map(str, shape))}")
    junco.convert(EXAMPLE, tmp_path / "same.tflite", shapes={info.name: shape})
    assert junco.Model(tmp_path / "out.tflite").inputs[0].shape == shape
    assert (tmp_path / "out.tflite").read_bytes() == (tmp_path / "same.tflite").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["out.tflite", "same.tflite"]


def test_a_failure_leaves_the_output_as_it_was(corpus, tmp_path):
    output = tmp_path / "out.tflite"
    output.write_bytes(EXAMPLE.read_bytes())
    assert "unsupported ops" in command(
        "convert", corpus / "special" / "unknown_custom_op.tflite", output, "--force", status=1
    )
    assert "is an input" in command("convert", output, output, status=1)
    command("convert", EXAMPLE, output, "--weights", "int3", status=2)
    command("convert", EXAMPLE, tmp_path / "absent" / "out.tflite", status=1)
    with pytest.raises(junco.Error, match="cannot write"):
        junco.convert(EXAMPLE, tmp_path / "absent" / "out.tflite")
    with pytest.raises(junco.Error, match="float32, float16, int8 or int4"):
        junco.convert(EXAMPLE, output, weights="int3", force=True)
    assert (os.listdir(tmp_path), output.read_bytes()) == (["out.tflite"], EXAMPLE.read_bytes())
