"""The ways in which users get Junco, from outside the checkout."""

import subprocess
import sys

import pytest

from support import EXAMPLE, ROOT
from tensorflow_text import graph, node, placeholder

pytestmark = pytest.mark.slow

GRAPH = graph([placeholder("x", [1, 4]), node("scores", "Softmax", "x")])

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(junco REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user junco::junco)
"""

PROGRAM = """
#include <junco/junco.h>
#include <iostream>

int main(int count, char** arguments) {
  if (count > 2) {
    const junco::Image image = junco::read_image(arguments[2]);
    junco::Classifier classifier(arguments[1], {.threshold = 0.0f, .aspect = junco::Aspect::fit});
    const auto classes = classifier.run_async(image).get();
    const auto video = junco::VideoWriter::open("drawn.mp4", 25);
    video->write({junco::draw(image, classes)});
    video->finish();
    std::cout << classes.size() << " classes " << junco::VideoReader::open("drawn.mp4")->frame_count() << " frame";
    return 0;
  }
  junco::Engine engine(junco::Model::load(arguments[1]), {.device = "auto", .threads = 2});
  engine.run();
  std::cout << engine.output("scores").as<float>().size();
  try {
    engine.output("boxes");
  } catch (const junco::Error&) {
    std::cout << " caught";
  }
}
"""


def output_of(*command, folder):
    return subprocess.check_output(command, cwd=folder, text=True)


def test_a_cmake_project_finds_the_installed_library(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "user.cpp").write_text(PROGRAM)
    output_of("cmake", "--install", ROOT / "build" / "test", "--prefix", tmp_path / "prefix", folder=tmp_path)
    output_of("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}", folder=tmp_path)
    output_of("cmake", "--build", "build", folder=tmp_path)
    assert output_of("build/user", EXAMPLE, folder=tmp_path) == "4 caught"
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    assert output_of("build/user", "graph.pbtxt", folder=tmp_path) == "4 caught"
    assert "scores" in output_of("prefix/bin/junco", "inspect", "graph.pbtxt", folder=tmp_path)

    assert output_of("build/user", EXAMPLE, EXAMPLE.with_name("picture.png"), folder=tmp_path) == "4 classes 1 frame"
    assert "frame 0" in output_of("prefix/bin/junco", "classify", EXAMPLE, "drawn.mp4", folder=tmp_path)

    dynamic = output_of("readelf", "-d", next(tmp_path.glob("prefix/lib*/**/libjunco.so")), folder=tmp_path)
    needed = {line.split("[")[1].split(".")[0] for line in dynamic.splitlines() if "NEEDED" in line}
    assert {name for name in needed if not name.startswith("ld-")} <= {"libstdc++", "libm", "libgcc_s", "libc"}


def test_a_plain_pip_install(tmp_path):
    output_of(sys.executable, "-m", "venv", "venv", folder=tmp_path)
    output_of(
        "venv/bin/pip", "install", ROOT, f"--config-settings=build-dir={ROOT / 'build' / 'isolated'}", folder=tmp_path
    )
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    for model in (str(EXAMPLE), "graph.pbtxt"):
        script = f"import junco; print(junco.Engine({model!r}).output(0).shape)"
        assert output_of("venv/bin/python", "-c", script, folder=tmp_path) == "(1, 4)\n"
        assert "scores" in output_of("venv/bin/junco", "inspect", model, folder=tmp_path)
    script = f"import junco; junco.write_video('in.mp4', [{str(EXAMPLE.with_name('picture.png'))!r}])"
    output_of("venv/bin/python", "-c", script, folder=tmp_path)
    assert "frame 0" in output_of("venv/bin/junco", "classify", EXAMPLE, "in.mp4", folder=tmp_path)


def test_the_run_script_works_from_any_folder(tmp_path):
    (tmp_path / "mine.tflite").write_bytes(EXAMPLE.read_bytes())
    assert "triangle" in output_of(ROOT / "run", folder=tmp_path)
    result = subprocess.run([ROOT / "run", "inspect", "mine.tflite"], cwd=tmp_path, capture_output=True, check=True)
    assert result.stdout.startswith(b"mine.tflite: tflite")
    assert result.stderr == b""
