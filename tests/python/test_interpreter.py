"""junco.interpreter behaves as LiteRT's does: each test runs on both."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from junco import interpreter as ours
from support import EXAMPLE, corpus_models, noise, run

PIXELS = noise(np.random.default_rng(0), np.uint8, (1, 48, 48, 3))


@pytest.fixture(params=[ours, litert], ids=["junco", "litert"])
def interpreter_type(request):
    return request.param.Interpreter


def assert_same_details(actual, expected):
    assert len(actual) == len(expected)
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_equal(mine, theirs)
        assert mine["dtype"] is theirs["dtype"]
        assert mine["shape"].dtype == theirs["shape"].dtype
        assert list(map(type, mine["quantization"])) == list(map(type, theirs["quantization"]))


@pytest.mark.parametrize("name", corpus_models())
def test_details_are_litert_s_before_and_after_allocating(corpus, name):
    mine, theirs = (module.Interpreter(str(corpus / "tflite" / f"{name}.tflite")) for module in (ours, litert))
    assert mine.get_signature_list() == theirs.get_signature_list()
    for _ in range(2):
        assert_same_details(mine.get_input_details(), theirs.get_input_details())
        assert_same_details(mine.get_output_details(), theirs.get_output_details())
        mine.allocate_tensors()
        theirs.allocate_tensors()


def test_get_tensor_copies_and_tensor_views(interpreter_type):
    interpreter = interpreter_type(model_content=EXAMPLE.read_bytes(), num_threads=2)
    (scores,) = run(interpreter, [PIXELS])
    before = scores.copy()
    interpreter.tensor(0)()[:] = 0
    interpreter.invoke()
    np.testing.assert_array_equal(scores, before)
    assert not np.array_equal(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), before)


def test_resizing(interpreter_type):
    interpreter = interpreter_type(str(EXAMPLE))
    (single,) = run(interpreter, [PIXELS])
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, [1, 48, 48, 4], strict=True)
    interpreter.resize_tensor_input(0, [3, 48, 48, 3], strict=True)
    assert interpreter.get_input_details()[0]["shape"].tolist() == [3, 48, 48, 3]
    with pytest.raises(RuntimeError):
        interpreter.invoke()
    np.testing.assert_allclose(run(interpreter, [np.repeat(PIXELS, 3, 0)])[0], np.repeat(single, 3, 0), atol=1e-5)


def test_a_shape_that_the_graph_cannot_take_leaves_it_usable():
    interpreter = ours.Interpreter(EXAMPLE)
    expected = run(interpreter, [PIXELS])
    interpreter.resize_tensor_input(0, [1, 48, 48, 5])
    with pytest.raises(RuntimeError, match="input channels"):
        interpreter.allocate_tensors()
    interpreter.resize_tensor_input(0, PIXELS.shape)
    np.testing.assert_array_equal(run(interpreter, [PIXELS]), expected)


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
def test_inner_tensors_and_weights_are_read_by_the_files_indices():
    mine, theirs = (
        module.Interpreter(str(EXAMPLE), experimental_preserve_all_tensors=True) for module in (ours, litert)
    )
    run(mine, [PIXELS])
    run(theirs, [PIXELS])
    for detail in mine.get_tensor_details():
        expected = theirs.get_tensor(detail["index"])
        assert tuple(detail["shape"]) == expected.shape
        np.testing.assert_allclose(mine.get_tensor(detail["index"]), expected, atol=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"model_path": "absent.tflite"},
        {"model_content": b"<html></html>"},
        {"model_path": str(EXAMPLE), "num_threads": 0},
    ],
)
def test_a_bad_model_or_thread_count_is_a_value_error(interpreter_type, arguments):
    with pytest.raises(ValueError, match=r"(?i)model|tflite|threads"):
        interpreter_type(**arguments)


def test_misuse_raises_what_litert_raises(interpreter_type):
    interpreter = interpreter_type(str(EXAMPLE))
    with pytest.raises(ValueError, match="allocate_tensors"):
        interpreter.set_tensor(0, PIXELS)
    with pytest.raises(RuntimeError, match="not ready"):
        interpreter.invoke()
    interpreter.allocate_tensors()
    for wrong in (PIXELS.astype(np.float32), PIXELS[0], PIXELS[:, 1:]):
        with pytest.raises(ValueError, match="Cannot set tensor"):
            interpreter.set_tensor(0, wrong)
    with pytest.raises(ValueError, match="999"):
        interpreter.get_tensor(999)
