"""junco.Model and junco.Engine, on good input and bad."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

import junco
from support import EXAMPLE, noise
from tflite_writer import Writer, table

F32 = np.float32


def sum_and_product():
    w = Writer()
    a, b = (w.input(F32, (2, 3), name=name, shapeSignature=[-1, 3]) for name in "ab")
    total = w.op("ADD", [a, b], [w.tensor(F32, name="sum")])
    product = w.op("MUL", [total, b], [w.tensor(F32, name="product")])
    maps = [
        table("TensorMap", name=name, tensorIndex=index)
        for name, index in [("left", a), ("right", b), ("out", product)]
    ]
    w.model.signatureDefs = [table("SignatureDef", signatureKey="serve", inputs=maps[:2], outputs=maps[2:])]
    return w.finish(total, product)


A, B = np.arange(6, dtype=F32).reshape(2, 3), np.full((2, 3), 2, F32)


def test_a_model_gives_back_its_data_and_path():
    content = EXAMPLE.read_bytes()
    assert (junco.Model(EXAMPLE).path, bytes(junco.Model(str(EXAMPLE)).data)) == (EXAMPLE, content)
    assert (junco.Model(content).path, junco.Model(content, "named.tflite").path.name) == (None, "named.tflite")
    assert junco.Model(bytearray(content)).data.readonly
    (info,) = junco.Model(content).inputs
    assert (info.name, info.dtype, info.shape, info.quantization.zero_point) == ("image", np.uint8, (1, 48, 48, 3), 128)


def test_one_call_takes_all_inputs_and_returns_the_chosen_outputs():
    engine = junco.Engine(sum_and_product())
    np.testing.assert_array_equal(engine.run([A, B]), [A + B, (A + B) * B])
    np.testing.assert_array_equal(engine.run({"b": A, "left": B}, ["out", 0]), [(A + B) * A, A + B])
    assert engine.last_run_ms > 0
    assert (engine.device, engine.threads, engine.placement) == ("cpu", 1, {"cpu": 2})


def test_views_share_the_engines_memory_and_outlive_it():
    with junco.Engine(sum_and_product()) as engine:
        engine.input("a").numpy()[:] = 3
        total = np.asarray(engine.output("sum"))
        engine.run()
    engine.close()
    assert (total == 3).all()
    with pytest.raises(junco.Error, match="closed"):
        engine.run()
    with pytest.raises(junco.Error, match="closed"):
        engine.input(0)


def test_arrays_in_any_memory_order_are_taken():
    np.testing.assert_array_equal(junco.Engine(sum_and_product()).run([np.asfortranarray(A), A[::-1]])[0], A + A[::-1])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([B, B.astype(np.float64)], "'b' holds float32, not float64"),
        ([B, B[0]], r"'b' has shape \[2, 3\], not \[3\]"),
        ([B], "takes 2 inputs, not 1"),
        ({"a": B}, "'b' is missing"),
        ({"a": B, "c": B}, "no input named 'c'; it has 'a', 'b'"),
    ],
)
def test_wrong_inputs_are_named_and_change_nothing(inputs, cause):
    engine = junco.Engine(sum_and_product())
    engine.run([A, A])
    with pytest.raises(junco.Error, match=cause) as caught:
        engine.run(inputs)
    assert caught.value.category == "invalid_argument"
    np.testing.assert_array_equal(engine.input(0), A)


def test_resizing():
    engine = junco.Engine(sum_and_product())
    engine.run([A, B])
    with pytest.raises(junco.Error, match=r"node 0 \(ADD\): shapes \[5, 3\] and \[2, 3\]"):
        engine.resize_input("a", (5, 3))
    engine.resize_input("a", (1, 3))
    np.testing.assert_array_equal(engine.input("b"), B)
    engine.resize_inputs([(0, 3), (0, 3)])
    assert engine.run([A[:0], A[:0]])[0].shape == (0, 3)
    assert junco.Engine(sum_and_product(), shapes={"a": (7, 3), "right": (3,)}).output(1).shape == (7, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threads": 0}, "threads must be from 1"),
        ({"threads": -2}, "threads must be from 1"),
        ({"signature": "train"}, "no signature 'train'; it has serve"),
        ({"shapes": {"a": (-1, 3)}}, "negative"),
        ({"shapes": {"a": (2**20, 2**20)}}, "more than"),
        ({"keep": [99]}, "no tensor 99"),
    ],
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(junco.Error, match=cause):
        junco.Engine(sum_and_product(), **options)


def test_an_unknown_instruction_set_is_named(monkeypatch):
    monkeypatch.setenv("JUNCO_ISA", "mmx")
    with pytest.raises(junco.Error, match=r"JUNCO_ISA is 'mmx'.*portable"):
        junco.Engine(EXAMPLE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x1c\0\0", "truncated"),
        (EXAMPLE.read_bytes()[:5000], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html></html>", "web page"),
        (b"PK\x03\x04 and so on", "ZIP archive"),
        (b"cat\ndog\nbird\n", "not a .tflite model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, cause):
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    with pytest.raises(junco.Error, match=f"model.tflite.*{cause}") as caught:
        junco.Model(path)
    assert caught.value.category == "invalid_model"
    with pytest.raises(junco.Error, match=cause):
        junco.Model(content)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(junco.Error, match="No such file") as caught:
        junco.Model(tmp_path / "absent.tflite")
    assert caught.value.category == "io"
    with pytest.raises(junco.Error, match="is a folder"):
        junco.Model(tmp_path)


def test_unsupported_ops_are_all_listed_when_the_engine_is_built():
    w = Writer()
    value = w.op("Mystery", [w.input(F32, (4,))], [w.tensor(F32, (4,))])
    value = w.op("CALL", [value], [w.tensor(F32, (4,))])
    listed = w.op("ADD", [value, value], [w.tensor(F32, (4,), type=schema.TensorType.VARIANT)])
    wide = w.op("LOG", [w.input(np.float64, (4,))], [w.tensor(np.float64)])
    model = junco.Model(w.finish(w.op("Riddle", [listed], [w.tensor(F32)]), wide))
    assert model.unsupported_ops == ["ADD with VARIANT", "CALL", "Mystery", "Riddle"]
    with pytest.raises(junco.Error, match=r"ADD with VARIANT, CALL, LOG \(float64 .*\), Mystery, Riddle") as caught:
        junco.Engine(model)
    assert caught.value.category == "unsupported"


@pytest.mark.parametrize(
    ("op", "bad", "cause"), [("GATHER", 4, "index 4 is outside"), ("FLOOR_DIV", 0, "division by zero")]
)
def test_a_run_that_fails_leaves_the_engine_usable(op, bad, cause):
    w = Writer()
    engine = junco.Engine(
        w.finish(w.op(op, [w.constant([6, 6, 3, 6], np.int32), w.input(np.int32, (1,))], [w.tensor(np.int32)]))
    )
    with pytest.raises(junco.Error, match=rf"node 0 \({op}\): .*{cause}"):
        engine.run([np.array([bad], np.int32)])
    assert engine.run([np.array([2], np.int32)])[0][0] == 3


def test_closing_from_another_thread_waits_for_the_run():
    engine = junco.Engine(EXAMPLE, threads=2, shapes=[(1, 600, 600, 3)])
    started, errors = threading.Event(), []

    def keep_running():
        try:
            while True:
                engine.run()
                started.set()
        except junco.Error as error:
            errors.append(error.category)

    thread = threading.Thread(target=keep_running)
    thread.start()
    started.wait()
    engine.close()
    thread.join()
    assert errors == ["invalid_state"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_engine_with_threads_works_after_fork():
    engine = junco.Engine(EXAMPLE, threads=3, shapes=[(1, 300, 300, 3)])
    inputs = [noise(np.random.default_rng(0), np.uint8, (1, 300, 300, 3))]
    expected = engine.run(inputs)
    if (child := os.fork()) == 0:
        same = np.array_equal(engine.run(inputs), expected)
        engine.close()
        os._exit(0 if same else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_the_library_prints_nothing():
    script = f"import junco; engine = junco.Engine({str(EXAMPLE)!r}, threads=2); engine.run()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout + result.stderr == b""


def test_a_daemon_thread_may_still_be_running_at_exit():
    script = f"""
import threading, time, junco
engine = junco.Engine({str(EXAMPLE)!r})
threading.Thread(target=lambda: any(engine.run() for _ in iter(int, 1)), daemon=True).start()
time.sleep(0.02)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_arguments_may_be_the_engines_own_inputs():
    engine = junco.Engine(sum_and_product())
    engine.run([A, B])
    np.testing.assert_array_equal(engine.run([engine.input(1).numpy(), engine.input(0).numpy()])[1], (A + B) * A)


def test_large_arguments_may_be_the_engines_own_inputs():
    w = Writer()
    engine = junco.Engine(w.finish(w.op("SUB", [w.input(F32, (5000,)), w.input(F32, (5000,))], [w.tensor(F32)])))
    engine.run([np.full(5000, 3, F32), np.ones(5000, F32)])
    np.testing.assert_array_equal(engine.run([engine.input(1).numpy(), engine.input(0).numpy()])[0], -2)


def test_an_op_with_a_surplus_input_is_refused():
    w = Writer()
    output = w.op("ABS", [w.input(F32, (1,)), w.input(F32, (9,))], [w.tensor(F32)])
    with pytest.raises(junco.Error, match="2 inputs, but takes at most 1"):
        junco.Engine(w.finish(output))


def test_a_sparse_constant_is_described_as_litert_describes_it(corpus):
    path = corpus / "tflite" / "face_detection_sparse_f16.tflite"
    details = litert.Interpreter(str(path)).get_tensor_details()
    tensors = junco.Model(path).tensors
    assert any(tensor.sparsity for tensor in tensors)
    for tensor, detail in zip(tensors, details, strict=False):
        expected = detail["sparsity_parameters"]
        assert (tensor.sparsity is not None) == bool(expected)
        if tensor.sparsity is not None:
            assert tensor.sparsity.traversal_order == tuple(expected["traversal_order"])
            assert [(axis.dense_size, axis.segments, axis.indices) for axis in tensor.sparsity.axes] == [
                (axis.get("dense_size", 0), tuple(axis.get("array_segments", ())), tuple(axis.get("array_indices", ())))
                for axis in expected["dim_metadata"]
            ]
