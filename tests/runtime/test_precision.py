"""Choosing the precision: the option, a model's metadata, and the command that checks it."""

import json
import subprocess

import numpy as np
import pytest

import junco
from support import COMMAND
from tflite_writer import Writer


def layer(declared=None):
    w, random = Writer(), np.random.default_rng(0)
    operands = [w.input(np.float32, [64, 64]), w.constant(np.float32(random.normal(size=(64, 64)))), -1]
    if declared is not None:
        w.metadata("reduced_precision_support", declared)
    return w.finish(w.op("FULLY_CONNECTED", operands, [w.tensor(np.float32, [64, 64], name="y")]))


def answer(content, **options):
    return junco.Engine(content, **options).run([np.float32(np.random.default_rng(1).normal(size=(64, 64)))])[0]


@pytest.mark.parametrize("declared", [b"fp16accfp16", b"bf16accfp32", b"fp16bf16accfp32"])
def test_metadata_asks_for_half_unless_the_option_says_otherwise(declared):
    assert junco.Engine(layer(declared)).precision == "half"
    assert junco.Engine(layer(declared), precision="full").precision == "full"
    np.testing.assert_array_equal(answer(layer(declared), precision="full"), answer(layer()))


@pytest.mark.parametrize("declared", [None, b"", b"fp16", b"accfp16", b"fp16accfp32", b"fp32accfp32", b"fp16accint8"])
def test_other_metadata_leaves_it_full(declared):
    assert junco.Engine(layer(declared)).precision == "full"


def test_a_cpu_uses_only_a_kind_of_half_precision_that_the_model_allows():
    np.testing.assert_array_equal(answer(layer(b"fp16bf16accfp16")), answer(layer(), precision="half"))
    # x86 would round to bfloat16, and Arm would add in float16.
    np.testing.assert_array_equal(answer(layer(b"fp16accfp32")), answer(layer()))


def test_check_reports_the_cost_of_half_precision(tmp_path):
    (model := tmp_path / "layer.tflite").write_bytes(layer())
    check = [COMMAND, "check", model, "--precision", "half"]
    found = json.loads(subprocess.check_output([*check, "--json"]))
    assert (found["device"], found["precision"], found["tolerance"], found["agrees"]) == ("cpu", "half", 0.05, True)
    is_rounded = not np.array_equal(answer(layer(), precision="half"), answer(layer()))
    assert (found["outputs"][0]["distance"] > 1e-5) == is_rounded
    assert "half precision agrees with full precision" in subprocess.check_output(check, text=True)
