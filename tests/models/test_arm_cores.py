"""Whole models on each emulated Arm core, since each gets its own kernels. The suite `cores` runs it."""

import subprocess
import sys

import numpy as np
import pytest

from agreement import disagreements, make_samples, relative_error, runner
from corpus import SPEED_SUITE
from estimator import emulated
from estimator.models import in_half_precision
from junco import interpreter as native
from support import ROOT

pytestmark = pytest.mark.slow
LONG = ("yolov8n_hybrid", "conformer_f32", "deeplabv3_f32", "deeplabv3_dm05_u8")


@pytest.mark.parametrize("name", [name for name in SPEED_SUITE if name not in LONG])
@pytest.mark.parametrize("core", ["a76", "a72", "a55"])
def test_results_agree_with_litert_and_integers_with_this_machines(corpus, monkeypatch, core, name):
    monkeypatch.setenv("JUNCO_CORE", core)
    path = corpus / "tflite" / f"{name}.tflite"
    assert disagreements(path, runner(emulated.Interpreter(str(path), 2))) == []


@pytest.mark.parametrize(("core", "has_float16"), [("a76", True), ("a55", True), ("a72", False)])
def test_metadata_turns_half_precision_on_where_the_core_has_it(corpus, monkeypatch, core, has_float16):
    monkeypatch.setenv("JUNCO_CORE", core)
    path = corpus / "tflite" / "face_detection_short_f16.tflite"
    inputs = make_samples(path)[1]
    half = runner(emulated.Interpreter(str(in_half_precision(path))))(inputs)
    full = runner(native.Interpreter(str(path)))(inputs)
    error = np.max([relative_error(*pair, 0) for pair in zip(half, full, strict=True)])
    assert 1e-4 < error < 2e-2 if has_float16 else error < 1e-5


def test_the_estimator_prices_both_engines_by_function(corpus):
    model = corpus / "tflite" / "keyword_spotting_i8.tflite"
    command = [sys.executable, "-m", "estimator", model, "--core", "a55", "--functions", "3"]
    environment = {"PYTHONPATH": f"{ROOT}/bench:{ROOT}/tests/support", "PATH": "/usr/bin:/bin"}
    report = subprocess.check_output(command, env=environment, text=True)
    assert "InOrder" in report
    assert "cortex_a55" in report
