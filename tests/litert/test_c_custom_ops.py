"""Kernels that a program registers through the C API. custom_ops/kernels.c says what each does."""

import ctypes
import json
import subprocess

import numpy as np
import pytest

from c_api import ERROR, LIBRARY, OK, UNRESOLVED_OPS, Interpreter, api, items, read, sizes, write
from sequences import apply
from support import DOUBLES, ROOT
from test_c_delegates import ExternalOptions
from tflite_writer import Writer, stored_bytes, table


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.so"
    source = ROOT / "tests" / "litert" / "custom_ops" / "kernels.c"
    subprocess.check_call(["cc", "-Wall", "-Werror", "-shared", "-fPIC", source, LIBRARY, "-o", path])
    ctypes.CDLL(LIBRARY)
    return ctypes.CDLL(path)


@pytest.fixture
def calls(kernels):
    """How often `init`, `prepare` and `free` have been called in this test."""
    counters = [ctypes.c_int.in_dll(kernels, name) for name in ("inits", "prepares", "frees")]
    for counter in counters:
        counter.value = 0
    return lambda: [counter.value for counter in counters]


def scale(w, x, factor, name="Scale", version=1):
    return w.op(name, [x], [w.tensor(np.float32)], np.float32(factor).tobytes(), version=version)


def model_of(name, dtype=np.float32, shape=(2,), version=1):
    w = Writer()
    y = w.op(name, [w.input(dtype, shape)], [w.tensor(np.float32)], np.float32(3).tobytes(), version=version)
    return w.finish(y)


def run(it, values, dtype=np.float32):
    assert (write(it.GetInputTensor(0), np.array(values, dtype)), it.Invoke()) == (OK, OK), it.messages
    return read(it.GetOutputTensor(0))


def test_each_node_has_its_own_options_and_is_prepared_again_only_after_a_resize(kernels, calls):
    w = Writer()
    x = w.input(np.float32, [1, 2])
    content = w.finish(scale(w, apply(w, "ADD", scale(w, x, 2), x), 10, version=2))
    with Interpreter(content, kernels.add_ops) as it:
        assert calls() == [2, 0, 0]
        assert (it.AllocateTensors(), items(it.GetOutputTensor(0).contents.dims)) == (OK, [1, 2])
        assert (run(it, [1, 2]), run(it, [3, 4]), calls()) == ([[30, 60]], [[90, 120]], [2, 2, 0])
        assert (it.ResizeInputTensor(0, *sizes(3000)), it.AllocateTensors()) == (OK, OK)
        assert run(it, range(3000)) == list(range(0, 90000, 30))
    assert (calls(), it.messages) == ([2, 4, 2], [])


@pytest.mark.parametrize("version", [1, 2])
def test_state_belongs_to_one_node_of_one_interpreter(kernels, calls, version):
    w = Writer()
    delayed = w.op("Delay", [w.input(np.float32, [1])], [w.tensor(np.float32)], version=version)
    content = w.finish(apply(w, "Delay", delayed))
    with Interpreter(content, kernels.add_ops) as first, Interpreter(content, kernels.add_ops) as second:
        assert (first.AllocateTensors(), second.AllocateTensors()) == (OK, OK)
        results = [run(first, [step]) + run(second, [-step]) for step in (1, 2, 3, 4)]
        assert results == [[0, 0], [0, 0], [1, -1], [2, -2]]
    assert calls() == [4, 0, 4]


def test_a_node_with_constant_inputs_runs_each_time(kernels):
    w = Writer()
    content = w.finish(apply(w, "ADD", w.input(np.float32, [1]), apply(w, "Delay", w.constant([5], np.float32))))
    with Interpreter(content, kernels.add_ops) as it:
        assert (it.AllocateTensors(), run(it, [1]), run(it, [1])) == (OK, [1], [6])


def test_a_constant_can_decide_a_shape_in_advance(kernels):
    w = Writer()
    content = w.finish(apply(w, "MUL", w.input(np.float32, []), apply(w, "Count", [3], dtype=np.float32)))
    with Interpreter(content, kernels.add_ops) as it:
        assert (it.AllocateTensors(), items(it.GetOutputTensor(0).contents.dims)) == (OK, [3])
        assert run(it, 2) == [0, 2, 4]


def test_outputs_that_are_sized_during_a_run_feed_builtin_and_custom_ops(kernels):
    w = Writer()
    above = apply(w, "Above", scale(w, apply(w, "Count", w.input(np.int32, [1]), dtype=np.float32), 0.5))
    with Interpreter(w.finish(scale(w, apply(w, "ADD", above, above), -1)), kernels.add_ops) as it:
        assert it.AllocateTensors() == OK
        for end in (5, 2000, 4, 2, 5):
            assert run(it, [end], np.int32) == list(range(-3, -end, -1))
        assert it.messages == ["nothing is above 1"]


def test_kernels_run_in_a_loop_and_under_another_signature(kernels, calls):
    w = Writer()
    condition, body, other = w.subgraph(), w.subgraph(), w.subgraph()
    limit = condition.constant([100], np.float32)
    condition.close(apply(condition, "LESS", condition.input(np.float32, [1]), limit, dtype=bool))
    body.close(scale(body, body.input(np.float32, [1]), 3))
    x = other.input(np.float32, [1])
    y = scale(other, x, -1)
    other.close(y)
    other.signature("negate", {"x": x}, {"y": y})
    loop = table("WhileOptions", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    content = w.finish(apply(w, "WHILE", w.input(np.float32, [1]), options=loop))
    with Interpreter(content, kernels.add_ops) as it:
        assert (it.AllocateTensors(), run(it, [2]), run(it, [50])) == (OK, [162], [150])
        runner = it.GetSignatureRunner(b"negate")
        assert api.SignatureRunnerAllocateTensors(runner) == OK
        assert write(api.SignatureRunnerGetInputTensor(runner, b"x"), np.float32([4])) == OK
        assert api.SignatureRunnerInvoke(runner) == OK
        assert read(api.SignatureRunnerGetOutputTensor(runner, b"y")) == [-4]
    assert calls()[::2] == [2, 2]


def test_a_kernel_updates_a_variable(kernels):
    w = Writer()
    content = w.finish(apply(w, "Total", w.input(np.float32, [2]), w.tensor(np.float32, [2], isVariable=True)))
    with Interpreter(content, kernels.add_ops) as it:
        assert (it.AllocateTensors(), run(it, [1, 2]), run(it, [1, 2])) == (OK, [1, 2], [2, 4])
        assert read(it.GetVariableTensor(0)) == [2, 4]
        assert (it.ResetVariableTensors(), run(it, [1, 2])) == (OK, [1, 2])


def test_strings_come_from_inputs_constants_and_other_kernels(kernels):
    w = Writer()
    words = w.input("string", [1])
    content = w.finish(apply(w, "Join", apply(w, "Join", words, w.constant(["and", ""], "string")), words))
    with Interpreter(content, kernels.add_ops) as it:
        assert it.AllocateTensors() == OK
        for word in (b"a\0b", b"a longer word than that"):
            packed = stored_bytes(np.array([word], object), "STRING")
            assert api.OpaqueTensorWriteString(it.GetInputTensor(0), word, len(word)) == OK
            assert (it.GetInputTensor(0).contents.bytes, it.Invoke()) == (len(packed), OK)
            joined, wanted = it.GetOutputTensor(0).contents, np.array([word, b"and", b"", word], object)
            assert ctypes.string_at(joined.data, joined.bytes) == stored_bytes(wanted, "STRING")


def test_what_a_kernel_learns_of_its_tensors(kernels):
    w = Writer()
    x, stored = w.input(np.int8, [1, 2], (0.5, -3), shapeSignature=[-1, 2]), w.constant([1, 2, 3], np.int64)
    outputs = [w.op("Describe", inputs, [w.tensor(np.float32, [12])], b"abc") for inputs in ([x, -1], [stored, x])]
    with Interpreter(w.finish(*outputs), kernels.add_ops) as it:
        assert (it.AllocateTensors(), it.Invoke(), it.messages) == (OK, OK, [])
        assert read(it.GetOutputTensor(0)) == [9, 1, 2, -1, 0.5, -3, 2, 3, 0, 1, 3, 1]
        assert read(it.GetOutputTensor(1)) == [4, 8, 1, 3, 0, 0, 1, 1, 0, 0, 3, 1]


def test_a_constant_of_four_bits_arrives_as_bytes(kernels):
    w = Writer()
    facts = w.op("Describe", [w.constant([1, -2, 3, 4], "int4", (0.25, 0))], [w.tensor(np.float32, [12])])
    with Interpreter(w.finish(facts), kernels.add_ops) as it:
        assert (it.AllocateTensors(), it.Invoke(), it.messages) == (OK, OK, [])
        assert read(it.GetOutputTensor(0))[:7] == [9, 1, 1, 4, 0.25, 0, 1]


def test_a_kernel_replaces_one_of_junco_s_that_has_other_options(kernels):
    content = model_of("TFLite_Detection_PostProcess")
    with Interpreter(content, kernels.add_ops) as it:
        assert (it.AllocateTensors(), run(it, [1, 2])) == (OK, [3, 6])
    with Interpreter(content) as it:
        assert (bool(it.handle), "options are damaged" in it.messages[0]) == (False, True)


def test_a_delegate_takes_the_ops_before_a_kernel(kernels, tmp_path):
    options = ExternalOptions(bytes(DOUBLES / "libdelegate_double.so"))
    log = tmp_path / "log"
    settings = {b"takes": b"all", b"log": bytes(log)}
    for key, value in settings.items():
        assert api.ExternalDelegateOptionsInsert(ctypes.byref(options), key, value) == OK
    delegate = api.ExternalDelegateCreate(ctypes.byref(options))
    w = Writer()
    x = w.input(np.float32, [2])
    content = w.finish(apply(w, "ADD", scale(w, apply(w, "ADD", x, x), 10), x))
    with Interpreter(content, kernels.add_ops, AddDelegate=delegate) as it:
        assert (it.AllocateTensors(), run(it, [1, 2]), it.messages) == (OK, [21, 42], [])
    api.ExternalDelegateDelete(delegate)
    # It sees the nodes that it may not take as another delegate's.
    assert [node["code"] for node in json.loads(log.read_text())["nodes"].values()] == [0, 51, 51]


def test_a_resolver_finds_either_kind_of_kernel(kernels):
    w = Writer()
    content = w.finish(apply(w, "Delay", scale(w, w.input(np.float32, [1]), 2, version=7)))
    with Interpreter(content, kernels.set_resolver) as it:
        assert (it.AllocateTensors(), run(it, [1]), run(it, [1]), it.messages) == (OK, [0], [2], [])


def test_a_kernel_s_failures_are_reported_and_the_interpreter_recovers(kernels):
    with Interpreter(model_of("Scale", shape=[1, 1, 2]), kernels.add_ops) as it:
        assert (it.AllocateTensors(), it.Invoke()) == (ERROR, ERROR)
        assert it.messages[0] == "Scale takes 100%% of matrices, not 3 axes"
        assert "(Scale): its kernel failed to prepare" in it.messages[1]
        assert (it.ResizeInputTensor(0, *sizes(2)), it.AllocateTensors()) == (OK, OK)
        assert (write(it.GetInputTensor(0), np.float32([1, np.nan])), it.Invoke()) == (OK, ERROR)
        assert "(Scale): its kernel failed to invoke" in it.messages[-1]
        assert run(it, [1, 2]) == [3, 6]


@pytest.mark.parametrize(
    ("name", "version", "cause"),
    [("Scale", 3, "version 3 of the custom op 'Scale'"), ("Unfinished", 1, "no `invoke`"), ("Mystery", 1, "Mystery")],
)
def test_an_op_without_a_fitting_kernel_is_unresolved(kernels, name, version, cause):
    with Interpreter(model_of(name, version=version), kernels.add_ops) as it:
        assert it.AllocateTensors() == UNRESOLVED_OPS
        assert cause in it.messages[0]


def test_an_output_that_is_not_what_the_model_says_is_an_error(kernels):
    with Interpreter(model_of("Idle"), kernels.add_ops) as it:
        assert (it.AllocateTensors(), it.Invoke()) == (OK, ERROR)
        assert "must resize a dynamic output" in it.messages[0]
    w = Writer()
    y = w.op("Scale", [w.input(np.float32, [2])], [w.tensor(np.int8)], np.float32(3).tobytes())
    with Interpreter(w.finish(y), kernels.add_ops) as it:
        assert (it.AllocateTensors(), it.Invoke()) == (OK, ERROR)
        assert "makes an output float32, but the model says that it is int8" in it.messages[0]


def test_kernels_for_builtin_ops_are_declined_aloud():
    w = Writer()
    with Interpreter(w.finish(apply(w, "NEG", w.input(np.float32, [1]))), AddBuiltinOp=0) as it:
        assert (it.AllocateTensors(), run(it, [1])) == (OK, [-1])
        assert "builtin ops" in it.messages[0]
