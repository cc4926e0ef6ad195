"""The model inside a .litertlm bundle."""

import contextlib
import json
import pickle
import struct

import numpy as np
import pytest

import junco
from junco.interpreter import Interpreter, load_delegate
from litertlm_writer import TOKENIZER, WEIGHTS, Section, bundle
from support import DOUBLES
from tflite_writer import Writer, table

LANGUAGE, EMBEDDER, VISION = (
    {"model_type": f"tf_lite_{role}"} for role in ("prefill_decode", "embedder", "vision_encoder")
)


def times(factor):
    w = Writer()
    operands = [w.input("float32", (2,)), w.constant(np.float32([factor, factor]))]
    return w.finish(w.op("MUL", operands, [w.tensor("float32", (2,))]))


def factor_of(model):
    return junco.Engine(model).run([np.ones(2, np.float32)])[0][0]


@pytest.mark.parametrize(
    "sections",
    [
        [Section(times(3), LANGUAGE)],
        [Section(b"words", kind=TOKENIZER), Section(times(3), {"size": 5, **LANGUAGE})],
        [Section(times(2), EMBEDDER), Section(times(3), LANGUAGE), Section(times(4), VISION)],
        [Section(times(2), EMBEDDER), Section(times(3), {"Model_Type": "TF_LITE_PREFILL_DECODE"})],
        [Section(times(2), EMBEDDER), Section(times(3))],
        [Section(times(3), LANGUAGE), Section(times(2), EMBEDDER), Section(b"table", EMBEDDER, WEIGHTS)],
        [Section(times(3), VISION), Section(b"from a later version", kind=200)],
    ],
)
def test_the_language_model_or_the_only_model_is_opened(tmp_path, sections):
    (path := tmp_path / "model.litertlm").write_bytes(bundle(*sections))
    for source in (path, tmp_path, path.read_bytes()):
        model = junco.Model(source)
        assert (model.format, factor_of(model)) == ("tflite", 3)


def test_it_opens_under_any_name_in_the_interpreter_and_from_a_pickle(tmp_path):
    (path := tmp_path / "download").write_bytes(bundle(Section(times(3))))
    for interpreter in (Interpreter(str(path)), Interpreter(model_content=path.read_bytes())):
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32([1, 2]))
        interpreter.invoke()
        assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist() == [3, 6]
    pickled = pickle.dumps(junco.Model(path))
    path.unlink()
    assert factor_of(pickle.loads(pickled)) == 3


def test_a_delegate_sees_the_nodes_of_the_model_inside(tmp_path):
    def nodes_shown(content):
        double = load_delegate(str(DOUBLES / "libdelegate_double.so"), {"log": tmp_path / "log"})
        Interpreter(model_content=content, experimental_delegates=[double])
        return json.loads((tmp_path / "log").read_text())["nodes"]

    alone = nodes_shown(times(3))
    assert len(alone) == 1
    assert nodes_shown(bundle(Section(times(3)))) == alone


def test_in_a_folder_a_tflite_file_comes_before_a_bundle(tmp_path):
    (tmp_path / "model.litertlm").write_bytes(bundle(Section(times(3))))
    (tmp_path / "model.tflite").write_bytes(times(2))
    assert factor_of(tmp_path) == 2


def test_an_engine_outlives_a_change_to_the_bundle(tmp_path):
    (path := tmp_path / "model.litertlm").write_bytes(bundle(Section(times(3))))
    engine = junco.Engine(path)
    path.write_bytes(bundle(Section(times(5))))
    assert engine.run([np.ones(2, np.float32)])[0].tolist() == [3, 3]


def times_stored_weights():
    w = Writer()
    w.model.externalBufferGroups = [table("ExternalBufferGroup", name="tflite_weights")]
    w.model.externalBuffers = [table("ExternalBuffer", id=1, group=0, offset=0, length=8)]
    operands = [w.input("float32", (2,)), w.tensor("float32", (2,), externalBuffer=1)]
    return w.finish(w.op("MUL", operands, [w.tensor("float32", (2,))]))


def test_weights_are_read_from_the_section_of_the_same_role(tmp_path):
    weights = [Section(np.float32([k, k]).tobytes(), role, WEIGHTS) for k, role in ((2, EMBEDDER), (3, LANGUAGE))]
    (path := tmp_path / "model.litertlm").write_bytes(bundle(Section(times_stored_weights(), LANGUAGE), *weights))
    for source in (path, path.read_bytes(), pickle.loads(pickle.dumps(junco.Model(path)))):
        assert factor_of(source) == 3


def with_header_end(content, end):
    return content[:24] + struct.pack("<Q", end) + content[32:]


WHOLE = bundle(Section(times(3), LANGUAGE))
REFUSED = {
    "holds no .tflite model": bundle(Section(b"words", kind=TOKENIZER)),
    r"2 models \(tf_lite_embedder, tf_lite_vision_encoder\), and none of them.*litert-lm-peek": bundle(
        Section(times(2), EMBEDDER), Section(times(3), VISION)
    ),
    "more than one of them is a language model": bundle(Section(times(2), LANGUAGE), Section(times(3))),
    "'tflite_weights' is truncated": bundle(Section(times_stored_weights()), Section(bytes(7), kind=WEIGHTS)),
    "more than one section of weights": bundle(Section(times_stored_weights()), *[Section(bytes(8), kind=WEIGHTS)] * 2),
    "version 2, but Junco reads only version 1": bundle(Section(times(3)), version=2),
    "too short to be a .litertlm bundle": WHOLE[:31],
    "its header ends at byte 8 ": with_header_end(WHOLE, 8),
    f"its header ends at byte {2**64 - 1} ": with_header_end(WHOLE, 2**64 - 1),
    "header is not a valid flatbuffer": with_header_end(WHOLE, 32),
    "damaged: section 0 runs from byte 1024 to": WHOLE[:-1],
    "runs from byte 1088 to byte 1024": bundle(Section(times(3), span=(1088, 1024))),
    f"runs from byte 1024 to byte {2**64 - 1}": bundle(Section(times(3), span=(1024, 2**64 - 1))),
    "starts at byte 1028, which is not aligned": bundle(Section(times(3), span=(1028, 1100))),
    "its 0 bytes are not a valid TFLite flatbuffer": bundle(Section(b"")),
    "its 64 bytes are not a valid TFLite flatbuffer": bundle(Section(times(3), span=(1024, 1088))),
    "its model tf_lite_prefill_decode: .* not a valid TFLite flatbuffer": bundle(Section(WHOLE)),
    "does not start with LITERTLM": b"X" + WHOLE[1:],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bundle_that_cannot_be_opened_says_why(cause):
    with pytest.raises(junco.Error, match=cause):
        junco.Model(REFUSED[cause], "model.litertlm")


def test_no_damaged_byte_of_the_header_changes_the_answer():
    (end,) = struct.unpack_from("<Q", WHOLE, 24)
    factors = []
    for position in range(end):
        for byte in (0, 1, 0x7F, 0xFF):
            with contextlib.suppress(junco.Error):
                factors.append(factor_of(WHOLE[:position] + bytes([byte]) + WHOLE[position + 1 :]))
    assert set(factors) == {3}
    assert len(factors) < 4 * end
