"""Choosing a device, delegates and twins, in Python and in the command."""

import gc
import json
import os
import re
import shutil
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import junco
from device_doubles import EDGETPU, OTHER_USB, PCI, compiled, dense
from edgetpu_double import USB
from junco import interpreter as ours
from support import COMMAND, EXAMPLE, run

PICTURE = EXAMPLE.with_name("picture.png")
ONES = np.ones((1, 3), np.float32)


@pytest.fixture(autouse=True)
def with_a_model_and_its_twin(tmp_path, monkeypatch, doubles):
    """The twin's answer differs, which tells which of them has run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("alone.tflite").write_bytes(dense(1))
    Path("model.tflite").write_bytes(dense(1))
    Path("model_edgetpu.tflite").write_bytes(compiled(dense(2)))
    yield
    # An engine that an exception's traceback holds would keep its device.
    gc.collect()


def answer(engine):
    return engine.run([ONES])[0][0, 0]


def command(*arguments, status=0):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result


def report(*arguments, status=0):
    return json.loads(command(*arguments, "--json", status=status).stdout)


def test_each_device_that_is_listed_can_be_chosen(doubles):
    assert [info.device for info in junco.devices()] == ["cpu"]
    doubles.edgetpu(USB, PCI)
    doubles.nnapi(devices="double-npu")
    listed = junco.devices()
    assert [info.device for info in listed] == ["cpu", "edgetpu:usb:0", "edgetpu:pci:0", "nnapi:double-npu"]
    assert report("devices") == [info._asdict() for info in listed]
    assert PCI in command("devices").stdout
    for info in listed:
        engine = junco.Engine("model.tflite", device=info.device)
        assert (engine.device_info, engine.fallback_reason) == (info, "")
        assert engine.placement == {"cpu": 0} | {info.device.split(":")[0]: 1}


@pytest.mark.parametrize(
    ("device", "category", "cause"),
    [
        ("edgetpu", "unsupported", "install the package libedgetpu1"),
        ("nnapi", "unsupported", "NNAPI"),
        ("gpu", "unsupported", "(?i)vulkan"),
        *((name, "invalid_argument", "there is no device") for name in ("cpu:0", "gpu:x", "gpu:-1", "auto:1", "CPU")),
    ],
)
def test_a_device_that_is_named_and_missing_is_an_error(device, category, cause):
    with pytest.raises(junco.Error, match=cause) as raised:
        junco.Engine("model.tflite", device=device)
    assert raised.value.category == category
    (line,) = command("bench", "model.tflite", "--device", device, status=1).stderr.splitlines()
    assert re.search(cause, line)


def test_accelerator_takes_the_first_that_works_and_keeps_the_reasons(doubles):
    def chosen():
        engine = junco.Engine("model.tflite", device="accelerator")
        return engine.device, answer(engine), engine.fallback_reason

    device, value, reason = chosen()
    assert (device, value) == ("cpu", 3)
    assert all(cause in reason for cause in ("edgetpu: ", "libedgetpu1", "gpu: ", "nnapi: "))
    doubles.nnapi(devices="nnapi-reference")
    assert chosen()[0] == "cpu"
    doubles.nnapi(devices="double-npu", fails="ANeuralNetworksCompilation_finish")
    assert chosen()[:2] == ("cpu", 3)
    assert "ANeuralNetworksCompilation_finish" in chosen()[2]
    doubles.nnapi(fails="", refuses="FULLY_CONNECTED")
    assert chosen()[2].endswith("nnapi: it takes none of the model's ops")
    doubles.nnapi(refuses="")
    assert chosen()[:2] == ("nnapi:double-npu", 3)
    doubles.edgetpu(USB)
    assert chosen() == ("edgetpu:usb:0", 6, "")


def test_auto_times_a_device_once_and_then_goes_by_what_it_remembers(doubles):
    def chosen(*options):
        found = report("bench", "alone.tflite", "--device", "auto", "--runs", 1, *options)
        return found["device"], found["fallback_reason"]

    doubles.nnapi(devices="double-npu")
    device, _ = chosen()
    (remembered,) = Path("cache/junco/device-times").iterdir()
    device_ms, cpu_ms = map(float, remembered.read_text().split())
    assert 0 < device_ms < 1000
    assert device == ("nnapi:double-npu" if device_ms < cpu_ms else "cpu")
    remembered.write_text("1 2")
    assert chosen()[0] == "nnapi:double-npu"
    remembered.write_text("11 2")
    assert chosen()[0] == "cpu"
    assert chosen()[1].endswith("nnapi: a run takes 11 ms there, and 2 ms on the CPU")
    remembered.write_text("damaged")
    chosen()
    assert len(remembered.read_text().split()) == 2
    chosen("--shape", "x=5,3")
    assert len(list(remembered.parent.iterdir())) == 2


def test_auto_needs_no_cache_and_leaves_a_device_that_fails_its_trial(doubles):
    Path("cache").write_text("a file in the folder's place")
    doubles.nnapi(devices="double-npu", refuses="FULLY_CONNECTED")
    assert junco.Engine("alone.tflite", device="auto").fallback_reason.endswith("it takes none of the model's ops")
    doubles.nnapi(refuses="", fails="ANeuralNetworksExecution_setInput")
    assert "could not be timed" in junco.Engine("alone.tflite", device="auto").fallback_reason
    doubles.nnapi(fails="")
    assert answer(junco.Engine("alone.tflite", device="auto")) == 3


def test_a_named_device_that_takes_nothing_says_so(doubles):
    doubles.edgetpu(USB)
    engine = junco.Engine("alone.tflite", device="edgetpu")
    assert (answer(engine), engine.placement) == (3, {"cpu": 1})
    assert "edgetpu_compiler" in engine.fallback_reason
    np.save("ones.npy", ONES)
    assert "edgetpu_compiler" in command("run", "alone.tflite", "-i", "ones.npy", "--device", "edgetpu").stderr
    assert command("run", "alone.tflite", "-i", "ones.npy", "--device", "auto").stderr == ""


def test_the_twin_runs_when_a_device_opens(doubles):
    doubles.edgetpu(USB)
    engine = junco.Engine("model.tflite")
    assert (answer(engine), engine.device_info.path, engine.model.path.name) == (6, USB, "model_edgetpu.tflite")
    assert [(step.kernel, step.ops) for step in engine.profile()] == [("edgetpu", "edgetpu-custom-op")]
    assert answer(junco.Engine("model_edgetpu.tflite")) == 6
    assert answer(junco.Engine("alone.tflite", twin="model_edgetpu.tflite")) == 6
    for options in ({"device": "cpu"}, {"twin": ""}, {"keep": True}):
        assert answer(junco.Engine("model.tflite", **options)) == 3
    found = report("bench", "alone.tflite", "--twin", "model_edgetpu.tflite", "--runs", 1)
    assert (found["device"], found["device_path"], found["model"]) == ("edgetpu:usb:0", USB, "model_edgetpu.tflite")
    assert report("inspect", "model.tflite")["inputs"][0]["index"] == 0


@pytest.mark.parametrize(
    ("paths", "settings", "twin", "cause"),
    [
        ([], {}, None, "no Edge TPU was found"),
        ([USB], {"busy": USB}, None, "busy"),
        ([USB], {"version": 13}, None, "too old"),
        ([USB], {}, b"not a model", "model_edgetpu.tflite"),
        ([USB], {}, compiled(dense(2)).replace(dense(2), dense(2).replace(b"TFL3", b"TFL0")), "Failed to prepare"),
    ],
    ids=["absent", "busy", "old", "damaged", "refused"],
)
def test_the_cpu_model_runs_otherwise(doubles, paths, settings, twin, cause):
    doubles.edgetpu(*paths, **settings)
    if twin:
        Path("model_edgetpu.tflite").write_bytes(twin)
    engine = junco.Engine("model.tflite")
    assert (answer(engine), engine.device, engine.model.path.name) == (3, "cpu", "model.tflite")
    assert cause in engine.fallback_reason
    assert junco.edgetpu.list_edge_tpu_paths(junco.edgetpu.EDGE_TPU_STATE_ASSIGNED) == ()
    for model, device in [("model.tflite", "edgetpu"), ("model_edgetpu.tflite", "auto")]:
        with pytest.raises(junco.Error, match=cause):
            junco.Engine(model, device=device)


def test_a_task_reads_the_twin_as_it_would_the_model(doubles, corpus):
    """The twin hides the detector's last op, and has no metadata."""
    model = corpus / "tflite" / "ssd_mobilenet_v1_u8.tflite"
    Path("ssd.tflite").write_bytes(compiled(model.read_bytes()))
    doubles.edgetpu(USB)
    options = {"labels": next((corpus / "labels").glob("coco*")), "threshold": 0.2}
    plain, twinned = junco.Detector(model, **options), junco.Detector(model, twin="ssd.tflite", **options)
    assert twinned.engine.placement == {"cpu": 0, "edgetpu": 1}
    assert set(twinned.findings) - set(plain.findings) == {("twin", "ssd.tflite", False)}
    assert twinned.run(corpus / "images" / "cat.bmp") == plain.run(corpus / "images" / "cat.bmp") != []


def test_the_task_commands_take_a_twin(doubles):
    shutil.copy(EXAMPLE, "shapes.tflite")
    Path("shapes_edgetpu.tflite").write_bytes(compiled())
    expected = report("classify", "shapes.tflite", PICTURE)
    doubles.edgetpu(USB)
    assert report("classify", "shapes.tflite", PICTURE) == expected
    doubles.edgetpu(USB, fail_after=0)
    assert "the device is gone" in command("classify", "shapes.tflite", PICTURE, status=1).stderr


@pytest.mark.parametrize(("paths", "expected"), [([], 3), ([USB], 6)])
def test_inference_engine(doubles, paths, expected):
    doubles.edgetpu(*paths)
    labels = EXAMPLE.with_name("labels.txt")
    engine = junco.InferenceEngine(model={"tflite": "alone.tflite", "edgetpu": "model_edgetpu.tflite"}, labels=labels)
    assert (engine.confidence_threshold, engine.is_quantized, engine.labels_path) == (0.8, False, labels)
    (taken,), (given,) = engine.input_details, engine.output_details
    assert (taken["shape"].tolist(), taken["dtype"]) == ([1, 3], np.float32)
    engine.set_tensor(taken["index"], ONES)
    engine.infer()
    assert engine.get_tensor(given["index"]).tolist() == [[expected] * 2]
    assert junco.InferenceEngine({"tflite": EXAMPLE}).is_quantized is True


def test_each_path_that_is_given_must_exist():
    for model, labels in [
        ({"tflite": "absent"}, None),
        ({"tflite": EXAMPLE, "edgetpu": "absent"}, None),
        ({"tflite": EXAMPLE}, "absent"),
    ]:
        with pytest.raises(junco.Error, match="absent") as raised:
            junco.InferenceEngine(model, labels)
        assert raised.value.category == "io"
    with pytest.raises(junco.Error, match='must map "tflite"'):
        junco.InferenceEngine({"edgetpu": "model_edgetpu.tflite"})
    assert "absent" in command("classify", EXAMPLE, PICTURE, "--twin", "absent", "--device", "cpu", status=1).stderr


def test_a_resize_claims_again_or_changes_nothing(doubles):
    doubles.nnapi()
    engine = junco.Engine("alone.tflite", device="nnapi")
    doubles.nnapi(fails="ANeuralNetworksCompilation_finish")
    with pytest.raises(junco.Error, match="ANeuralNetworksCompilation_finish"):
        engine.resize_input(0, (4, 3))
    assert answer(engine) == 3
    doubles.nnapi(fails="")
    engine.resize_input(0, (4, 3))
    assert engine.run([np.ones((4, 3), np.float32)])[0].tolist() == [[3, 3]] * 4
    assert engine.placement == {"cpu": 0, "nnapi": 1}
    assert junco.Engine(engine.model, shapes=[(4, 3)]).placement == {"cpu": 1}


def test_engines_on_several_threads_share_the_devices(doubles):
    doubles.edgetpu(USB, OTHER_USB)
    model = junco.Model("model.tflite")
    with ThreadPoolExecutor(4) as pool:
        engines = list(pool.map(lambda _: junco.Engine(model), range(4)))
        assert list(pool.map(answer, engines * 20)) == [6] * 80
    assert sorted(engine.device_info.path for engine in engines) == [USB, USB, OTHER_USB, OTHER_USB]
    for engine in engines:
        engine.close()
    assert junco.edgetpu.list_edge_tpu_paths(junco.edgetpu.EDGE_TPU_STATE_ASSIGNED) == ()


def test_a_twin_that_is_left_from_another_model_is_not_run(doubles):
    doubles.edgetpu(USB)
    with open("model_edgetpu.tflite", "wb") as file:
        file.write(compiled())
    engine = junco.Engine("model.tflite")
    assert (engine.device, answer(engine)) == ("cpu", 3)
    assert "compiled from another model, since its inputs are" in engine.fallback_reason
    assert junco.Engine("model.tflite", twin="model_edgetpu.tflite").device == "edgetpu:usb:0"


def test_the_child_of_a_fork_leaves_the_parents_device_alone(doubles):
    doubles.edgetpu(USB)
    engine = junco.Engine("model.tflite")
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(junco.Error, match="forked"):
                answer(engine)
            engine.close()
            status = 0 if answer(junco.Engine("model.tflite")) == 3 else 1
        finally:
            os._exit(status)
    assert (os.waitpid(child, 0)[1], answer(engine)) == (0, 6)


def test_a_delegate_and_a_device_each_take_their_part(doubles):
    doubles.edgetpu(USB, OTHER_USB)
    delegate = junco.Delegate(EDGETPU, {"device": "usb:1"})
    engine = junco.Engine("model_edgetpu.tflite", delegates=[delegate])
    assert (answer(engine), engine.device, engine.device_info.path) == (6, "edgetpu", str(EDGETPU))
    assert "takes none" in junco.Engine("model.tflite", delegates=[delegate]).fallback_reason
    doubles.nnapi()
    assert junco.Engine("model.tflite", delegates=[delegate], device="nnapi").placement == {"cpu": 0, "nnapi": 1}
    assert (
        junco.Classifier(compiled(), delegates=[delegate]).run(PICTURE)[0].id
        == junco.Classifier(EXAMPLE).run(PICTURE)[0].id
    )


def test_options_go_to_the_delegate_before_them(doubles):
    doubles.edgetpu(USB)
    bench = ("bench", "--delegate", EDGETPU, "model_edgetpu.tflite", "--runs", 1)
    assert report(*bench, "--delegate-option", "device=usb:0")["placement"] == {"cpu": 0, "edgetpu": 1}
    assert "made no delegate" in command(*bench, "--delegate-option", "device=pci", status=1).stderr
    later = command(*bench, "--delegate", "libabsent.so", "--delegate-option", "device=pci", status=1)
    assert "libabsent.so" in later.stderr
    assert "KEY=VALUE" in command(*bench, "--delegate-option", "device", status=2).stderr
    assert "after a --delegate" in command("bench", EXAMPLE, "--delegate-option", "a=b", status=2).stderr


def test_load_delegate_by_the_librarys_name_as_pycoral_and_frigate_do(doubles):
    doubles.edgetpu(USB)
    os.symlink(EDGETPU, "libedgetpu.so.1")
    script = """
from tflite_runtime.interpreter import Interpreter, load_delegate
delegates = [load_delegate("libedgetpu.so.1", {"device": "usb:0"})]
interpreter = Interpreter(model_path="model_edgetpu.tflite", experimental_delegates=delegates)
del delegates
interpreter.allocate_tensors()
interpreter.tensor(interpreter.get_input_details()[0]["index"])()[:] = 1
interpreter.invoke()
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
"""
    arguments = [COMMAND.with_name("python"), "-m", "junco.dropin", "-c", script]
    assert subprocess.check_output(arguments, env=os.environ | {"LD_LIBRARY_PATH": os.getcwd()}) == b"[[6. 6.]]\n"


def test_the_interpreter_raises_what_programs_catch(doubles):
    doubles.edgetpu(USB)
    for kind in (ValueError, OSError):
        with pytest.raises(kind, match=r"Failed to load delegate from libabsent\.so\n"):
            ours.load_delegate("libabsent.so")
    with pytest.raises(ValueError, match="Failed to load delegate"):
        ours.load_delegate(EDGETPU, {"device": "usb:1"})
    without = ours.Interpreter("model_edgetpu.tflite")
    with pytest.raises(RuntimeError, match="edgetpu-custom-op"):
        without.allocate_tensors()
    assert run(ours.Interpreter("model.tflite"), [ONES])[0][0, 0] == 3
    refused = compiled(dense(2)).replace(dense(2), dense(2).replace(b"TFL3", b"TFL0"))
    with pytest.raises(RuntimeError, match="Failed to prepare"):
        ours.Interpreter(model_content=refused, experimental_delegates=[ours.load_delegate(EDGETPU)])


def test_the_interpreter_keeps_a_delegate_of_litert_s_alive(doubles):
    doubles.edgetpu(USB)
    delegate = litert.load_delegate(str(EDGETPU))
    interpreter = ours.Interpreter("model_edgetpu.tflite", experimental_delegates=[delegate])
    alive = weakref.ref(delegate)
    del delegate
    assert (run(interpreter, [ONES])[0][0, 0], alive() is None) == (6, False)
    del interpreter
    assert alive() is None


def test_check_tells_whether_a_device_gives_the_cpus_answers(doubles):
    assert "libedgetpu1" in command("check", "model.tflite", status=1).stderr
    doubles.edgetpu(USB)
    assert "edgetpu_compiler" in command("check", "alone.tflite", "--device", "edgetpu", status=1).stderr
    assert "--twin" in command("check", "model_edgetpu.tflite", status=1).stderr
    found = report("check", "model.tflite", "--device", "edgetpu", status=1)
    assert (found["agrees"], found["outputs"]) == (False, [{"name": "y", "distance": pytest.approx(1)}])
    assert report("check", "model.tflite", "--tolerance", 1.1)["agrees"]
    Path("model_edgetpu.tflite").write_bytes(compiled(dense(np.nan)))
    assert not report("check", "model.tflite", "--tolerance", 1.1, status=1)["agrees"]
    Path("model_edgetpu.tflite").write_bytes(compiled(dense(1)))
    assert "edgetpu:usb:0 agrees" in command("check", "model.tflite", "--device", "edgetpu").stdout


def test_check_passes_on_mobilenet(doubles, corpus):
    model = corpus / "tflite" / "mobilenet_v1_0.25_128_u8.tflite"
    doubles.edgetpu(USB)
    doubles.nnapi()
    twin = corpus / "special" / f"{model.stem}_edgetpu.tflite"
    for device in ("edgetpu", "nnapi"):
        found = report("check", model, "--device", device, "--twin", twin)
        assert (found["agrees"], found["placement"][device] > 0) == (True, True)


def test_check_judges_an_ssd_before_its_boxes_are_sorted(doubles, corpus):
    doubles.nnapi()
    found = report("check", corpus / "tflite" / "ssd_mobilenet_v1_u8.tflite", "--runs", 1)
    assert (found["agrees"], len(found["outputs"])) == (True, 2)
