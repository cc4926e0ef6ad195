"""Resource variables and hash tables."""

import numpy as np
import pytest

import junco
from sequences import apply, assert_runs_agree, assert_same, dense, fails, reference
from support import noise
from tflite_writer import Writer, table, type_code


def variable(w, name):
    return w.op("VAR_HANDLE", [], [w.tensor("resource")], table("VarHandleOptions", sharedName=name))


def read(w, name, dtype=np.float32, shape=()):
    return apply(w, "READ_VARIABLE", variable(w, name), dtype=dtype, shape=shape)


def assign(w, name, value):
    w.op("ASSIGN_VARIABLE", [variable(w, name), value], [])


def call_once(w, setup):
    w.op("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=setup.index))


def test_a_streaming_model_keeps_a_window_for_each_layer():
    w = Writer()
    setup = w.subgraph()
    call_once(w, setup)
    x = w.input(np.float32, [1, 4])
    for name in "abc":
        assign(setup, name, setup.constant(np.ones((2, 4)), np.float32))
        window = apply(w, "CONCATENATION", read(w, name, shape=[2, 4]), x, options=table("ConcatenationOptions"))
        assign(w, name, apply(w, "SLICE", window, [1, 0], [2, 4]))
        x = dense(w, apply(w, "RESHAPE", window, [1, 12]), 12, 4)
    assert_runs_agree(w.finish(x), np.random.default_rng(0).normal(size=(6, 1, 1, 4)))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64, bool, np.complex64])
def test_reads_and_assignments_keep_their_order(dtype):
    random = np.random.default_rng(0)
    w = Writer()
    setup = w.subgraph()
    call_once(w, setup)
    for name in "abc":
        assign(setup, name, setup.constant(noise(random, dtype, [2, 3])))
    values = [w.input(dtype, [2, 3]) for _ in range(2)]
    for _ in range(30):
        name = random.choice(list("abc"))
        if random.random() < 0.5:
            values.append(read(w, name, dtype, [2, 3]))
        else:
            assign(w, name, apply(w, "RESHAPE", int(random.choice(values)), [2, 3]))
    assert_runs_agree(w.finish(*values[2:]), [[noise(random, dtype, [2, 3]) for _ in range(2)] for _ in range(4)])


@pytest.mark.parametrize("obstacle", [None, "old value is read", "read again", "assigned again"])
def test_a_cache_in_a_variable_is_updated_in_place_where_that_is_safe(obstacle):
    w = Writer()
    setup, shape = w.subgraph(), [64, 128]
    call_once(w, setup)
    assign(setup, "cache", setup.constant(np.ones(shape), np.float32))
    row, start = w.input(np.float32, [1, 128]), w.input(np.int32, [2])
    old = read(w, "cache", shape=shape)
    new = apply(w, "DYNAMIC_UPDATE_SLICE", old, row, start, shape=shape)
    other = {"old value is read": old, "read again": obstacle == "read again" and read(w, "cache", shape=shape)}
    assign(w, "cache", new)
    if obstacle == "assigned again":
        assign(w, "cache", apply(w, "NEG", new, shape=shape))
    content = w.finish(apply(w, "ADD", new, other.get(obstacle, new), shape=shape, options=table("AddOptions")))
    assert_runs_agree(content, [[np.full((1, 128), at, np.float32), np.int32([at, 0])] for at in (3, 70, 3, -1)])
    copies = {"READ_VARIABLE", "ASSIGN_VARIABLE"}
    engine = junco.Engine(content)
    engine.run()
    assert bool(copies & {step.ops for step in engine.profile()}) == bool(obstacle)


def test_a_variable_may_change_shape():
    w = Writer()
    setup = w.subgraph()
    assign(setup, "all", setup.constant([0], np.float32))
    call_once(w, setup)
    joined = apply(w, "CONCATENATION", read(w, "all"), w.input(np.float32, [2]), options=table("ConcatenationOptions"))
    assign(w, "all", joined)
    assert_runs_agree(w.finish(joined), [[[turn, -turn]] for turn in range(4)])


def accumulator():
    """The signature "add" adds its input's sum to a total, which "get" reads."""
    w = Writer()
    getter, setup = w.subgraph(), w.subgraph()
    assign(setup, "total", setup.constant([100], np.float32))
    call_once(getter, setup)
    getter.close(total := read(getter, "total", shape=[1]))
    getter.signature("get", {}, {"total": total})
    call_once(w, setup)
    x = w.input(np.float32, [2])
    total = apply(w, "ADD", read(w, "total", shape=[1]), apply(w, "SUM", x, [0], options=table("ReducerOptions")))
    assign(w, "total", total)
    w.signature("add", {"x": x}, {"total": total})
    return w.finish(total)


def test_variables_are_shared_and_outlast_a_reset_and_a_resize_as_in_litert():
    interpreter, model = reference(accumulator()), junco.Model(accumulator())
    add, get = interpreter.get_signature_runner("add"), interpreter.get_signature_runner("get")
    adder = junco.Engine(model, signature="add")
    getter = junco.Engine(model, signature="get", variables=adder.variables)
    for size in (2, 2, 5):
        x = np.ones(size, np.float32)
        adder.resize_input("x", [size])
        assert_same(adder.run([x]), add(x=x).values())
        adder.reset_state()
        interpreter.reset_all_variables()
        assert_same(getter.run([]), get().values())
    assert getter.run([]) == [109]
    assert junco.Engine(model, signature="get").run([]) == [100]
    adder.close()
    getter.variables.reset()
    assert getter.run([]) == [100]
    fails("invalid_argument", "another Model", lambda: junco.Engine(accumulator(), variables=junco.Variables(model)))


def test_a_variable_must_be_assigned_and_of_the_right_type():
    w = Writer()
    fails("runtime", "not been assigned", junco.Engine(w.finish(read(w, "a"))).run)
    w = Writer()
    assign(w, "a", w.input(np.int64, [2]))
    fails("runtime", "holds int64, not string", junco.Engine(w.finish(read(w, "a", "string"))).run)


def test_a_variable_holds_its_own_strings():
    w = Writer()
    setup = w.subgraph()
    assign(setup, "last", setup.constant(["first", ""]))
    call_once(w, setup)
    last = read(w, "last", "string")
    assign(w, "last", w.input("string", [2]))
    engine = junco.Engine(w.finish(last))
    words = [[b"first", b""], [b"a" * 99, b"b"], [b"c" * 500, b"d"], [b"", b""]]
    assert [engine.run([given])[0].tolist() for given in words[1:]] == words[:-1]


def hash_table(w, key, value):
    options = table("HashtableOptions", tableId=3, keyDtype=type_code(key), valueDtype=type_code(value))
    return w.op("HASHTABLE", [], [w.tensor("resource", [1])], options)


ITEMS = {"string": ["one", "", "one", "x" * 40, "absent"], "int64": [1, -(2**40), 1, 7, 5]}


def dictionary(key, value):
    """Its table is given the last item too late."""
    w = Writer()
    setup = w.subgraph()
    for part in (slice(4), slice(4, 5)):
        columns = [setup.constant(ITEMS[dtype][part], dtype) for dtype in (key, value)]
        setup.op("HASHTABLE_IMPORT", [hash_table(setup, key, value), *columns], [])
    call_once(w, setup)
    handle = hash_table(w, key, value)
    found = apply(w, "HASHTABLE_FIND", handle, w.input(key, [2, 3]), w.constant(ITEMS[value][4], value), dtype=value)
    return w.finish(found, apply(w, "HASHTABLE_SIZE", handle, dtype=np.int64))


@pytest.mark.parametrize(("key", "value"), [("string", "int64"), ("int64", "string")])
def test_hash_tables(key, value):
    assert_runs_agree(dictionary(key, value), np.random.default_rng(0).choice(ITEMS[key], (4, 1, 2, 3)))


def test_a_table_must_be_filled():
    w = Writer()
    handle = hash_table(w, "string", "int64")
    found = apply(w, "HASHTABLE_FIND", handle, w.input("string", [1]), w.constant(0, np.int64), dtype=np.int64)
    fails("runtime", "not been filled", junco.Engine(w.finish(found)).run)


@pytest.mark.parametrize("values", [np.arange(24, dtype=np.float32).reshape(4, 2, 3), np.array(["a", "bc", "", "d"])])
def test_hashtable_lookup(values):
    w = Writer()
    outputs = [w.tensor(values.dtype), w.tensor(np.uint8)]
    w.op(
        "HASHTABLE_LOOKUP", [w.input(np.int32, [5]), w.constant([-7, 0, 3, 90], np.int32), w.constant(values)], outputs
    )
    assert_runs_agree(w.finish(*outputs), [[[3, 1, -7, 90, 91]], [[0, 0, -8, 4, 3]]])
