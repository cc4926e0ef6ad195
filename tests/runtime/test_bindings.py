"""Inputs and outputs that are bound to the caller's memory, and to each other."""

import gc
import threading

import numpy as np
import pytest

import junco
from decoder import decoder
from sequences import apply, fails
from test_resources import assign
from tflite_writer import Writer, table

SHAPE = [4, 8]
CACHES = ["kv_cache_0", "kv_cache_1"]


def random_model(random, is_dynamic):
    """Three inputs and four outputs of one shape. An output may be an input, a constant or another output."""
    w = Writer()
    values = [w.input(np.float32, SHAPE) for _ in range(3)]
    values.append(w.constant(random.normal(size=SHAPE), np.float32))
    for _ in range(random.integers(1, 9)):
        a, b = (int(random.choice(values)) for _ in range(2))
        row = apply(w, "SLICE", b, [int(random.integers(4)), 0], [1, 8])
        match random.integers(6):
            case 0:
                values.append(apply(w, "SUB", a, b, options=table("SubOptions")))
            case 1:
                values.append(apply(w, "RESHAPE", apply(w, "REVERSE_V2", apply(w, "RESHAPE", a, [32]), [0]), SHAPE))
            case 2:
                parts = apply(w, "NEG", row), apply(w, "SLICE", a, [0, 0], [3, 8])
                values.append(apply(w, "CONCATENATION", *parts, options=table("ConcatenationOptions")))
            case 3:
                values.append(apply(w, "DYNAMIC_UPDATE_SLICE", a, row, [int(random.integers(4)), 0]))
            case _:
                values.append(apply(w, "DYNAMIC_UPDATE_SLICE", a, apply(w, "NEG", row), [int(random.integers(4)), 0]))
    if is_dynamic:
        assign(w, "last", values[-1])
    return w.finish(values[-1], *(int(random.choice(values)) for _ in range(3)))


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_any_binding_gives_the_results_of_separate_tensors(is_dynamic):
    for seed in range(150):
        random = np.random.default_rng(seed)
        model = junco.Model(random_model(random, is_dynamic))
        plain, bound = junco.Engine(model, keep=True), junco.Engine(model)
        for _ in range(3):
            arrays = random.normal(size=[6, *SHAPE]).astype(np.float32)
            reads, writes = random.integers(4, size=3), random.permutation(6)[:4]
            for position, at in enumerate(reads):
                bound.bind_input(position, arrays[at])
            for position, at in enumerate(writes):
                bound.bind_output(position, arrays[at])
            for _ in range(2):
                expected = arrays.copy()
                expected[writes] = plain.run(list(arrays[reads]))
                bound.run()
                np.testing.assert_array_equal(arrays, expected, f"seed {seed}")


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_an_engine_s_own_tensors_may_be_bound_either_way_round(is_dynamic):
    for seed in range(150):
        random = np.random.default_rng(seed)
        model = junco.Model(random_model(random, is_dynamic))
        plain, bound = junco.Engine(model), junco.Engine(model)
        if seed % 2:
            bound.bind_output(0, bound.input(1))
        else:
            bound.bind_input(1, bound.output(0))
        inputs = list(random.normal(size=[3, *SHAPE]).astype(np.float32))
        for tensor, array in zip(bound.inputs, inputs, strict=True):
            tensor.copy_from(array)
        for _ in range(2):
            expected = plain.run(inputs)
            bound.run()
            np.testing.assert_array_equal([tensor.numpy() for tensor in bound.outputs], expected, f"seed {seed}")
            inputs[1] = expected[0]


def test_two_signatures_share_a_cache():
    model = junco.Model(decoder())
    bound = {key: junco.Engine(model, signature=key) for key in ("prefill", "decode")}
    for name in CACHES:
        cache = bound["decode"].input(name)
        for engine in bound.values():
            engine.bind_input(name, cache)
            engine.bind_output(name, cache)
    caches = {name: np.zeros((1, 12, 8), np.float32) for name in CACHES}
    for key, position, tokens in [("prefill", 0, [3, 1, 4, 1]), ("decode", 4, [5]), ("decode", 5, [9])]:
        given = {"tokens": np.int32([tokens]), "input_pos": np.int32([position])}
        plain = junco.Engine(model, signature=key)
        *updated, logits = plain.run(given | caches)
        np.testing.assert_array_equal(plain.input(CACHES[0]), caches[CACHES[0]])
        caches = dict(zip(CACHES, updated, strict=True))
        for name, values in given.items():
            bound[key].input(name).copy_from(values)
        bound[key].run()
        np.testing.assert_array_equal(bound[key].output("logits"), logits)
    np.testing.assert_array_equal(bound["prefill"].input(CACHES[1]), caches[CACHES[1]])


def test_a_bound_cache_is_neither_copied_nor_held_twice():
    """The limit has room for the engine's own input and output, but not for a third tensor to copy through."""
    size = 4 << 20
    w = Writer()
    cache = w.input(np.float32, [size // 32, 8])
    for row in range(3):
        cache = apply(w, "DYNAMIC_UPDATE_SLICE", cache, w.constant(np.ones((1, 8)), np.float32), [row, 0])
    engine = junco.Engine(junco.Model(w.finish(cache), limits={"memory_bytes": size * 5 // 2}))
    held = engine.output(0)
    engine.bind_output(0, engine.input(0))
    engine.run()
    assert engine.input(0).numpy().sum() == 24
    assert engine.arena_bytes < size * 1.1
    assert not held.numpy().any()


def negation(count=1):
    w = Writer()
    return w.finish(*(apply(w, "NEG", w.input(np.float32, [4])) for _ in range(count)))


def test_the_engine_keeps_bound_memory_alive():
    engine = junco.Engine(negation())
    engine.bind_input(0, np.float32([1, 2, 3, 4]))
    engine.bind_output(0, np.zeros(4, np.float32))
    engine.resize_inputs([[4]])
    gc.collect()
    engine.run()
    assert engine.tensor(engine.output(0).index).numpy().tolist() == [-1, -2, -3, -4]


def test_memory_that_does_not_fit_is_refused():
    engine = junco.Engine(negation())
    read_only = np.frombuffer(bytes(16), np.float32)
    for cause, memory in [
        ("holds float32, not int32", np.zeros(4, np.int32)),
        (r"has shape \[4\], not \[5\]", np.zeros(5, np.float32)),
        ("C-contiguous", np.zeros(8, np.float32)[::2]),
        ("writable", read_only),
        ("only to a tensor", [0.0] * 4),
        ("multiple of 4 bytes", np.zeros(17, np.uint8)[1:].view(np.float32)),
    ]:
        fails("invalid_argument", cause, lambda memory=memory: engine.bind_output(0, memory))
    w = Writer()
    requantize = junco.Engine(
        w.finish(w.op("QUANTIZE", [w.input(np.int8, [4], (1, 0))], [w.tensor(np.int8, [4], (2, 0))]))
    )
    fails("invalid_argument", "another scale", lambda: requantize.bind_output(0, requantize.input(0)))


def test_overlapping_memory_is_refused_before_anything_is_written():
    engine, memory = junco.Engine(negation(2)), np.ones(8, np.float32)
    engine.bind_input(0, memory[:4])
    engine.bind_output(0, memory[2:6])
    fails("invalid_argument", "overlaps input 't0' in part", engine.run)
    engine.bind_output(0, memory[4:])
    engine.bind_output(1, memory[4:])
    fails("invalid_argument", "outputs 't1' and 't3' overlap", engine.run)
    assert (memory == 1).all()
    engine.bind_output(1, memory[:4])
    engine.run()
    assert memory.tolist() == [0] * 4 + [-1] * 4


def test_bindings_outlast_a_resize():
    engine, memory = junco.Engine(negation(3)), np.ones(4, np.float32)
    engine.bind_output(0, engine.input(0))
    engine.bind_output(1, engine.input(2))
    engine.bind_input(1, memory)
    fails("invalid_argument", "cannot keep an output bound", lambda: engine.resize_input(1, [6]))
    engine.resize_input(0, [2])
    engine.input(0).numpy()[:] = [1, 2]
    memory[:] = 5
    engine.run()
    assert engine.input(0).numpy().tolist() == [-1, -2]
    assert engine.input(2).numpy().tolist() == [-5] * 4


def test_a_bound_output_cannot_change_its_shape():
    w = Writer()
    engine = junco.Engine(w.finish(apply(w, "WHERE", w.input(bool, [3]), dtype=np.int64, shape=[1, 1])))
    engine.bind_output(0, found := np.zeros((1, 1), np.int64))
    fails("runtime", r"the shape \[2, 1\], but it is bound", lambda: engine.run([np.array([True, False, True])]))
    engine.run([np.array([False, False, True])])
    assert found.tolist() == [[2]]


def test_a_device_gives_the_same_results_with_a_bound_output(doubles):
    doubles.nnapi()
    w = Writer()
    x = w.input(np.float32, [4])
    engine = junco.Engine(w.finish(apply(w, "ADD", x, x, options=table("AddOptions"))), device="nnapi")
    assert engine.placement["cpu"] == 0
    engine.bind_output(0, engine.input(0))
    engine.input(0).numpy()[:] = [1, 2, 3, 4]
    engine.run()
    engine.run()
    assert engine.input(0).numpy().tolist() == [4, 8, 12, 16]


def two_negations():
    w = Writer()
    inputs = [w.input(np.float32, [4]), w.input(np.float32, [1])]
    return junco.Engine(w.finish(*(apply(w, "NEG", x) for x in inputs)))


def test_a_resize_does_not_bind_the_other_inputs():
    engine = two_negations()
    engine.bind_output(0, np.zeros(4, np.float32))
    old = engine.input(0).numpy()
    old[:] = 1
    engine.resize_input(1, [2])
    old[:] = 7
    engine.run()
    assert engine.output(0).numpy().tolist() == [-1] * 4


def test_many_resizes_leave_no_chain_of_owners_to_overflow_the_stack():
    engine = two_negations()
    engine.bind_output(0, engine.input(0))
    for size in range(5000):
        engine.resize_input(1, [1 + size % 2])
    engine.input(0).numpy()[:] = 3
    engine.run()
    assert engine.input(0).numpy().tolist() == [-3] * 4
    usual = threading.stack_size(128 * 1024)
    closing = threading.Thread(target=engine.close)
    closing.start()
    threading.stack_size(usual)
    closing.join()
