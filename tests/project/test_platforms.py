"""The builds for other platforms. Those for Windows, under Wine, and for musl must give this machine's results."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import junco
from c_api import LIBRARY
from corpus import missing
from junco.interpreter import Interpreter
from onnx_models import Builder
from support import CORPUS, EXAMPLE, ROOT, distance, noise, run
from test_c_api import endless_if_true

pytestmark = pytest.mark.slow

MODELS = [] if missing(CORPUS) else sorted(file.stem for file in (CORPUS / "tflite").glob("*.tflite"))
# No ANSI code page has all of these.
NAME = "modèle 模型 🐦"


def build(name):
    script = f"source scripts/setup.sh; source scripts/platforms.sh; build_platform_tests {name}"
    subprocess.run(["bash", "-euc", script], cwd=ROOT, check=True)
    return ROOT / "build" / name


class Platform:
    def __init__(self, name):
        self.folder = build(name)
        self.is_windows = name == "windows"
        self.library = "tensorflowlite_c.dll" if self.is_windows else "libtensorflowlite_c.so"
        # Without these overrides, Wine would offer to download .NET and a browser.
        wine = {"WINEPREFIX": str(self.folder / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        self.environment = {**os.environ, **wine, "LC_ALL": "C.UTF-8"}

    def start(self, program, *arguments, lines, folder):
        command = ["wine", self.folder / f"{program}.exe"] if self.is_windows else [self.folder / program]
        text = "\n".join(f"Z:{line}" if self.is_windows and isinstance(line, Path) else str(line) for line in lines)
        options = {"cwd": folder, "env": self.environment, "capture_output": True, "encoding": "utf-8", "timeout": 600}
        return subprocess.run([*command, *arguments], input=text, check=False, **options)

    def ask(self, *lines, status=0, folder=None):
        """The fields of each line that run_cpp_api.cpp prints."""
        result = self.start("run_cpp_api", lines=lines, folder=folder)
        assert result.returncode == status, result.stdout + result.stderr
        return [line.split("\t") for line in result.stdout.splitlines()]

    def error(self, *lines, **options):
        return self.ask(*lines, status=1, **options)[0][0]

    def run(self, model, inputs, folder, threads=1):
        """The bytes of each output, from the C library."""
        for position, values in enumerate(inputs):
            values.tofile(folder / f"input{position}")
        for file in folder.glob("output*"):
            file.unlink()
        result = self.start("run_c_api", str(threads), lines=[model], folder=folder)
        assert result.returncode == 0, result.stderr
        return [(folder / f"output{position}").read_bytes() for position in range(len(list(folder.glob("output*"))))]


@pytest.fixture(scope="module", params=["windows", "musl"])
def platform(request):
    platform = Platform(request.param)
    if platform.is_windows:
        # Otherwise each program would start Wine's services anew, and wait for them to end.
        quiet = {"env": platform.environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        (platform.folder / "wine").mkdir(exist_ok=True)
        subprocess.run(["wineserver", "--persistent=60"], check=False, **quiet)
        subprocess.run(["wineboot"], check=True, **quiet)
    yield platform
    if platform.is_windows:
        subprocess.run(["wineserver", "--kill"], env=platform.environment, check=False)


def assert_same_as_here(platform, model, folder):
    here = Interpreter(model_path=str(model))
    random = np.random.default_rng(0)
    details = here.get_input_details()
    inputs = [noise(random, each["dtype"], each["shape"], quantized=each["quantization"][0] != 0) for each in details]
    expected = run(here, inputs, runs=2)
    for threads in (1, 2):
        for actual, wanted in zip(platform.run(model, inputs, folder, threads), expected, strict=True):
            # Integers must be equal. Floats may differ where the C library's own functions do.
            assert distance(np.frombuffer(actual, wanted.dtype).reshape(wanted.shape), wanted, quantized=False) <= 1


@pytest.mark.parametrize("name", MODELS)
def test_the_c_library_gives_the_same_results_on(name, platform, corpus, tmp_path):
    assert_same_as_here(platform, corpus / "tflite" / f"{name}.tflite", tmp_path)


@pytest.mark.parametrize("isa", junco.available_isas())
def test_each_instruction_set_gives_the_same_integers(isa, platform, corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(platform.environment, "JUNCO_ISA", isa)
    assert_same_as_here(platform, corpus / "tflite" / "visual_wake_words_i8.tflite", tmp_path)


def test_paths_are_utf8(platform, tmp_path):
    (tmp_path / NAME).mkdir()
    assert_same_as_here(platform, Path(shutil.copy(EXAMPLE, tmp_path / NAME / f"{NAME}.tflite")), tmp_path)
    result = platform.start("run_c_api", "1", lines=[f"{NAME}.onnx"], folder=tmp_path)
    assert result.returncode == 1
    assert f"cannot open {NAME}.onnx: " in result.stderr


def test_an_onnx_model_finds_its_weights_beside_it(platform, tmp_path):
    b = Builder()
    model = b.model([b.MatMul(b.input(2, 64), b.noise(64, 32))])
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location=f"{NAME}.data")
    assert_same_as_here(platform, tmp_path / "model.onnx", tmp_path)


def picture_arguments(file, folder):
    pixels = np.asarray(Image.open(file).convert("RGB"))
    pixels.tofile(folder / "pixels")
    return pixels, [folder / "pixels", pixels.shape[1], pixels.shape[0]]


def test_a_classifier_reads_labels_that_notepad_saved(platform, tmp_path):
    pixels, arguments = picture_arguments(EXAMPLE.with_name("picture.png"), tmp_path)
    labels = tmp_path / f"{NAME}.txt"
    names = EXAMPLE.with_name("labels.txt").read_text().splitlines()
    labels.write_text("".join(f"{name} {NAME}\r\n" for name in names), encoding="utf-16")
    expected = junco.Classifier(EXAMPLE, labels=labels, top=3).run(pixels)
    found = platform.ask("classify", EXAMPLE, labels, *arguments)
    assert found[0][0].endswith(NAME)
    assert [(label, float(score)) for label, score in found] == [
        (each.label, pytest.approx(each.score, abs=1e-6)) for each in expected
    ]


@pytest.mark.parametrize("name", ["ssd_mobilenet_v1_u8", "yolo11n_224_i8"])
def test_a_detector_finds_the_same_objects(name, platform, corpus, tmp_path):
    pixels, arguments = picture_arguments(corpus / "images" / "cats_and_dogs.jpg", tmp_path)
    model = corpus / "tflite" / f"{name}.tflite"
    expected = junco.Detector(model, top=3).run(pixels)
    found = platform.ask("detect", model, "", *arguments)
    assert [line[0] for line in found] == [each.label for each in expected] != []
    for line, each in zip(found, expected, strict=True):
        box = each.box
        assert [float(field) for field in line[1:]] == pytest.approx([each.score, box.x, box.y, box.width, box.height])


def test_a_run_can_be_cancelled(platform, tmp_path):
    (tmp_path / "endless.tflite").write_bytes(endless_if_true())
    assert platform.error("cancel", tmp_path / "endless.tflite").endswith("the run was cancelled")


def test_rewriting_its_file_does_not_change_an_engine(platform, tmp_path):
    before, while_open, after, once_closed = platform.ask("rewrite", Path(shutil.copy(EXAMPLE, tmp_path)))
    assert before == after
    assert (while_open, once_closed) == (["refused" if platform.is_windows else "written"], ["written"])


def test_a_file_is_replaced_whole_or_not_at_all(platform, tmp_path):
    file = tmp_path / NAME
    for text, end, expected in (("old", "commit", "old"), ("lost", "abandon", "old"), ("new", "commit", "new")):
        platform.ask("write", file, text, end)
        assert (list(tmp_path.iterdir()), file.read_text()) == ([file], expected)
    file.chmod(0o444)
    assert re.match(
        f"cannot write .*{NAME}: it is (write-protected|read-only)", platform.error("write", file, "", "commit")
    )
    assert file.read_text() == "new"


def test_a_library_is_found_beside_the_program_or_by_its_path_but_not_in_the_working_folder(platform, tmp_path):
    version = platform.ask("load", platform.library, folder=tmp_path)
    assert re.match(r"\d+\.\d+", version[0][0])
    copy = Path(shutil.copy(platform.folder / platform.library, tmp_path / f"{NAME}.dll"))
    assert platform.ask("load", copy) == platform.ask("load", f"./{copy.name}", folder=tmp_path) == version
    assert platform.error("load", copy.name, folder=tmp_path).startswith("cannot load it: ")


def test_the_cpu_is_described_as_here(platform):
    facts = dict(platform.ask("describe"))
    assert facts["isas"].split() == [isa for isa in junco.available_isas() if isa != "amx" or not platform.is_windows]
    assert 1 <= int(facts["cores"]) <= len(os.sched_getaffinity(0))
    assert 16 << 10 <= int(facts["l1"]) < int(facts["l2"])
    assert facts["cache"].endswith(r"AppData\Local") or not platform.is_windows
    assert (facts["number"], facts["flushed"], facts["restored"]) == ("-0.00125", "0", str(1 << 22))


def llvm(tool, *arguments):
    return subprocess.check_output([f"llvm-{tool}-22", *arguments], text=True)


def c_functions():
    return set(llvm("nm", "--dynamic", "--defined-only", "-j", LIBRARY).split())


def test_the_dll_exports_the_c_api_and_needs_only_windows():
    library = build("windows") / "tensorflowlite_c.dll"
    exported = re.findall(r"Name: (\S+)", llvm("readobj", "--coff-exports", library))
    # zig's libunwind exports its own functions.
    assert {name for name in exported if not name.startswith(("unw_", "_Unwind_", "_GCC_"))} == c_functions()
    for needed in re.findall(r"Name: (\S+)", llvm("readobj", "--coff-imports", library)):
        assert re.fullmatch(r"(kernel32|advapi32|api-ms-win-.*)\.dll", needed.lower())


def test_the_library_for_macos_exports_the_c_api_and_needs_only_the_system():
    library = build("macos") / "libtensorflowlite_c.dylib"
    assert "Mach-O arm64" in llvm("readobj", library)
    exported = llvm("nm", "--extern-only", "--defined-only", "-j", library).split()
    assert {name[1:] for name in exported if name.startswith("_TfLite")} == c_functions()
    assert not [name for name in exported if "junco" in name]
    assert set(re.findall(r"/usr/lib/\S+", llvm("objdump", "--macho", "--dylibs-used", library))) == {
        "/usr/lib/libSystem.B.dylib"
    }
