"""Models that TensorFlow's converter makes from Keras, against LiteRT."""

import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def models():
    # TensorFlow is large and only converts, so it stays out of the environment under test.
    environment, folder = ROOT / "build" / "keras_venv", ROOT / "build" / "keras"
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "-r", ROOT / "scripts" / "keras_requirements.txt"], check=True
    )
    subprocess.run([python, ROOT / "scripts" / "keras_models.py", folder], check=True)
    return folder


@pytest.mark.parametrize("form", ["f32", "dynamic", "i8"])
@pytest.mark.parametrize("name", ["mobilenet_v3", "efficientnet", "transformer", "gru"])
def test_agree(corpus, models, name, form):
    command = [sys.executable, corpus.parent / "checks" / "agree.py", models / f"{name}_{form}.tflite"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.stdout.splitlines()[-1:] == ["1 passed, 0 failed"], result.stdout + result.stderr
