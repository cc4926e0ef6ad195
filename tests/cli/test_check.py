"""The inputs that `junco check` compares on. Its devices are tested in tests/runtime/test_devices.py."""

import json

import numpy as np
import pytest

from planted import run_command
from tflite_writer import Writer

HALF = "--precision", "half"


@pytest.fixture
def masked_mean(tmp_path):
    """Divides by a count of tokens, and so gives NaN if the integers stay zero."""
    w = Writer()
    mask = w.op("CAST", [w.input(np.int32, [4], name="mask")], [w.tensor(np.float32, [4])])
    (path := tmp_path / "model.tflite").write_bytes(
        w.finish(w.op("DIV", [mask, mask], [w.tensor(np.float32, [4], name="y")]))
    )
    return path


def test_a_result_that_is_all_nan_proves_nothing(masked_mean):
    result = run_command("check", masked_mean, *HALF, status=1)
    assert "only NaN for 'y': 'mask' cannot be random and stayed zero; give real inputs with --input" in result.stderr
    assert "agrees" not in result.stdout


def test_given_inputs_replace_the_random_ones(masked_mean, tmp_path):
    np.save(tmp_path / "mask.npy", np.int32([1, 1, 0, 0]))
    result = run_command("check", masked_mean, *HALF, "--input", f"mask={tmp_path / 'mask.npy'}", "--json")
    assert (json.loads(result.stdout)["agrees"], result.stderr) == (True, "")
    np.save(tmp_path / "mask.npy", np.float32([1, 1, 0, 0]))
    assert "takes int32" in run_command("check", "-i", tmp_path / "mask.npy", masked_mean, *HALF, status=1).stderr


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64])
def test_only_inputs_that_may_be_indices_stay_zero(tmp_path, dtype):
    w = Writer()
    x = w.op("CAST", [w.input(dtype, [64], name="x")], [w.tensor(np.float32, [64])])
    (path := tmp_path / "model.tflite").write_bytes(w.finish(w.op("DIV", [x, x], [w.tensor(np.float32, [64])])))
    is_index = dtype is np.int64
    assert ("stayed zero" in run_command("check", path, *HALF, status=int(is_index)).stderr) == is_index
