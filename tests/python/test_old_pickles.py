"""Tasks that were pickled in version 1, when they guessed their pixel range and what their outputs mean."""

import pickle

import numpy as np
import pytest

import junco
from planted import giving, mirror, ultralytics

PIXELS = np.uint8([[[0, 100, 255], [255, 30, 0]]])


def reopened(task, pixels="as they are", kind=None, **options):
    """The task as that version stored it, opened, pickled again and opened."""
    stored = {**task._recipe._options, **options}
    task._recipe._options = {
        name: value for name, value in stored.items() if name not in ("pixels", "antialias", "precision")
    }
    task.findings = [junco.Finding("pixels", pixels, True)]
    task.__class__ = kind or type(task)
    return pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))))


def test_a_guessed_range_is_kept_with_a_warning():
    task = junco.Embedder(mirror((1, 1, 2, 3), np.float32), pixels="0..1")
    with pytest.warns(UserWarning, match="guess at its pixels"):
        opened = reopened(task, "(pixel - 127.5) / 127.5")
    np.testing.assert_allclose(opened.run(PIXELS), PIXELS.ravel() / 127.5 - 1, atol=1e-6)


def test_evidence_takes_the_place_of_a_guess():
    task = junco.Embedder(mirror((1, 1, 2, 3), np.float32, files=ultralytics(["a"], "classify")))
    np.testing.assert_allclose(reopened(task, "(pixel - 127.5) / 127.5").run(PIXELS), PIXELS.ravel() / 255, atol=1e-6)


def test_an_embedder_still_gives_a_detectors_table():
    task = junco.Embedder(giving(np.full((1, 6, 84), 0.5)), outputs="output_0")
    assert reopened(task, outputs=[]).run(PIXELS).tolist() == [0.5] * 504


def test_a_task_whose_model_is_now_refused_opens_and_says_why():
    content = mirror((1, 32, 32, 3), np.float32)
    opened = reopened(junco.Embedder(content, mean=0), kind=junco.Segmenter)
    assert opened.model.data == content
    with pytest.raises(junco.Error, match="picture"):
        opened.run(PIXELS)


@pytest.mark.parametrize(("device", "precision"), [("gpu", "half"), ("cpu", "full")])
def test_float16_becomes_half_precision_on_a_gpu(tmp_path, monkeypatch, device, precision):
    task = junco.Embedder(mirror((1, 1, 2, 3), np.float32), pixels="0..1")
    task._recipe._gpu = pickle.loads(b"cjunco._devices\nGpuOptions\n(I01\nVshaders.cache\ntR.")
    monkeypatch.chdir(tmp_path)
    opened = reopened(task, device=device, mean=[0], deviation=[255])
    assert (opened._recipe._gpu, opened.engine.precision) == (junco.GpuOptions("shaders.cache"), precision)
