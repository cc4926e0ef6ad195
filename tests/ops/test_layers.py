"""Layers without a state against LiteRT: seeded random geometries in every combination of types that it runs."""

import numpy as np
import pytest

import junco
from support import assert_agrees, noise
from tflite_writer import Writer, table, type_code

SEEDS = range(6)
FLOAT = ("float32", "float32", "float32")
HALF = ("float16", "float16", "float16")
EVERY_LAYER = [FLOAT, HALF, ("float32", "int8", "float32"), ("int8", "int8", "int32"), ("uint8", "uint8", "int32")]
EVERY_LAYER += [("int16", "int8", "int64")]
WIDE_32 = ("int16", "int8", "int32")
FOUR_BITS = [("int8", "int4", "int32"), ("float32", "int4", "float32"), ("int16", "int4", "int64")]
# LiteRT quantises float activations in several ways, all to 8 bits.
HYBRID_SLACK = 2e-2 / 1e-5


class Layer(Writer):
    """A model whose input, weights and bias have the given types, and whose real numbers are all of about 1."""

    def __init__(self, types, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.types = types
        self.is_hybrid = types[0] == "float32" and "int" in types[1]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def size(self, low=1, high=6):
        return int(self.random.integers(low, high + 1))

    @staticmethod
    def code(dtype, magnitude):
        return {"int8": (magnitude / 128, -3), "uint8": (magnitude / 128, 120), "int16": (magnitude / 2**15, 0)}.get(
            dtype
        )

    def image(self, shape):
        return self.input(self.types[0], shape, self.code(self.types[0], 2))

    def result(self, shape=(), dtype=None):
        return self.tensor(dtype or self.types[0], shape, self.code(dtype or self.types[0], 3))

    def weights(self, shape, axis, per_channel=None):
        """Returns the weights and their bias."""
        activations, kind, bias = self.types
        channels, spread = shape[axis], (shape[axis] / np.prod(shape)) ** 0.5
        offsets = self.random.uniform(-1, 1, channels)
        if "float" in kind:
            return self.constant(self.random.uniform(-spread, spread, shape), kind), self.constant(offsets, bias)
        most = 2 ** (int(kind.strip("uint")) - 1) - 1
        zero = 128 if kind == "uint8" else 0
        per_channel = kind != "uint8" and (self.pick(False, True) if per_channel is None else per_channel)
        scales = np.float32(spread / most * self.random.uniform(0.5, 1, channels if per_channel else 1))
        weights = self.constant(self.random.integers(-most, most + 1, shape) + zero, kind, (scales, zero, axis))
        if self.is_hybrid:
            return weights, self.constant(offsets, bias)
        steps = scales * self.code(activations, 2)[0]
        return weights, self.constant(np.clip(offsets / steps, -(2**30), 2**30), bias, (steps, 0))

    def bias_option(self):
        return {"quantizedBiasType": type_code(self.types[2])} if self.types[0] == "int16" else {}

    def check(self, output, slack=1):
        # LiteRT keeps 16 bits of an int16 layer's scale, and sums float16 as float16.
        slack *= HYBRID_SLACK if self.is_hybrid else {"int16": 2, "float16": 8}.get(self.types[0], 1)
        return assert_agrees(self.finish(output), slack=slack)


def cases(*kinds):
    def decorate(test):
        return pytest.mark.parametrize("types", kinds, ids="-".join)(pytest.mark.parametrize("seed", SEEDS)(test))

    return decorate


def slides(w, dilates=True, axes="HW"):
    options = {"padding": w.pick(0, 1), "fusedActivationFunction": w.pick(0, 1, 3)}
    for axis in axes:
        options[f"stride{axis}"] = w.size(1, 3)
        if dilates:
            options[f"dilation{axis}Factor"] = w.pick(1, 1, 2)
    return options


@cases(*EVERY_LAYER, WIDE_32, *FOUR_BITS)
def test_conv(types, seed):
    w = Layer(types, seed)
    groups, depth = 1 if w.is_hybrid else w.pick(1, 1, 2), w.pick(1, 4, 70)
    operands = w.weights((groups * w.size(1, 10), w.size(1, 3), w.size(1, 3), depth), 0)
    image = w.image((w.size(1, 2), w.size(5, 9), w.size(5, 9), groups * depth))
    # LiteRT's hybrid kernels ignore dilation.
    options = table("Conv2DOptions", **slides(w, not w.is_hybrid), **w.bias_option())
    w.check(w.op("CONV_2D", [image, *operands], [w.result((1, 1, 1, 1))], options))


@cases(*EVERY_LAYER, FOUR_BITS[0])
def test_depthwise_conv(types, seed):
    w = Layer(types, seed)
    depth, multiplier = w.pick(2, 8, 19), w.pick(1, 1, 2)
    operands = w.weights((1, w.size(1, 3), w.size(1, 3), depth * multiplier), 3, w.is_hybrid or None)
    image = w.image((w.size(1, 2), w.size(5, 9), w.size(5, 9), depth))
    options = table("DepthwiseConv2DOptions", depthMultiplier=multiplier, **slides(w))
    w.check(w.op("DEPTHWISE_CONV_2D", [image, *operands], [w.result((1, 1, 1, 1))], options))


def transposed_sizes(w, options, taps, axes):
    """The sizes of a transposed convolution's input and output."""
    spans = [(size - 1) * options.get(f"dilation{axis}Factor", 1) + 1 for size, axis in zip(taps, axes, strict=True)]
    large = [span + w.size(0, 5) for span in spans]
    return [
        (size - (span if options["padding"] else 1)) // options[f"stride{axis}"] + 1
        for size, span, axis in zip(large, spans, axes, strict=True)
    ], large


@cases(*(types for types in EVERY_LAYER if types != HALF), WIDE_32)
def test_transpose_conv(types, seed):
    w = Layer(types, seed)
    options, taps, inputs, outputs = slides(w, False), (w.size(1, 4), w.size(1, 4)), w.size(), w.size(2, 6)
    small, large = transposed_sizes(w, options, taps, "HW")
    weights, bias = w.weights((outputs, *taps, inputs), 0, w.is_hybrid or None)
    operands = [w.constant([2, *large, outputs], np.int32), weights, w.image((2, *small, inputs)), bias]
    options = table("TransposeConvOptions", **options, **w.bias_option())
    w.check(w.op("TRANSPOSE_CONV", operands, [w.result()], options))


@pytest.mark.parametrize("seed", range(20))
def test_conv_3d(seed):
    w = Layer(FLOAT, seed)
    along_depth, depth = seed % 4 == 0, w.size()
    taps = (w.size(1, 3), *((1, 1) if along_depth else (w.size(1, 3), w.size(1, 3))))
    options = slides(w, axes="DHW") | (
        dict.fromkeys(["strideH", "strideW", "dilationHFactor", "dilationWFactor"], 1) if along_depth else {}
    )
    operands = [w.image((w.size(1, 2), w.size(5, 8), w.size(5, 8), w.size(5, 8), depth))]
    operands += w.weights((*taps, depth, w.size()), 4)[: w.pick(1, 2)]
    w.check(w.op("CONV_3D", operands, [w.result()], table("Conv3DOptions", **options)))


@pytest.mark.parametrize("seed", range(20))
def test_conv_3d_transpose(seed):
    w = Layer(FLOAT, seed)
    options, taps = slides(w, seed % 2 == 0, "DHW"), [w.size(1, 3) for _ in range(3)]
    batch, inputs, outputs = w.size(1, 2), w.size(), w.size()
    small, large = transposed_sizes(w, options, taps, "DHW")
    weights, bias = w.weights((*taps, outputs, inputs), 3)
    operands = [w.constant([batch, *large, outputs], np.int32), weights, w.image((batch, *small, inputs)), bias]
    w.check(w.op("CONV_3D_TRANSPOSE", operands[: w.pick(3, 4)], [w.result()], table("Conv3DOptions", **options)))


@cases(
    *EVERY_LAYER,
    WIDE_32,
    *FOUR_BITS,
    ("int8", "int2", "int32"),
    ("float32", "int2", "float32"),
    ("int16", "int16", "int64"),
)
def test_fully_connected(types, seed):
    w = Layer(types, seed)
    depth = w.pick(4, 36, 1100)
    operands = [w.image((w.size(1, 3), w.size(), depth)), *w.weights((w.size(1, 40), depth), 0)]
    options = table("FullyConnectedOptions", keepNumDims=w.pick(False, True), **w.bias_option())
    w.check(w.op("FULLY_CONNECTED", operands[: w.pick(2, 3, 3)], [w.result()], options))


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("shuffled", [False, True])
def test_fully_connected_from_uint8_to_int16(batch, shuffled):
    w = Layer(("uint8", "uint8", "int32"), batch)
    operands = [w.input(np.uint8, (batch, 48), (2 / 128, 128)), *w.weights((8, 48), 0)]
    outputs = [w.tensor(np.int16, (), (2**-12, 0)), w.tensor(np.uint8, (batch, 48))][: 1 + shuffled]
    w.check(w.op("FULLY_CONNECTED", operands, outputs, table("FullyConnectedOptions", weightsFormat=int(shuffled))))


@pytest.mark.parametrize("block", [32, 64])
def test_fully_connected_with_a_scale_for_each_block(block):
    w = Layer(FOUR_BITS[1], block)
    scales = w.random.uniform(0.01, 0.05, (12, 128 // block)).astype(np.float16)
    weights = w.blockwise(w.random.integers(-8, 8, (12, 128)), "int4", scales, block)
    w.check(w.op("FULLY_CONNECTED", [w.image((3, 128)), weights], [w.result()], table("FullyConnectedOptions")))


@pytest.mark.parametrize(
    ("option", "cause"), [({"quantSpec": [1]}, "recipe"), ({"fusedActivationFunction": 4}, "tanh")]
)
def test_fully_connected_refuses_options_that_it_cannot_follow(option, cause):
    w = Layer(EVERY_LAYER[2], 0)
    operands = [w.image((3, 8)), *w.weights((4, 8), 0)]
    with pytest.raises(junco.Error, match=cause):
        junco.Engine(
            w.finish(w.op("FULLY_CONNECTED", operands, [w.result()], table("FullyConnectedOptions", **option)))
        )


def test_blocks_along_another_axis_are_refused():
    w = Layer(FOUR_BITS[1], 0)
    weights = w.blockwise(np.ones((32, 64), int), "int4", np.ones((1, 64), np.float16), 32)
    with pytest.raises(junco.Error, match="this kind of quantisation"):
        junco.Engine(w.finish(w.op("FULLY_CONNECTED", [w.image((3, 64)), weights], [w.result()])))


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
@cases(FLOAT, *EVERY_LAYER[3:])
def test_weights_that_are_inputs(op, types, seed):
    w = Layer(types, seed)
    image, taps = w.image((2, 6, 7, 6)), (w.size(1, 3), w.size(1, 3))
    shape, axis, options = {
        "CONV_2D": ((4, *taps, 6), 0, table("Conv2DOptions", **slides(w))),
        "DEPTHWISE_CONV_2D": ((1, *taps, 6), 3, table("DepthwiseConv2DOptions", depthMultiplier=1, **slides(w))),
        "FULLY_CONNECTED": ((4, 6), 0, table("FullyConnectedOptions")),
    }[op]
    weights, bias = w.weights(shape, axis)
    w.graph.tensors[weights].buffer = 0
    w.graph.inputs.append(weights)
    w.check(w.op(op, [image, weights, bias], [w.result()], options))


@cases(
    FLOAT, HALF, EVERY_LAYER[2], ("int8",) * 3, ("int8", "int8", "int32"), ("int16",) * 3, ("int16", "int8", "int16")
)
def test_batch_matmul(types, seed):
    """The third type is the result's."""
    w = Layer(types, seed)
    rows, depth, columns, flips = w.size(), w.size(1, 20), w.size(), (w.pick(False, True), w.pick(False, True))
    left = w.image((2, 1, *((depth, rows) if flips[0] else (rows, depth))))
    shape = (*w.pick((), (3,)), *((columns, depth) if flips[1] else (depth, columns)))
    code = None if "float" in types[1] else (w.code(types[1], depth**-0.5)[0], 0)
    values = noise(w.random, types[1], shape, quantized=True)
    right = w.constant(values, None, code) if seed % 2 or w.is_hybrid else w.input(types[1], shape, code)
    options = table("BatchMatMulOptions", adjX=flips[0], adjY=flips[1])
    w.check(w.op("BATCH_MATMUL", [left, right], [w.result(dtype=types[2])], options))


@pytest.mark.parametrize(("dtype", "count"), [("float32", 6), ("int8", 6), ("int16", 6), ("float32", 1), ("int16", 1)])
@pytest.mark.parametrize(("op", "flips"), [("BATCH_MATMUL", False), ("BATCH_MATMUL", True), ("FULLY_CONNECTED", False)])
def test_a_product_with_weights_on_the_left(op, dtype, count, flips):
    """The reference is NumPy, since LiteRT refuses these products or leaves out the weights' scales."""
    w = Layer((dtype, ""), 0)
    weights, scales = w.random.integers(-127, 128, (6, 6)), w.random.uniform(0.001, 0.004, count)
    operands = [w.constant(weights, "int8", (scales, 0, 1)), w.image((5, 6))]
    options = (
        table("BatchMatMulOptions", adjX=flips, adjY=True) if op == "BATCH_MATMUL" else table("FullyConnectedOptions")
    )
    model = w.finish(w.op(op, operands, [w.result()], options))
    engine = junco.Engine(model)
    engine.run([noise(w.random, dtype, (5, 6), quantized=True)])
    wanted = ((weights * scales).T if flips else weights * scales) @ junco.dequantize(engine.inputs[0]).T
    step = (w.code(dtype, 3) or [1e-5])[0]
    np.testing.assert_allclose(junco.dequantize(engine.outputs[0]), wanted, atol=0.6 * step)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *[(op, dtype) for op in ("AVERAGE", "MAX") for dtype in ("float32", "int8", "uint8", "int16")],
        ("L2", "float32"),
    ],
)
def test_pool(op, dtype, seed):
    w = Layer((dtype, ""), seed)
    options = table("Pool2DOptions", filterHeight=w.size(2, 4), filterWidth=w.size(1, 4), **slides(w, False))
    image = w.image((2, w.size(4, 9), w.size(4, 9), w.size(1, 20)))
    w.check(w.op(f"{op}_POOL_2D", [image], [w.tensor(dtype, (1, 1, 1, 1), w.code(dtype, 2))], options))


def test_average_pool_of_float16():
    w = Layer(HALF, 0)
    options = table("Pool2DOptions", filterHeight=3, filterWidth=2, strideH=2, strideW=1)
    w.check(w.op("AVERAGE_POOL_2D", [w.image((2, 5, 6, 7))], [w.result((1, 1, 1, 1))], options))


@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}], ids=str)
@pytest.mark.parametrize("op", ["Bilinear", "NearestNeighbor"])
def test_resize_of_int16(op, mode):
    w = Layer(WIDE_32, 0)
    operands = [w.image((2, 5, 3, 4)), w.constant([9, 5] if "alignCorners" in mode else [10, 12], np.int32)]
    name = "RESIZE_BILINEAR" if op == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    w.check(w.op(name, operands, [w.tensor(np.int16, (), w.code("int16", 2))], table(f"Resize{op}Options", **mode)))


@pytest.mark.parametrize(
    ("dtype", "result", "code", "beta", "slack"),
    [
        ("float32", "float32", None, -0.7, 1),
        ("float16", "float16", None, 1.5, 1),
        ("int8", "int16", (2**-16, -(2**15)), 1, 1),
        ("uint8", "int16", (2**-16, -(2**15)), 1, 1),
        ("int16", "int16", (2**-15, 0), 1, 4),  # LiteRT interpolates in tables.
    ],
)
def test_softmax(dtype, result, code, beta, slack):
    w = Layer((dtype, ""), 0)
    w.check(
        w.op("SOFTMAX", [w.image((3, 2, 17))], [w.tensor(result, (), code)], table("SoftmaxOptions", beta=beta)), slack
    )


@pytest.mark.parametrize("shape", [(7,), (3, 40), (2, 3, 2, 5)])
@pytest.mark.parametrize(
    ("op", "dtype", "code"),
    [
        ("LOG_SOFTMAX", "float32", None),
        ("LOG_SOFTMAX", "int8", (1 / 16, 127)),
        ("LOG_SOFTMAX", "uint8", (1 / 16, 255)),
        ("L2_NORMALIZATION", "float32", None),
        ("L2_NORMALIZATION", "int8", (1 / 128, 0)),
        ("L2_NORMALIZATION", "uint8", (1 / 128, 128)),
    ],
)
def test_functions_of_rows(op, dtype, code, shape):
    w = Layer((dtype, ""), 0)
    w.check(w.op(op, [w.image(shape)], [w.tensor(dtype, (), code)]))


def test_l2_normalization_of_zeros():
    w = Layer(FLOAT, 0)
    model = w.finish(w.op("L2_NORMALIZATION", [w.image((2, 3))], [w.result()]))
    assert_agrees(model, [np.float32([[0, 0, 0], [1e-8, 0, 0]])])


@pytest.mark.parametrize("radius", [0, 2, 5, 100])
def test_local_response_normalization(radius):
    w = Layer(FLOAT, radius)
    options = table("LocalResponseNormalizationOptions", radius=radius, bias=1.5, alpha=0.3, beta=w.pick(0.5, 0.75, 1))
    w.check(w.op("LOCAL_RESPONSE_NORMALIZATION", [w.image((2, 3, 4, w.size(3, 70)))], [w.result()], options))


def embedding(w, rows, result, code=None):
    return w.finish(w.op("EMBEDDING_LOOKUP", [w.input(np.int32, (4,)), rows], [w.tensor(result, (), code)]))


@pytest.mark.parametrize(
    ("dtype", "scales", "result"),
    [
        ("float32", 0, "float32"),
        ("int8", 1, "int8"),
        ("uint8", 1, "float32"),
        *[(dtype, scales, "float32") for dtype in ("int8", "int4", "int2") for scales in (1, 5)],
        ("int8", 5, "float16"),
    ],
)
def test_embedding_lookup(dtype, scales, result):
    w, random = Writer(), np.random.default_rng(0)
    code = (random.uniform(0.1, 1, scales), 0) if scales else None
    rows = w.constant(
        random.integers(-2, 2, (5, 3, 4)).astype(np.int8).astype(np.uint8 if dtype == "uint8" else int), dtype, code
    )
    assert_agrees(embedding(w, rows, result, code if result == dtype else None), [np.int32([4, 0, 2, 4])])


@pytest.mark.parametrize("dtype", ["int4", "int2"])
def test_embedding_lookup_with_a_scale_for_each_block(dtype):
    w, random = Writer(), np.random.default_rng(0)
    rows = w.blockwise(random.integers(-2, 2, (5, 64)), dtype, noise(random, np.float16, (5, 2)), 32)
    assert_agrees(embedding(w, rows, np.float32), [np.int32([4, 0, 2, 4])])


def sparse_embedding(combiner):
    w = Writer()
    operands = [w.input(np.int32, (5,)), w.input(np.int32, (5, 3)), w.constant([2, 3, 4], np.int32)]
    operands += [w.constant([1, 2, 0.5, 3, 1], np.float32), w.constant(np.arange(24).reshape(4, 3, 2), np.float32)]
    options = table("EmbeddingLookupSparseOptions", combiner=combiner)
    return w.finish(w.op("EMBEDDING_LOOKUP_SPARSE", operands, [w.tensor(np.float32)], options))


POSITIONS = np.int32([[0, 0, 0], [0, 0, 3], [0, 2, 1], [1, 2, 0], [1, 2, 2]])


@pytest.mark.parametrize("combiner", range(3))
def test_embedding_lookup_sparse(combiner):
    assert_agrees(sparse_embedding(combiner), [np.int32([3, 0, 1, 1, 2]), POSITIONS])


@pytest.mark.parametrize(("row", "shift"), [(4, 0), (-1, 0), (0, 1)])
def test_embedding_lookup_sparse_refuses_indices_out_of_range(row, shift):
    engine = junco.Engine(sparse_embedding(0))
    with pytest.raises(junco.Error, match="is outside an axis"):
        engine.run([np.int32([row] * 5), POSITIONS + shift])
    assert engine.run([np.int32([1] * 5), POSITIONS])[0].any()


# The hash has a formula for each range of sizes.
@pytest.mark.parametrize("row_size", [1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300])
@pytest.mark.parametrize("kind", [1, 2], ids=["sparse", "dense"])
def test_lsh_projection(kind, row_size):
    w, random = Writer(), np.random.default_rng(0)
    operands = [w.constant(noise(random, np.float32, (6, 9))), w.input(np.uint8, (3, row_size))]
    operands += [w.input(np.float32, (3,))] if row_size % 2 else []
    options = table("LSHProjectionOptions", type=kind)
    assert_agrees(w.finish(w.op("LSH_PROJECTION", operands, [w.tensor(np.int32)], options)))
