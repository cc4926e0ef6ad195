"""The ways in which users get Junco, from outside the checkout."""

import re
import shutil
import subprocess
import zipfile
from functools import cache
from pathlib import Path

import pytest
from PIL import Image

import junco
from debian_roots import fresh_system
from manual import example
from pictures import saved
from support import COMMAND, EXAMPLE, ROOT
from tensorflow_text import graph, node, placeholder

VERSION = re.search(r"project\(junco VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
GRAPH = graph([placeholder("x", [1, 4]), node("scores", "Softmax", "x")])

OPTIONAL_FORMATS = {"TIFF": "libtiff6", "AVIF": "libavif15", "HEIC": "libheif1"}
HAN_LABELS = "一\n二\n三\n四\n"
DRAW = "junco classify model.tflite picture.png --labels labels.txt --draw drawn.png"

TOOLS = ROOT / "build" / "venv" / "bin"
MANYLINUX = ROOT / "build" / "manylinux"

# It reaches each library that the wheel holds, and has exceptions cross from one shared object to another.
USE_OF_THE_LIBRARIES = """
import junco
import numpy as np

classifier = junco.Classifier("model.tflite", labels="labels.txt")
for extension in ("png", "jpg", "webp", "bmp"):
    junco.write_image(f"copy.{extension}", junco.read_image("picture.png"))
    print(classifier.run(f"copy.{extension}")[0].label, end=" ")
detector = junco.Detector("ssd_mobilenet_v1_u8.tflite", labels="coco.txt", threads=2)
print(*(each.label for each in detector.run_async("pets.jpg").result()))
print(junco.Engine("saved.tar.gz").run({"x": np.float32([4])})[0])
with open("saved.tar.gz", "rb") as whole, open("cut.tar.gz", "wb") as cut:
    cut.write(whole.read()[:900])
try:
    junco.Engine("cut.tar.gz")
except junco.Error as error:
    print("cannot be unpacked" in str(error))
"""
USED = "triangle triangle triangle triangle dog dog\n[4.]\nTrue\n"

CLIENT = r"""
import json, subprocess, urllib.request

command = ".venv/bin/junco serve ssd_mobilenet_v1_u8.tflite --labels coco.txt --json --http 127.0.0.1:0 --zmq ipc://socket"
with subprocess.Popen(command.split(), stdout=subprocess.PIPE) as server:
    try:
        address = json.loads(server.stdout.readline())["http"]
        head = b'--part\r\nContent-Disposition: form-data; name="image"; filename="pets.jpg"\r\n\r\n'
        body = head + open("pets.jpg", "rb").read() + b"\r\n--part--\r\n"
        headers = {"Content-Type": "multipart/form-data; boundary=part"}
        request = urllib.request.Request(f"{address}/v1/vision/detection", body, headers)
        reply = json.load(urllib.request.urlopen(request))
        print(*(each["label"] for each in reply["predictions"][:2]))
    finally:
        server.terminate()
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


def put_examples_in(folder):
    shutil.copytree(EXAMPLE.parent, folder, dirs_exist_ok=True)
    (folder / "graph.pbtxt").write_text(GRAPH)


def example_picture(format):
    return saved(Image.open(EXAMPLE.with_name("picture.png")).convert("RGB"), format)


def check_picture_modules(shell, folder, prefix=""):
    for format in OPTIONAL_FORMATS:
        (folder / f"picture.{format}").write_bytes(example_picture(format))
        assert "triangle" in shell(f"{prefix}junco classify model.tflite picture.{format} --labels labels.txt")
    (folder / "labels.txt").write_text(HAN_LABELS)
    shell(prefix + DRAW)
    assert (folder / "drawn.png").exists()


def test_the_core_is_small_and_needs_only_the_runtimes_and_cpuinfo(tmp_path):
    output_of("strip", "-o", "core.so", ROOT / "build" / "test" / "libjunco.so", folder=tmp_path)
    assert (tmp_path / "core.so").stat().st_size < 5_000_000
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "-d", "core.so", folder=tmp_path))
    assert (
        {"libc"}
        <= {name for name in needed if not name.startswith("ld-")}
        <= {"libstdc++", "libm", "libgcc_s", "libc", "libcpuinfo"}
    )


def test_there_is_one_version():
    assert junco.__version__ == output_of(COMMAND, "--version", folder=ROOT).split()[-1] == VERSION


@pytest.mark.slow
def test_a_cmake_project_finds_the_installed_library(tmp_path):
    put_examples_in(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(example("install.md", "CMake", "cmake"))
    (tmp_path / "user.cpp").write_text(PROGRAM)
    output_of("cmake", "--install", ROOT / "build" / "test", "--prefix", tmp_path / "prefix", folder=tmp_path)
    output_of("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}", folder=tmp_path)
    output_of("cmake", "--build", "build", folder=tmp_path)
    for model in ("model.tflite", "graph.pbtxt"):
        assert output_of("build/user", model, folder=tmp_path) == "4 caught"
    assert "scores" in output_of("prefix/bin/junco", "inspect", "graph.pbtxt", folder=tmp_path)

    assert output_of("build/user", "model.tflite", "picture.png", folder=tmp_path) == "4 classes 1 frame"
    assert "frame 0" in output_of("prefix/bin/junco", "classify", "model.tflite", "drawn.mp4", folder=tmp_path)


def check_python_package(shell):
    """`shell` runs a command in a folder that has the examples and the environment .venv."""
    for model in ("model.tflite", "graph.pbtxt"):
        script = f"import junco; print(junco.Engine({model!r}).output(0).shape)"
        assert shell(f'.venv/bin/python -c "{script}"') == "(1, 4)\n"
        assert "scores" in shell(f".venv/bin/junco inspect {model}")
    script = "import junco; print(junco.Classifier('model.tflite', labels='labels.txt').run('picture.png')[0].label)"
    assert shell(f'.venv/bin/python -c "{script}"') == "triangle\n"
    assert f"Version: {VERSION}\n" in shell(".venv/bin/pip show junco")


def check_video(shell):
    shell(""".venv/bin/python -c "import junco; junco.write_video('in.mp4', ['picture.png'])" """)
    assert "frame 0" in shell(".venv/bin/junco classify model.tflite in.mp4")


def shell_in(folder):
    return lambda script: output_of("sh", "-ec", script, folder=folder)


@pytest.mark.slow
def test_pip_installs_from_git(tmp_path):
    """It builds the last commit, and not the working tree."""
    put_examples_in(tmp_path)
    shell = shell_in(tmp_path)
    shell(example("install.md", "From source, with pip", "sh").replace("/path/to/junco", str(ROOT)))
    check_python_package(shell)
    check_video(shell)
    check_picture_modules(shell, tmp_path, ".venv/bin/")


@pytest.fixture
def debian(request, tmp_path):
    """The home folder, with the examples, in a release of Debian that has only Python; and a shell there."""
    release = getattr(request, "param", "bookworm")
    with fresh_system(release, tmp_path, ["PIP_NO_INDEX=1", "PIP_FIND_LINKS=."]) as (home, shell):
        shell("apt-get update; apt-get install --no-install-recommends python3-venv")
        packages = shell("dpkg-query --show --showformat='${Package}\\n'")
        assert not re.search(r"-dev$|^libjpeg|^libav", packages, re.MULTILINE)
        put_examples_in(home)
        yield home, shell


@cache
def built(*arguments):
    """The packages that ./run makes."""
    return [Path(line) for line in output_of(ROOT / "run", *arguments, folder=ROOT).splitlines()]


def wheel_for(architecture, python):
    return built("wheel", architecture, python)[0]


def pip(*arguments, folder, python, architecture="x86_64"):
    """Runs pip for another Python and machine."""
    platforms = [f"--platform=manylinux{glibc}_{architecture}" for glibc in ("2014", "_2_27", "_2_28")]
    output_of(TOOLS / "pip", *arguments, "--only-binary=:all:", f"--python-version={python}", *platforms, folder=folder)


def put_real_models_in(folder, corpus):
    for file in ("tflite/ssd_mobilenet_v1_u8.tflite", "images/pets.jpg", "labels/coco.txt"):
        shutil.copy(corpus / file, folder)
    shutil.make_archive(folder / "saved", "gztar", corpus / "tensorflow" / "half_plus_two_tf2")
    (folder / "use.py").write_text(USE_OF_THE_LIBRARIES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("debian", "python", "build", "ffmpeg", "avif"),
    [
        ("bookworm", "3.11", "3.11", "libavdevice59", "libavif15"),
        ("trixie", "3.13", "3.12", "libavdevice61", "libavif16"),
    ],
    indirect=["debian"],
    ids=["bookworm", "trixie"],
)
def test_the_wheel_needs_only_python_and_uses_the_system_s_larger_libraries(
    debian, corpus, python, build, ffmpeg, avif
):
    home, shell = debian
    assert shell("python3 --version").startswith(f"Python {python}.")
    shutil.copy(wheel_for("x86_64", build), home)
    pip("download", "numpy", folder=home, python=python)
    assert "triangle" in shell(example("install.md", "The wheel", "sh"))
    check_python_package(shell)
    put_real_models_in(home, corpus)
    assert shell(".venv/bin/python use.py") == USED
    (home / "client.py").write_text(CLIENT)
    assert shell(".venv/bin/python client.py") == "dog dog\n"

    (home / "in.mp4").write_bytes(bytes(100))
    assert "install FFmpeg" in shell("! .venv/bin/junco classify model.tflite in.mp4 2>&1")
    for format, package in {**OPTIONAL_FORMATS, "AVIF": avif}.items():
        (home / "picture").write_bytes(example_picture(format))
        assert package in shell("""! .venv/bin/python -c "import junco; junco.read_image('picture')" 2>&1""")
    labels = (home / "labels.txt").read_text()
    (home / "labels.txt").write_text(HAN_LABELS)
    assert "libpangocairo-1.0-0" in shell(f"! .venv/bin/{DRAW} 2>&1")

    (home / "labels.txt").write_text(labels)
    shell(
        f"apt-get update; apt-get install --no-install-recommends {ffmpeg} {avif} libtiff6 libheif1 libpangocairo-1.0-0"
    )
    check_video(shell)
    check_picture_modules(shell, home, ".venv/bin/")


@pytest.mark.slow
def test_the_wheel_runs_on_the_oldest_system_that_it_names(corpus, tmp_path):
    """That is glibc 2.28, with GCC 8's C++ runtime and Python 3.10."""
    pip("install", "--target=packages", wheel_for("x86_64", "3.10"), folder=tmp_path, python="3.10")
    put_examples_in(tmp_path)
    put_real_models_in(tmp_path, corpus)
    fetch = "source scripts/manylinux.sh; conda_packages gcc_8 --no-deps libstdcxx-ng=8.5"
    output_of("bash", "-ec", fetch, folder=ROOT)
    glibc, python = MANYLINUX / "x86_64/root/lib64", MANYLINUX / "conda/python_3.10"
    # Python's own folder has a newer runtime, so the old one is loaded first.
    runtime = f"{python}/lib/libgcc_s.so.1:{MANYLINUX}/conda/gcc_8/lib/libstdc++.so.6"
    old = f"LD_PRELOAD={runtime} {glibc}/ld-2.28.so --inhibit-cache --library-path {glibc}:{python}/lib"
    shell = shell_in(tmp_path)
    assert (
        shell(f"""{old} {python}/bin/python -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))'""")
        == "glibc 2.28\n"
    )
    assert shell(f"PYTHONPATH=packages {old} {python}/bin/python use.py") == USED
    assert "triangle" in shell(f"{old} packages/junco/{DRAW}")


@pytest.mark.slow
def test_the_arm_wheel_runs_under_qemu(corpus, tmp_path):
    wheel = wheel_for("aarch64", "3.11")
    pip("install", "--target=packages", wheel, folder=tmp_path, python="3.11", architecture="aarch64")
    put_examples_in(tmp_path)
    put_real_models_in(tmp_path, corpus)
    system = (
        "python3.11-minimal libpython3.11-{minimal,stdlib} libc6 libstdc++6 libgcc-s1 libexpat1 libffi8 libssl3 zlib1g"
    )
    fetch = (
        f"source scripts/setup.sh; need_packages qemu-user:qemu-aarch64; unpack_arm_packages build/arm_system {system}"
    )
    output_of("bash", "-ec", fetch, folder=ROOT)
    # Pages have 16 KiB, as on a Raspberry Pi 5.
    qemu = f"qemu-aarch64 -cpu cortex-a76 -p 16384 -L {ROOT}/build/arm_system"
    shell = shell_in(tmp_path)
    assert shell(f"PYTHONPATH=packages {qemu} {ROOT}/build/arm_system/usr/bin/python3.11 use.py") == USED
    assert "triangle" in shell(f"{qemu} packages/junco/{DRAW}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "python", "tag"),
    [("x86_64", "3.10", "cp310-cp310"), ("x86_64", "3.12", "cp312-abi3"), ("aarch64", "3.11", "cp311-cp311")],
)
def test_the_wheel_is_portable_and_small_and_has_its_notices(architecture, python, tag, tmp_path):
    wheel = wheel_for(architecture, python)
    assert wheel.name == f"junco-{VERSION}-{tag}-manylinux_2_28_{architecture}.whl"
    assert wheel.stat().st_size < 15_000_000

    licences = zipfile.Path(wheel, f"junco-{VERSION}.dist-info/licenses/")
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    packages = [line.split()[0] for line in (licences / "third-party/bundled.txt").read_text().splitlines()]
    assert all("Copyright" in (licences / f"third-party/{package}.txt").read_text() for package in packages)
    separate = sorted(library.name.split("-")[0] for library in zipfile.Path(wheel, "junco.libs/").iterdir())
    assert separate == ["libcpuinfo", "libexif"]
    assert {"libcpuinfo0", "libexif-dev", "libjpeg-turbo", "protobuf", "zeromq3"} <= set(packages)

    # A private copy of the C++ runtime's state would part it from the other libraries of the process.
    zipfile.ZipFile(wheel).extractall(tmp_path)
    for binary in (tmp_path / "junco").glob("*.so"):
        imports = output_of("readelf", "--wide", "--dyn-syms", binary, folder=tmp_path)
        assert "UND __gxx_personality_v0@CXXABI_1.3" in imports


@pytest.mark.slow
def test_the_debian_package_brings_what_it_needs(debian):
    home, shell = debian
    shutil.copy(built("deb")[0], home)
    shell("apt-get update")
    assert "triangle" in shell(example("install.md", "The Debian package", "sh"))
    assert "scores" in shell("junco inspect graph.pbtxt")
    check_picture_modules(shell, home)
    assert shell("dpkg-query --show --showformat='${Version}' junco") == VERSION
    assert "libavformat" in shell("dpkg-query --show --showformat='${Recommends}' junco")
    libraries = "libjunco_media.so.0 /usr/lib/junco/libtensorflowlite_c.so"
    shell(f"for each in {libraries}; do python3 -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' $each; done")
    shell("apt-get purge junco")
    assert shell("find /usr -name '*junco*'") == ""


@pytest.mark.slow
def test_the_run_script_works_from_any_folder(tmp_path):
    (tmp_path / "mine.tflite").write_bytes(EXAMPLE.read_bytes())
    assert "triangle" in output_of(ROOT / "run", folder=tmp_path)
    result = subprocess.run([ROOT / "run", "inspect", "mine.tflite"], cwd=tmp_path, capture_output=True, check=True)
    assert result.stdout.startswith(b"mine.tflite: tflite")
    assert result.stderr == b""
