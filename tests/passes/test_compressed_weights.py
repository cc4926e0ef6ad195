"""Weights that stay in their stored type: the same answers as NumPy and LiteRT, in every place that may read them."""

import pickle

import numpy as np
import pytest

import junco
from junco.interpreter import Interpreter
from sequences import apply
from support import assert_agrees, noise, run
from tflite_writer import Writer, table

RANGES = {"int2": (-2, 2), "int4": (-8, 8), "uint4": (0, 16), "int8": (-127, 128), "uint8": (0, 256)}
SHAPE = (136, 256)  # Large enough to stay compressed behind a DEQUANTIZE.
# A stored type, and a scale for the "tensor", for each "row", or for each block of some size.
DIRECT = [(dtype, scope) for dtype in ("int2", "int4") for scope in ("tensor", "row")]
BLOCKS = [("int2", 64), ("int4", 32), ("int4", 256), ("uint4", 32), ("int8", 128)]
WEIGHT_ONLY = [(dtype, scope) for dtype in RANGES for scope in ("tensor", "row")]
HALVES = [("float16", "DEQUANTIZE"), ("float16", "CAST"), ("bfloat16", "CAST")]


def stored(w, dtype, scope, shape=SHAPE, *, asymmetric=False, seed=0):
    """A tensor of random integers, and the real numbers that they stand for."""
    random = np.random.default_rng(seed)
    integers = random.integers(*RANGES[dtype], shape)
    count = {"tensor": 1, "row": shape[0]}.get(scope) or integers.size // scope
    scales = random.uniform(0.5, 1, count).astype(np.float16) / RANGES[dtype][1]
    zero_points = random.integers(*RANGES[dtype], count) * asymmetric
    real = (integers.reshape(count, -1) - zero_points[:, None]).astype(np.float32) * scales[:, None]
    if isinstance(scope, str):
        return w.constant(integers, dtype, (scales.astype(np.float32), zero_points)), real.reshape(shape)
    index = w.blockwise(integers, dtype, scales.reshape(shape[0], -1), scope)
    if asymmetric:
        blocks_of(w, index).zeroPoints = w.constant(zero_points.reshape(shape[0], -1), dtype)
    return index, real.reshape(shape)


def blocks_of(w, index):
    return w.graph.tensors[index].quantization.details


def widened(w, dtype, how, shape=SHAPE):
    """Weights behind a DEQUANTIZE or a CAST."""
    if "float" in dtype:
        real = noise(np.random.default_rng(0), dtype, shape, -1, 1)
        return w.op(how, [w.constant(real)], [w.tensor(np.float32, shape)]), real.astype(np.float32)
    index, real = stored(w, dtype, how, shape, asymmetric=True)
    return w.op("DEQUANTIZE", [index], [w.tensor(np.float32, shape)]), real


def dense(w, x, weights, bias=-1):
    return w.op("FULLY_CONNECTED", [x, weights, bias], [w.tensor(np.float32)], table("FullyConnectedOptions"))


def lookup(w, indices, weights):
    return w.op("EMBEDDING_LOOKUP", [indices, weights], [w.tensor(np.float32)])


def floats(*shape):
    return noise(np.random.default_rng(1), np.float32, shape)


def assert_near(actual, expected, *, quantized=False):
    """With `quantized`, the activations may have been rounded to 8 bits."""
    np.testing.assert_allclose(actual, expected, atol=(2e-2 if quantized else 1e-5) * np.abs(expected).max())


def kernels(engine):
    return [step.kernel for step in engine.profile()]


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(
    ("dtype", "scope", "asymmetric"),
    [(*kind, False) for kind in DIRECT + BLOCKS] + [(*kind, True) for kind in [*BLOCKS, ("uint4", "row")]],
)
def test_dense_layer_reads_integers(dtype, scope, asymmetric, rows):
    w, x = Writer(), floats(rows, SHAPE[1])
    weights, real = stored(w, dtype, scope, asymmetric=asymmetric)
    content = w.finish(dense(w, w.input(np.float32, x.shape), weights))
    assert_near(junco.Engine(content).run([x])[0], x @ real.T, quantized=True)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(("dtype", "how"), WEIGHT_ONLY + BLOCKS + HALVES)
def test_activations_stay_float_behind_a_dequantize(dtype, how, rows):
    w, x, bias = Writer(), floats(rows, SHAPE[1]), floats(SHAPE[0])
    weights, real = widened(w, dtype, how)
    total = apply(w, "ADD", dense(w, w.input(np.float32, x.shape), weights), w.constant(bias))
    scaled = apply(w, "MUL", total, w.constant(bias))
    assert_near(junco.Engine(w.finish(scaled)).run([x])[0], (x @ real.T + bias) * bias)


@pytest.mark.parametrize("length", [251, 2100])
@pytest.mark.parametrize(("dtype", "how"), WEIGHT_ONLY + HALVES)
def test_gather_expands_only_its_rows(dtype, how, length):
    w, indices = Writer(), np.int64([[135, 1, 2], [3, 0, 1]])
    weights, real = widened(w, dtype, how, (SHAPE[0], length))
    rows = w.op("GATHER", [weights, w.input(np.int64, (2, 3))], [w.tensor(np.float32)], table("GatherOptions"))
    engine = junco.Engine(w.finish(rows), threads=2)
    np.testing.assert_array_equal(engine.run([indices])[0], real[indices])
    assert kernels(engine) == ["embedding"]
    with pytest.raises(junco.Error, match="index 136 is outside an axis of size 136"):
        engine.run([indices + 1])


@pytest.mark.parametrize(("dtype", "scope"), DIRECT + BLOCKS)
def test_tied_embeddings(dtype, scope):
    w, indices = Writer(), np.int32([7, 135, 0])
    weights, real = stored(w, dtype, scope)
    rows = lookup(w, w.input(np.int32, (3,)), weights)
    content = w.finish(rows, dense(w, rows, weights))
    engine = junco.Engine(content)
    found, logits = engine.run([indices])
    np.testing.assert_array_equal(found, real[indices])
    assert_near(logits, found @ real.T, quantized=True)
    assert "embedding" in kernels(engine)
    with pytest.raises(junco.Error, match="index -1 is outside"):
        engine.run([indices - 1])
    debugging = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
    np.testing.assert_array_equal(run(debugging, [indices])[1], logits)
    assert_near(junco.Engine(junco.convert(content)).run([indices])[1], logits, quantized=True)


@pytest.mark.parametrize("dtype", ["int2", "int4", "uint4", "int8"])
def test_a_table_may_have_a_zero_point_for_each_row(dtype):
    w, indices = Writer(), np.int32([7, 135, 0])
    weights, real = stored(w, dtype, "row", asymmetric=True)
    engine = junco.Engine(w.finish(lookup(w, w.input(np.int32, (3,)), weights)))
    np.testing.assert_array_equal(engine.run([indices])[0], real[indices])


@pytest.mark.parametrize(("dtype", "scope"), [("int4", "row"), ("int4", 32), ("int4", 128)])
def test_tied_embeddings_agree_with_litert(dtype, scope):
    w = Writer()
    weights, _ = stored(w, dtype, scope)
    content = w.finish(dense(w, lookup(w, w.input(np.int32, (2,)), weights), weights))
    assert_agrees(content, [np.int32([5, 77])], slack=2e-2 / 1e-5)


@pytest.mark.parametrize("outputs", [3, 24])
@pytest.mark.parametrize("dtype", ["int2", "int4"])
def test_convolution_equals_that_of_the_same_weights_as_bytes(dtype, outputs):
    def model(stored_type):
        w, random = Writer(), np.random.default_rng(0)
        image = w.input(np.int8, (1, 9, 12, 8), (0.05, 3))
        padded = w.tensor(np.int8, (1, 11, 14, 8), (0.05, 3))
        w.op("PAD", [image, w.constant([[0, 0], [1, 1], [1, 1], [0, 0]], np.int32)], [padded])
        code = (random.uniform(0.01, 0.03, outputs), 0)
        weights = w.constant(random.integers(*RANGES[dtype], (outputs, 3, 3, 8)), stored_type, code)
        options = table("Conv2DOptions", padding=1, strideH=1, strideW=1)
        return junco.Engine(w.finish(w.op("CONV_2D", [padded, weights], [w.tensor(np.int8, (), (0.1, 0))], options)))

    image = noise(np.random.default_rng(1), np.int8, (1, 9, 12, 8))
    np.testing.assert_array_equal(model(dtype).run([image])[0], model("int8").run([image])[0])


@pytest.mark.parametrize(("narrow", "is_kept"), [((1088, 32), True), ((68, 512), False)])
def test_blocks_that_are_the_rows_of_a_reshaped_matrix(narrow, is_kept):
    w = Writer()
    numbers, real = widened(w, "int4", "row", narrow)
    weights, real = apply(w, "RESHAPE", numbers, list(SHAPE), shape=SHAPE), real.reshape(SHAPE)
    rows = lookup(w, w.input(np.int32, (2,)), weights)
    engine = junco.Engine(w.finish(dense(w, rows, weights)))
    assert_near(engine.run([np.int32([3, 100])])[0], real[[3, 100]] @ real.T)
    assert ("embedding" in kernels(engine)) == is_kept


def test_other_readers_get_expanded_weights():
    w, x = Writer(), floats(*SHAPE)
    weights, real = stored(w, "int4", 32)
    rows = lookup(w, w.input(np.int32, (1,)), weights)
    engine = junco.Engine(w.finish(rows, apply(w, "ADD", w.input(np.float32, SHAPE), weights), weights))
    for actual, expected in zip(engine.run([np.int32([4]), x]), [real[4:5], x + real, real], strict=True):
        np.testing.assert_array_equal(actual, expected)
    assert "embedding" in kernels(engine)


def test_a_lookup_of_constant_indices_is_folded():
    w, x = Writer(), floats(2, SHAPE[1])
    weights, real = stored(w, "int4", "row")
    positions = lookup(w, w.constant([3, 9], np.int32), weights)
    engine = junco.Engine(w.finish(apply(w, "ADD", w.input(np.float32, x.shape), positions)))
    np.testing.assert_array_equal(engine.run([x])[0], x + real[[3, 9]])
    assert len(kernels(engine)) == 1


def test_a_lookup_of_constant_indices_leaves_a_shared_table_compressed():
    w = Writer()
    weights, real = widened(w, "int8", "row")
    engine = junco.Engine(
        w.finish(dense(w, w.input(np.float32, [1, SHAPE[1]]), weights), lookup(w, w.constant([3], np.int32), weights))
    )
    product, row = engine.run([floats(1, SHAPE[1])])
    assert_near(product, floats(1, SHAPE[1]) @ real.T)
    assert_near(row, real[[3]])
    assert "gemm, 8-bit weights" in kernels(engine)


def test_a_bias_may_be_an_input():
    w, x, bias = Writer(), floats(2, SHAPE[1]), floats(SHAPE[0])
    weights, real = widened(w, "int4", "row")
    layer = dense(w, w.input(np.float32, x.shape), weights, w.input(np.float32, bias.shape))
    assert_near(junco.Engine(w.finish(layer)).run([x, bias])[0], x @ real.T + bias)


@pytest.mark.parametrize("scope", ["row", 32])
def test_each_segment_of_a_dynamic_graph_has_the_weights(scope):
    w = Writer()
    weights, real = stored(w, "int4", scope)
    indices = w.input(np.int32, (4,))
    before = lookup(w, indices, weights)
    distinct = w.op("UNIQUE", [indices], [w.tensor(np.int32), w.tensor(np.int32)], table("UniqueOptions", idxOutType=2))
    shaped = w.op("RESHAPE", [lookup(w, distinct, weights), w.input(np.int32, (3,))], [w.tensor(np.float32)])
    engine = junco.Engine(w.finish(before, dense(w, shaped, weights)))
    for given, unique in [([5, 5, 2, 5], [5, 2]), ([1, 2, 3, 1], [1, 2, 3]), ([9, 9, 9, 9], [9])]:
        rows, logits = engine.run([np.int32(given), np.int32([1, -1, SHAPE[1]])])
        np.testing.assert_array_equal(rows, real[given])
        assert_near(logits, real[unique] @ real.T, quantized=True)
    assert kernels(engine).count("embedding") == 2


def test_a_loop_keeps_its_table_compressed():
    w = Writer()
    test, body = w.subgraph(), w.subgraph()
    (turn, _), (counter, total) = [(g.input(np.int32, (1,)), g.input(np.float32, (1, SHAPE[1]))) for g in (test, body)]
    test.close(apply(test, "LESS", turn, np.int32(3), dtype=bool))
    weights, real = stored(body, "int4", 32)
    body.close(apply(body, "ADD", counter, np.int32(1)), apply(body, "ADD", total, lookup(body, counter, weights)))
    inputs = [w.input(np.int32, (1,)), w.input(np.float32, (1, SHAPE[1]))]
    results = [w.tensor(np.int32), w.tensor(np.float32)]
    w.op("WHILE", inputs, results, table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2))
    content, start = w.finish(results[1]), [np.int32([0]), np.zeros((1, SHAPE[1]), np.float32)]
    engine = junco.Engine(content)
    assert_near(engine.run(start)[0][0], real[:3].sum(0))
    assert "embedding" in kernels(engine)
    assert_near(junco.Engine(junco.convert(content)).run(start)[0][0], real[:3].sum(0))


def test_a_loop_multiplies_its_sequence_by_narrow_weights_at_once():
    w, sequence = Writer(), floats(3, 1, SHAPE[1])
    test, body = w.subgraph(), w.subgraph()
    ports = [(np.int32, ()), (np.float32, sequence.shape), (np.float32, (1, SHAPE[0]))]
    first, _, _ = [test.input(*port) for port in ports]
    test.close(apply(test, "LESS", first, np.int32(3), dtype=bool))
    counter, steps, total = [body.input(*port) for port in ports]
    weights, real = stored(body, "int4", "row")
    step = apply(body, "GATHER", steps, counter, options=table("GatherOptions"))
    total = apply(body, "ADD", total, dense(body, step, weights))
    body.close(apply(body, "ADD", counter, np.int32(1)), steps, total)
    results = [w.tensor(*port) for port in ports]
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    w.op("WHILE", [w.input(*port) for port in ports], results, options)
    engine = junco.Engine(w.finish(results[2]))
    found = engine.run([np.int32(0), sequence, np.zeros((1, SHAPE[0]), np.float32)])[0]
    assert_near(found, sequence.sum(0) @ real.T, quantized=True)
    assert [step.shape[0] for step in engine.profile() if step.macs] == [3]


def test_the_constants_of_a_model_are_expanded_on_request(tmp_path):
    w, integers = Writer(), np.int8([[-8, 7, 1], [0, -1, 3], [2, 2, -5]])
    blocks, real = stored(w, "int4", 32, asymmetric=True)
    packed, unread = w.constant(integers, "int4", (0.5, 0)), w.constant(integers, "int4")
    indices = w.input(np.int32, (1,))
    (tmp_path / "model.tflite").write_bytes(w.finish(lookup(w, indices, blocks), lookup(w, indices, packed)))
    model = junco.Model(tmp_path / "model.tflite")
    interpreter = Interpreter(str(tmp_path / "model.tflite"))
    interpreter.allocate_tensors()
    for read in (model.constant, pickle.loads(pickle.dumps(model)).constant, interpreter.get_tensor):
        for index, expected in [(blocks, real), (packed, integers), (unread, integers)]:
            np.testing.assert_array_equal(read(index), expected, strict=True)


def test_only_expanded_tables_count_against_the_limit_on_tensors():
    w, limits = Writer(), {"tensor_bytes": 50_000}
    weights, real = stored(w, "int4", 32)
    rows = lookup(w, w.input(np.int32, (1,)), weights)
    engine = junco.Engine(junco.Model(w.finish(rows), limits=limits))
    np.testing.assert_array_equal(engine.run([np.int32([8])])[0], real[8:9])
    with pytest.raises(junco.Error, match="tensor_bytes"):
        junco.Engine(junco.Model(w.finish(rows, weights), limits=limits))


def test_a_block_shape_replaces_the_block_size():
    w = Writer()
    weights, real = stored(w, "int4", 32)
    blocks_of(w, weights).blockSize, blocks_of(w, weights).blockShape = 0, [1, 32]
    engine = junco.Engine(w.finish(lookup(w, w.input(np.int32, (1,)), weights)))
    np.testing.assert_array_equal(engine.run([np.int32([8])])[0], real[8:9])


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("blockSize", 0, "this kind of quantisation"),
        ("blockSize", 48, "this kind of quantisation"),
        ("blockShape", [2, 32], "this kind of quantisation"),
        ("blockShape", [32], "this kind of quantisation"),
        ("scales", 99, "there is no tensor 99"),
        ("scales", np.ones((4, 1), np.float16), "this kind of quantisation"),
        ("scales", np.ones((4, 2), np.int32), "this kind of quantisation"),
        ("zeroPoints", 99, "there is no tensor 99"),
        ("zeroPoints", np.ones((4, 1), np.int32), "this kind of quantisation"),
        ("zeroPoints", np.ones((4, 2), np.float16), "this kind of quantisation"),
        ("zeroPoints", np.full((4, 2), 2**40), "its zero point, .*, is out of range"),
    ],
)
def test_malformed_blocks_are_refused(field, value, cause):
    w = Writer()
    weights, _ = stored(w, "int4", 32, (4, 64))
    setattr(blocks_of(w, weights), field, w.constant(value) if isinstance(value, np.ndarray) else value)
    with pytest.raises(junco.Error, match=cause):
        junco.Engine(w.finish(dense(w, w.input(np.float32, (1, 64)), weights)))


def test_truncated_and_overwritten_weights_are_refused():
    w = Writer()
    weights, _ = stored(w, "int4", "row", (4, 64))
    result = dense(w, w.input(np.float32, (1, 64)), weights)
    w.op("QUANTIZE", [result], [weights])
    with pytest.raises(junco.Error, match="already has a value"):
        junco.Model(w.finish(result))
    w.graph.tensors[weights].shape = [4, 65]
    with pytest.raises(junco.Error, match="it has 128 bytes of data, but needs 130"):
        junco.Model(w.finish(result))


@pytest.mark.parametrize("is_spoilt", [False, True])
@pytest.mark.parametrize("size", [2, 8, 16, 32, 64, 128, 512])
def test_a_hadamard_matrix_becomes_the_fast_transform(size, is_spoilt):
    matrix = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    matrix[-1, -1] *= -1 if is_spoilt else 1
    w, x, matrix = Writer(), floats(37, size), np.float32(matrix / np.sqrt(size))
    engine = junco.Engine(w.finish(dense(w, w.input(np.float32, x.shape), w.constant(matrix))))
    assert_near(engine.run([x])[0], x @ matrix.T)
    assert (engine.profile()[0].macs > 0) == is_spoilt
