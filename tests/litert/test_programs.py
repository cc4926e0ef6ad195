"""openWakeWord and Ultralytics, as PyPI has them, give LiteRT's results on Junco with junco-litert installed."""

import json
import os
import subprocess
import sys
import wave
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import ROOT
from test_junco_litert import build_wheel, link_modules
from tflite_writer import serialize

pytestmark = pytest.mark.slow

DOG = 16

# Each program leaves its answer in `result`.
REPORT = """
import json, sys
engines = "junco._junco", "ai_edge_litert._pywrap_litert_interpreter_wrapper"
print(json.dumps({"result": result, "engines": [name.partition(".")[0] for name in engines if name in sys.modules]}))
"""
WAKE = """
import sys, numpy, openwakeword
numpy.random.seed(0)  # It fills its buffers with noise.
model = openwakeword.Model(inference_framework="tflite")
result = [{word: float(score) for word, score in frame.items()} for frame in model.predict_clip(sys.argv[1])]
"""
DETECT = """
import sys
from ultralytics import YOLO
result = YOLO(sys.argv[1], task="detect")(sys.argv[2], imgsz=int(sys.argv[3]), conf=0.35)[0].boxes.data.tolist()
"""


@pytest.fixture(scope="module")
def run_on_both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    python = Path(subprocess.check_output([ROOT / "scripts" / "programs_environment", version], text=True).strip())
    python /= "bin/python"
    install = [python, "-m", "pip", "install", "--quiet", "--no-deps", "--force-reinstall", "--root-user-action=ignore"]
    subprocess.run([*install, build_wheel(folder)], check=True)
    link_modules(folder / "junco", "junco")

    # tflite-runtime's last release does not work with NumPy 2, so its name leads to the current LiteRT.
    link_modules(folder / "litert", "ai_edge_litert")
    name = f"ai_edge_litert-{metadata.version('ai-edge-litert')}.dist-info"
    (folder / "litert" / name).symlink_to(metadata.distribution("ai-edge-litert").locate_file(name))
    (folder / "litert" / "tflite_runtime").mkdir()
    (folder / "litert" / "tflite_runtime" / "__init__.py").touch()
    (folder / "litert" / "tflite_runtime" / "interpreter.py").write_text("from ai_edge_litert.interpreter import *")

    # Ultralytics would otherwise report its use, and install what it misses.
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}

    def run(engine, choice, program, arguments):
        variables = os.environ | offline | {"PYTHONPATH": str(folder / engine), "JUNCO_LITERT": choice}
        command = [python, "-c", program + REPORT, *map(str, arguments)]
        done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "requirement" not in done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def both(program, *arguments):
        ours, theirs = run("junco", "", program, arguments), run("litert", "litert", program, arguments)
        assert (ours["engines"], theirs["engines"]) == (["junco"], ["ai_edge_litert"])
        return ours["result"], theirs["result"]

    return both


def speak(text, path):
    """openWakeWord takes 16 kHz."""
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, text], check=True)
    with wave.open(str(path)) as file:
        samples, step = np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate() / 16000
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.interp(np.arange(0, len(samples), step), np.arange(len(samples)), samples).astype("<i2"))


def test_openwakeword_hears_its_words(run_on_both, tmp_path):
    speak("Hey Jarvis. Nothing to hear in this part. Alexa.", tmp_path / "speech.wav")
    ours, theirs = run_on_both(WAKE, tmp_path / "speech.wav")
    assert {word for frame in ours for word, score in frame.items() if score > 0.5} == {"hey_jarvis", "alexa"}
    assert ours == [pytest.approx(frame, abs=1e-4) for frame in theirs]


def with_float_weights(source, target):
    """Expands a model's 8-bit weights, so that no engine quantises anything, and keeps Ultralytics' metadata."""
    model = schema.ModelT.InitFromPackedBuf(source.read_bytes())
    for tensor in model.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.INT8:
            stored = model.buffers[tensor.buffer]
            weights = stored.data.view(np.int8).reshape(len(tensor.quantization.scale), -1)
            stored.data = (weights * tensor.quantization.scale[:, None]).ravel().view(np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    target.write_bytes(serialize(model))
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "a") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    return target


def assert_same_objects(ours, theirs, pixels, score):
    assert [row[5] for row in ours] == [row[5] for row in theirs] == [DOG, DOG]
    np.testing.assert_allclose(np.array(ours)[:, :4], np.array(theirs)[:, :4], atol=pixels, rtol=0)
    np.testing.assert_allclose(np.array(ours)[:, 4], np.array(theirs)[:, 4], atol=score, rtol=0)


def test_ultralytics_finds_the_same_boxes_with_a_float_model(run_on_both, corpus, tmp_path):
    model = with_float_weights(corpus / "tflite" / "yolov8n_hybrid.tflite", tmp_path / "yolov8n.tflite")
    assert_same_objects(*run_on_both(DETECT, model, corpus / "images" / "pets.jpg", 640), pixels=0.01, score=1e-4)


# LiteRT's own kernels round differently from one another, and differ by this much on this picture.
@pytest.mark.parametrize(
    ("name", "size", "pixels", "score"), [("yolov8n_hybrid", 640, 2, 0.004), ("yolo11n_224_i8", 224, 8, 0.18)]
)
def test_ultralytics_finds_the_same_objects_with_a_quantised_model(run_on_both, corpus, name, size, pixels, score):
    model = corpus / "tflite" / f"{name}.tflite"
    assert_same_objects(*run_on_both(DETECT, model, corpus / "images" / "pets.jpg", size), pixels, score)
