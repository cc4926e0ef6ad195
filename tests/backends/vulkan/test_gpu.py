"""Real models on the first Vulkan device, which in CI is Mesa's lavapipe."""

import json
import os
import subprocess

import pytest

import junco
import test_task_results as results
from agreement import disagreements
from corpus import MODELS, SPEED_SUITE
from planted import run_command
from support import COMMAND, EXAMPLE

QUICK = {"face_detection_short_f16", "resnet8_large_i8"}
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}


def mostly_slow(names):
    """lavapipe compiles each layer with LLVM."""
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in names]


def validated(*arguments):
    """The command's JSON lines on the GPU. The validation layer would print its messages between them."""
    command = [COMMAND, *map(str, arguments), "--device", "gpu", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | VALIDATION)
    assert result.returncode == 0, result.stderr
    assert "Validation" not in result.stdout + result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", mostly_slow(MODELS))
def test_models_agree_with_litert(corpus, name):
    path = results.model(corpus, name)
    assert disagreements(path, junco.Engine(path, device="gpu").run) == []


@pytest.mark.parametrize("name", mostly_slow(SPEED_SUITE))
def test_the_suite_is_placed_on_the_gpu(corpus, name):
    (result,) = validated("bench", results.model(corpus, name), "--profile", "--runs", 1)
    assert result["placement"]["gpu"] >= 0.95 * sum(result["placement"].values())
    assert [step["kernel"] for step in result["steps"] if step["macs"] > 0] == ["gpu"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        (results.test_ssd_finds_the_published_cats_and_dog, [None]),
        (results.test_a_class_map_with_a_label_file_that_ends_in_prose, []),
        (
            results.test_poses_are_the_published_ones,
            ["tflite/movenet_lightning_i8.tflite", "squat.bmp", "movenet_lightning_squat.csv", "stretch"],
        ),
        (results.test_classifiers_name_the_pictures, ["mobilenet_v2_u8"]),
        (results.test_classifiers_name_the_pictures, ["mobilenet_v2_i8"]),
        (results.test_yolo_finds_the_person_and_the_tie, ["yolo11n_224_i8", None]),
        (results.test_yolo_finds_the_person_and_the_tie, ["yolov8n_hybrid", None]),
    ],
)
@pytest.mark.parametrize("options", [[], ["--precision=half"]], ids=["float32", "float16"])
def test_quantized_models_give_the_task_results(corpus, monkeypatch, test, arguments, options):
    monkeypatch.setattr(results, "json_lines", lambda *given: validated(*given, *options))
    test(corpus, *arguments)


def test_float16_and_the_cache_through_the_command(tmp_path):
    arguments = "classify", EXAMPLE, EXAMPLE.with_name("picture.png")
    expected = json.loads(run_command(*arguments, "--json").stdout)["classes"][0]
    cache = tmp_path / "shaders"
    for _ in range(2):
        (result,) = validated(*arguments, "--precision=half", "--gpu-cache", cache)
        assert result["classes"][0] == expected | {"score": pytest.approx(expected["score"], abs=0.01)}
        assert cache.read_bytes().startswith(b"Junco GPU cache")
        cache.write_bytes(cache.read_bytes()[:20])


def test_a_missing_gpu_is_named(monkeypatch):
    assert (
        "there is no gpu:99; the last GPU is gpu:"
        in run_command("bench", EXAMPLE, "--device", "gpu:99", status=1).stderr
    )
    monkeypatch.setenv("VK_ICD_FILENAMES", "absent.json")
    assert "there is no GPU with Vulkan 1.1" in run_command("bench", EXAMPLE, "--device", "gpu", status=1).stderr


def test_pixels_go_straight_to_the_gpu_unless_a_subclass_may_want_them():
    class Own(junco.Classifier):
        pass

    ready, own = (kind(EXAMPLE, device="gpu") for kind in (junco.Classifier, Own))
    picture = EXAMPLE.with_name("picture.png")
    assert ready.run(picture) == own.run(picture)
    assert [task.engine.input(0).numpy().any() for task in (ready, own)] == [False, True]
