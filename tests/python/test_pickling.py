"""Models and tasks in pickles, which are opened after their files have gone."""

import copy
import gc
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import junco
from device_doubles import EDGETPU, compiled
from edgetpu_double import USB
from manual import example
from support import EXAMPLE
from tensorflow_text import constant, graph, meta_graph, node, placeholder, signature, write_variables
from test_vision_task import WHITE, Total, scaled_by_gain

PICTURE = EXAMPLE.with_name("picture.png")
FILES = Path("files")


@pytest.fixture(autouse=True)
def beside_a_copy_of_the_example(tmp_path, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("unpacked")
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE.parent, FILES)
    yield
    assert list(temporary.iterdir()) == []


@pytest.fixture
def saved():
    """A SavedModel that multiplies by a variable, beside files that are no part of it."""
    folder = FILES / "export" / "1"
    (folder / "assets").mkdir(parents=True)
    (folder / "assets" / "words.txt").write_text("junco")
    (folder.parent / "training_set").write_bytes(bytes(100_000))
    nodes = [placeholder("x", [-1]), node("w", "VariableV2"), node("y", "Mul", "x", "w")]
    serving = signature("serving_default", {"x": "x:0"}, {"y": "y:0"})
    unused = meta_graph(graph([placeholder("x", [1]), node("y", "Neg", "x")]), serving)
    (folder / "saved_model.pbtxt").write_text(unused + meta_graph(graph(nodes), serving, tags=["edge"]))
    write_variables(folder / "variables", {"w": [3]})
    return folder


def moved(thing):
    """Twice, as a pickle's copy must travel too."""
    content = pickle.dumps(thing)
    shutil.rmtree(FILES)
    return pickle.loads(pickle.dumps(pickle.loads(content)))


def answer(model):
    return junco.Engine(model).run([np.float32([1, 2])])[0].tolist()


@pytest.mark.parametrize(
    "source", [FILES / "model.tflite", FILES, EXAMPLE.read_bytes()], ids=["file", "folder", "bytes"]
)
def test_a_tflite_model_travels(source):
    model = junco.Model(source)
    twin = moved(model)
    assert (twin.path, twin.data, twin.inputs) == (model.path, model.data, model.inputs)


def test_a_task_keeps_its_precision():
    assert junco.Classifier(EXAMPLE).engine.precision == "full"
    assert pickle.loads(pickle.dumps(junco.Classifier(EXAMPLE, precision="half"))).engine.precision == "half"
    assert junco.Engine(EXAMPLE, precision="half").precision == "half"
    with pytest.raises(junco.Error, match="must be 'full' or 'half', not 'double'"):
        junco.Engine(EXAMPLE, precision="double")


def test_a_model_keeps_its_limits():
    model = pickle.loads(pickle.dumps(junco.Model(EXAMPLE, limits={"tensor_bytes": 2**20})))
    junco.Engine(model).close()
    with pytest.raises(junco.Error, match="tensor_bytes"):
        junco.Engine(model, shapes=[(1000, *model.inputs[0].shape[1:])])


@pytest.mark.parametrize("given", ["folder", "parent", "file", "zip", "gztar", "list"])
def test_a_saved_model_travels_with_its_variables_and_options(saved, given):
    hidden = shutil.copytree(saved, saved.with_name(".backup"), ignore=shutil.ignore_patterns("variables"))
    write_variables(hidden / "variables", {"w": [5]})
    sources = {"folder": saved, "parent": saved.parent, "file": saved / "saved_model.pbtxt"}
    sources["list"] = [FILES / "labels.txt", saved]
    source = sources.get(given) or shutil.make_archive(FILES / "packed", given, saved)
    model = junco.Model(source, tags=["edge"], shapes={"x": [2]})
    assert len(pickle.dumps(model)) < 10_000
    twin = moved(model)
    assert (answer(twin), twin.format, twin.assets, twin.path) == ([3, 6], "saved_model", model.assets, model.path)
    assert twin.assets == ["assets/words.txt"]


@pytest.mark.parametrize("source", [FILES / "frozen" / "graph.pbtxt", FILES / "frozen"])
def test_a_frozen_graph_needs_no_file_even_to_be_pickled(source):
    (FILES / "frozen").mkdir()
    (FILES / "frozen" / "labels.pbtxt").write_text("item { id: 1 name: 'cat' }")
    nodes = [placeholder("x", [-1]), constant("c", 4), node("sum", "AddV2", "x", "c"), node("y", "Neg", "sum")]
    (FILES / "frozen" / "graph.pbtxt").write_text(graph(nodes))
    model = junco.Model(source, outputs=["sum"], shapes={"x": [2]})
    shutil.rmtree(FILES / "frozen")
    assert answer(moved(model)) == [5, 6]


def test_the_corpus_s_binary_files_travel(corpus):
    folder = corpus / "tensorflow"
    for source in (folder / "half_plus_two_tf1", folder / "half_plus_two_tf2", (folder / "espcn_x2.pb").read_bytes()):
        model = junco.Model(source)
        assert pickle.loads(pickle.dumps(model)).graph_text() == model.graph_text()


@pytest.mark.parametrize("change", [Path.unlink, lambda file: file.write_text("longer than it was")])
def test_files_that_changed_after_loading_are_refused(saved, change):
    model = junco.Model(saved)
    change(saved / "assets" / "words.txt")
    with pytest.raises(junco.Error, match=r"words\.txt: it has changed or gone"):
        pickle.dumps(model)
    assert copy.deepcopy(model) is model


def test_the_working_folder_may_change_before_pickling(saved, monkeypatch):
    model = junco.Model(saved, tags=["edge"], shapes={"x": [2]})
    monkeypatch.chdir("/")
    assert answer(pickle.loads(pickle.dumps(model))) == [3, 6]


@pytest.mark.parametrize(
    ("kind", "model", "labels", "image"),
    [
        ("Classifier", "mobilenet_v1_0.25_128_u8", "imagenet.txt", "parrot.jpg"),
        ("Detector", "ssd_mobilenet_v1_u8", "coco_indexed.txt", "cat.bmp"),
        ("Segmenter", "deeplabv3_dm05_u8", "pascal_voc.txt", "cat.bmp"),
        ("PoseEstimator", "movenet_lightning_i8", None, "squat.bmp"),
        ("Embedder", "mobilenet_v1_0.25_128_u8", None, "parrot.jpg"),
    ],
)
def test_each_task_gives_the_same_results(corpus, kind, model, labels, image):
    model = shutil.copy(corpus / "tflite" / f"{model}.tflite", FILES)
    labels = labels and shutil.copy(corpus / "labels" / labels, FILES)
    task = getattr(junco, kind)(model, labels=labels, threads=2)
    task.aspect = "fill"
    expected = task.run(corpus / "images" / image)
    twin = moved(task)
    assert (type(twin), twin.engine.threads, len(expected) > 0) == (type(task), 2, True)
    np.testing.assert_equal(twin.run_async(corpus / "images" / image).result(), expected)


def test_a_task_opens_in_another_process():
    task = junco.Classifier(FILES / "model.tflite", labels=FILES / "labels.txt", top=2, deny="triangle")
    shutil.rmtree(FILES)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).run(sys.argv[1]))"
    printed = subprocess.check_output([sys.executable, "-c", script, PICTURE], input=pickle.dumps(task))
    assert printed.decode().strip() == str(task.run(PICTURE))


class Gained(Total):
    def __init__(self, offset):
        super().__init__(scaled_by_gain(), input="image", mean=0, deviation=255)
        self.offset = offset

    def set_up_inputs(self):
        self.engine.input("gain").numpy()[...] += 2

    def decode(self, transform):
        return super().decode(transform) + self.offset


@pytest.mark.parametrize("duplicate", [moved, copy.copy, copy.deepcopy])
@pytest.mark.parametrize("runs", [0, 1])
def test_a_subclass_keeps_its_attributes_and_inputs(duplicate, runs):
    with Gained(offset=100) as task:
        for _ in range(runs):
            task.run(WHITE)
        twin = duplicate(task)
    assert twin.run(WHITE) == pytest.approx(148)


@pytest.mark.parametrize("name", ["model_edgetpu.tflite", "named.tflite"])
def test_the_twin_travels_to_a_machine_with_an_edge_tpu(doubles, name):
    (FILES / name).write_bytes(compiled())
    task = junco.Classifier(FILES / "model.tflite", twin=FILES / name if name == "named.tflite" else None)
    assert task.engine.placement.get("edgetpu", 0) == 0
    content = pickle.dumps(task)
    shutil.rmtree(FILES)
    doubles.edgetpu(USB)
    with pickle.loads(content) as twin:
        assert (twin.engine.placement["edgetpu"], twin.run(PICTURE)) == (1, task.run(PICTURE))


def test_a_delegate_is_loaded_again(doubles):
    doubles.edgetpu(USB)
    task = junco.Classifier(compiled(), delegates=[junco.Delegate(EDGETPU)])
    content, expected = pickle.dumps(task), task.run(PICTURE)
    del task
    gc.collect()
    assert pickle.loads(content).run(PICTURE) == expected


def test_what_cannot_be_pickled_says_why():
    task = Gained(offset=0)
    with pytest.raises(TypeError, match=r"an Engine, .* pickle its Model"):
        pickle.dumps(task.engine)
    with pytest.raises(TypeError, match=r"Variables, .* pickle the Model"):
        pickle.dumps(task.engine.variables)
    for view in (task.engine.output(0), task.engine.input("gain").numpy()[0]):
        task.kept = view
        with pytest.raises(TypeError, match=r"Gained\.kept, a view of the engine's memory"):
            pickle.dumps(task)
    task.close()
    with pytest.raises(junco.Error, match="a task that is closed"):
        pickle.dumps(task)


def test_an_error_keeps_its_category():
    error = pickle.loads(pickle.dumps(junco.Error("lost", "io")))
    assert (str(error), error.category) == ("lost", "io")


def test_the_manual_s_example(monkeypatch):
    monkeypatch.chdir(FILES)
    exec(example("ray.md", "Pickling", "python"), names := {})
    assert names["copy"].run(PICTURE)[0].label == "triangle"
