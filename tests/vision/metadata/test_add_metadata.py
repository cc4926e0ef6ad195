"""Options that are stored in a model need not be given again, and nothing else in the file changes."""

import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.tools import flatbuffer_utils

import junco
from planted import blank, giving, json_lines, planted, run_command, ultralytics, unit
from support import litert, run
from test_output_meanings import flat, layers

LABELS = ["5 euro", "Größe", "a, b"]


@pytest.mark.parametrize("options", [{"pixels": "caffe"}, {"mean": [1, 2, 3], "deviation": 50, "aspect": "fill"}])
def test_a_task_reads_what_was_stored(options):
    plain = layers(np.eye(3) / 100, pooled=True)
    stored = junco.add_metadata(plain, labels=LABELS, **options)
    picture = np.random.default_rng(0).integers(0, 256, (20, 60, 3), np.uint8)
    assert junco.Classifier(stored).run(picture) == junco.Classifier(plain, labels=LABELS, **options).run(picture)
    feeds = [np.float32(flat(1, 2, 3)[None])]
    np.testing.assert_equal(*(run(litert.Interpreter(model_content=each), feeds) for each in (plain, stored)))
    assert zipfile.ZipFile(io.BytesIO(stored)).read("labels_0.txt").decode().splitlines() == LABELS


def test_other_metadata_and_files_survive():
    tensor = {"name": "scores", "process_units": [unit("ScoreThresholdingOptions", global_score_threshold=0.3)]}
    content = planted([[0.7, 0.2, 0.1]], metadata={"output_tensor_metadata": [tensor]}, files={"LICENSE": "mine"})
    content = junco.add_metadata(content, pixels="0..1", labels=["x", "y", "z"])
    content = junco.add_metadata(content, labels=LABELS)
    assert [found.label for found in junco.Classifier(content).run(blank(8, 8))] == LABELS[:1]
    assert zipfile.ZipFile(io.BytesIO(content)).read("LICENSE") == b"mine"


def test_new_labels_replace_those_of_ultralytics():
    content = giving([[0.9, 0.1]], files=ultralytics(["old", "older"], "classify"))
    assert junco.Classifier(junco.add_metadata(content, labels=["new", "newer"])).run(blank(8, 8))[0].label == "new"


def test_weights_after_the_flatbuffer_are_still_found():
    plain = layers([[1, 2, 3], [3, 2, 1]], pooled=True)
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(plain))
    buffer = max(model.buffers, key=lambda each: 0 if each.data is None else len(each.data))
    weights = bytes(buffer.data)
    buffer.data, buffer.offset, buffer.size = None, 4096, len(weights)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    stored = junco.add_metadata(bytes(builder.Output()).ljust(4096, b"\0") + weights, pixels="0..1")
    feeds = [np.float32(flat(1, 2, 4)[None])]
    assert junco.Engine(stored).run(feeds)[0].tolist() == [[17, 11]]
    assert run(litert.Interpreter(model_content=stored), feeds)[0].tolist() == [[17, 11]]


def test_a_layout_and_anchors_from_the_command(tmp_path):
    grid = np.tile([0, 0, 0, 0, -9.0, 0], (1, 4, 4, 2))
    grid[0, 1, 1, 4] = 9
    (model := tmp_path / "m.tflite").write_bytes(planted(grid))
    junco.write_image(picture := tmp_path / "in.png", blank(64, 64))
    output = tmp_path / "out.tflite"
    assert "nothing to store" in run_command("metadata", model, output, status=1).stderr
    assert "is an input" in run_command("metadata", model, model, "--pixels", "0..1", status=1).stderr
    assert "does not fit" in run_command("metadata", model, output, "--anchors", "1,1,1,1,1,1,1,1,1,1", status=1).stderr
    for _ in range(2):  # It may replace its own output.
        run_command("metadata", model, output, "--anchors", "1,2,3,4", "--layout", "darknet-grid")
    assert json_lines("detect", output, picture)[0]["detections"][0]["box"] == [16, 8, 16, 32]


def test_labels_that_do_not_fit_are_not_stored():
    with pytest.raises(junco.Error, match="2 names"):
        junco.add_metadata(giving([[0.5, 0.3, 0.1, 0.1]]), labels=["a", "b"])


@pytest.mark.parametrize(
    ("name", "labels", "task"),
    [("ssd_mobilenet_v1_u8", "coco", junco.Detector), ("mobilenet_v2_u8", "imagenet", junco.Classifier)],
)
def test_real_models(corpus, name, labels, task):
    model, labels, picture = (
        corpus / "tflite" / f"{name}.tflite",
        corpus / "labels" / f"{labels}.txt",
        corpus / "images" / "cat.bmp",
    )
    assert task(junco.add_metadata(model, labels=labels)).run(picture) == task(model, labels=labels).run(picture)
