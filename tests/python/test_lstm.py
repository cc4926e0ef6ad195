"""Every variant of the LSTM against LiteRT, over several runs so that the state counts."""

import numpy as np
import pytest

import junco
from support import assert_agrees, noise
from tflite_writer import Writer, table

BATCH, STEPS, INPUTS, CELLS = 2, 6, 7, 16
VARIANTS = ["plain", "time_major", "coupled", "peephole", "projection", "layer_norm"]


def lstm(variant, kind):
    w, random = Writer(), np.random.default_rng(0)
    integer = kind == "int8"
    outputs = 8 if variant == "projection" else CELLS

    def matrix(rows, columns):
        if kind == "float32":
            return w.constant(noise(random, np.float32, (rows, columns)) / 5)
        return w.constant(random.integers(-127, 128, (rows, columns)), np.int8, (0.003, 0))

    def vector(size, dtype, scale):
        values = random.uniform(-0.9, 0.9, size)
        return w.constant(values / scale, dtype, (scale, 0)) if integer else w.constant(values, np.float32)

    def activations(shape, dtype, quantization, **fields):
        return w.tensor(dtype if integer else np.float32, shape, quantization if integer else None, **fields)

    def gates(make, wanted=True, count=4):
        return [make() if wanted and (gate or variant != "coupled") else -1 for gate in range(count)]

    sequence = activations(
        (STEPS, BATCH, INPUTS) if variant == "time_major" else (BATCH, STEPS, INPUTS), np.int8, (0.02, 3)
    )
    w.graph.inputs.append(sequence)
    state = (1 / 128, -1)
    operands = [sequence, *gates(lambda: matrix(CELLS, INPUTS)), *gates(lambda: matrix(CELLS, outputs))]
    operands += gates(lambda: vector(CELLS, np.int16, 2**-15), variant == "peephole", 3)
    operands += gates(lambda: vector(CELLS, np.int32, 2**-24 if variant == "layer_norm" else 6e-5))
    operands += [matrix(outputs, CELLS), vector(outputs, np.int32, 1e-4)] if variant == "projection" else [-1, -1]
    operands.append(activations((BATCH, outputs), np.int8, state, isVariable=True))
    operands.append(activations((BATCH, CELLS), np.int16, (2**-12, 0), isVariable=True))
    operands += gates(lambda: vector(CELLS, np.int16, 2**-14), variant == "layer_norm")
    hidden = (1 / 128, 0) if variant == "projection" else state
    inner = (
        [w.tensor(np.int16, (0,), (2**-11, 0)) for _ in range(4)] + [w.tensor(np.int8, (0,), hidden)] if integer else []
    )
    options = table(
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=4,
        cellClip=1.5,
        projClip=0.6,
        timeMajor=variant == "time_major",
    )
    output = activations((), np.int8, state)
    return w.finish(w.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [output], options, intermediates=inner))


@pytest.mark.parametrize("kind", ["float32", "int8"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_agrees_with_litert(variant, kind):
    assert_agrees(lstm(variant, kind), runs=3)


def test_int8_weights_with_float_activations():
    # LiteRT quantises the activations too, and Junco does not.
    assert_agrees(lstm("plain", "hybrid"), runs=3, slack=2e-2 / 1e-5)


@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_state_carries_over_until_it_is_reset(kind):
    engine = junco.Engine(lstm("plain", kind))
    inputs = [noise(np.random.default_rng(0), kind, engine.input(0).shape)]
    first, second = engine.run(inputs)[0], engine.run(inputs)[0]
    engine.reset_state()
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(engine.run(inputs)[0], first)
