"""The package junco-litert, installed by pip beside a test double of the real tflite-runtime."""

import importlib
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import junco
from support import EXAMPLE, ROOT

PROGRAM = f"""
import tflite_runtime.interpreter as tflite
from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate
interpreter = tflite.Interpreter(model_path={str(EXAMPLE)!r})
interpreter.allocate_tensors()
interpreter.invoke()
print(Interpreter.__module__, interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).shape)
"""
WHICH = "import tflite_runtime.interpreter as module; print(module.__name__)"
VERSION = "from importlib.metadata import version; print(version('tflite-runtime'), version('AI_Edge.LiteRT'))"
DOUBLE = {
    "tflite_runtime/__init__.py": "",
    "tflite_runtime/interpreter.py": "Interpreter = 'the double'",
    "tflite_runtime/metrics_portable.py": "mark = 5",
    "tflite_runtime-2.13.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tflite-runtime\nVersion: 2.13.0\n",
    "tflite_runtime-2.13.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tflite_runtime-2.13.0.dist-info/RECORD": "",
}


def build_wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*command, "--wheel-dir", folder, ROOT / "packages" / "junco-litert"], check=True)
    return next(folder.glob("junco_litert-*.whl"))


def link_modules(folder, *names):
    """Makes modules of the tests' environment importable from `folder`."""
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).symlink_to(Path(importlib.import_module(name).__file__).parent)


class Environment:
    """One that has Junco, NumPy and pip, and no LiteRT."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.site = folder, next(folder.glob("lib/*/site-packages"))
        link_modules(self.site, "junco", "numpy", "pip")

    def run(self, *arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "JUNCO_LITERT")}
        command = [self.folder / "bin" / "python", *arguments]
        result = subprocess.run(command, env=inherited | variables, cwd=self.folder, capture_output=True, text=True)
        return result.returncode, result.stdout.strip(), result.stderr.strip()

    def pip(self, *arguments):
        status, output, errors = self.run("-m", "pip", *arguments, PIP_NO_INDEX="1", PIP_NO_DEPS="1")
        assert status == 0, errors
        return output


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    double = folder / "tflite_runtime-2.13.0-py3-none-any.whl"
    with zipfile.ZipFile(double, "w") as archive:
        for name, text in DOUBLE.items():
            archive.writestr(name, text)
    return {"junco-litert": build_wheel(folder), "tflite-runtime": double}


@pytest.fixture
def environment(tmp_path, wheels):
    """With junco-litert, unpacked as pip would."""
    made = Environment(tmp_path)
    zipfile.ZipFile(wheels["junco-litert"]).extractall(made.site)
    return made


@pytest.fixture
def with_both(environment, wheels):
    zipfile.ZipFile(wheels["tflite-runtime"]).extractall(environment.site)
    return environment


def test_it_has_junco_s_version_and_only_files_under_its_own_name(wheels):
    archive = zipfile.ZipFile(wheels["junco-litert"])
    assert all(name.startswith("junco_litert") for name in archive.namelist())
    metadata = archive.read(f"junco_litert-{junco.__version__}.dist-info/METADATA").decode()
    assert f"Requires-Dist: junco=={junco.__version__}\n" in metadata


def test_a_program_runs_on_junco_without_a_word(environment):
    # What an uninstallation can leave behind is not a real package.
    (environment.site / "tflite_runtime" / "__pycache__").mkdir(parents=True)
    assert environment.run("-I", "-c", PROGRAM) == (0, "junco.interpreter (1, 4)", "")


def test_other_programs_import_only_the_hook(environment):
    program = "import sys; print([name for name in sys.modules if name.startswith(('junco', 'numpy', 'typing'))])"
    assert environment.run("-c", program) == (0, "['junco_litert']", "")


def test_a_program_finds_the_packages_by_name_but_no_list_has_them(environment):
    assert environment.run("-c", VERSION) == (0, "2.14.0+junco 2.4.1+junco", "")
    same = "import tflite_runtime as a, ai_edge_litert as b; print(f'{a.__version__}+junco {b.__version__}+junco')"
    assert environment.run("-c", same) == environment.run("-c", VERSION)
    listing = "from importlib.metadata import distributions; print([each.name for each in distributions()])"
    assert environment.run("-c", listing)[1] == "['junco-litert']"


def test_taking_the_place_of_a_real_package_is_announced_once(with_both):
    program = f"import warnings; warnings.simplefilter('ignore')\n{WHICH}\nfrom tflite_runtime import metrics_portable"
    status, output, errors = with_both.run("-c", program)
    assert (status, output, len(errors.splitlines())) == (0, "junco.interpreter", 1)
    assert f"runs on Junco, not on the tflite_runtime in {with_both.site / 'tflite_runtime'}" in errors
    assert with_both.run("-c", VERSION) == (0, "2.13.0 2.4.1+junco", "")


def test_the_user_can_choose_either(with_both):
    assert with_both.run("-c", WHICH, JUNCO_LITERT="junco") == (0, "junco.interpreter", "")
    assert with_both.run("-c", WHICH, JUNCO_LITERT="litert") == (0, "tflite_runtime.interpreter", "")
    assert "PackageNotFoundError" in with_both.run("-c", VERSION, JUNCO_LITERT="litert")[2]
    assert with_both.run("-m", "junco.dropin", "-c", WHICH) == (0, "junco.interpreter", "")
    assert with_both.run("-c", WHICH, JUNCO_LITERT="1")[2].endswith("is '1'; it must be 'junco' or 'litert'")


@pytest.mark.parametrize("source", [None, "import a_library_that_is_gone"])
def test_a_missing_or_broken_junco_does_not_send_a_program_to_its_fallback(environment, source):
    (environment.site / "junco").unlink()
    if source:
        (environment.site / "junco").mkdir()
        (environment.site / "junco" / "__init__.py").write_text(source)
        (environment.site / "junco" / "_dropin").symlink_to(Path(junco.__file__).with_name("_dropin"))
    status, output, errors = environment.run("-c", "try: import tflite_runtime\nexcept ImportError: print('fallback')")
    assert (status, output) == (1, "")
    assert errors.splitlines()[-1].startswith("RuntimeError: junco-litert")


def test_its_command_says_whether_programs_get_junco(with_both):
    status, output, _ = with_both.run("-m", "junco_litert")
    assert (status, output.count(f": Junco {junco.__version__}")) == (0, 2)
    status, output, _ = with_both.run("-m", "junco_litert", JUNCO_LITERT="litert")
    assert (status, output.count("not Junco"), "turned junco-litert off" in output) == (1, 2, True)
    # As after `pip install --target`.
    status, output, _ = with_both.run("-S", "-m", "junco_litert", PYTHONPATH=str(with_both.site))
    assert (status, output.count("not Junco"), "has not run junco_litert.pth" in output) == (1, 2, True)


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("tflite-runtime", "junco-litert", "tflite_runtime.interpreter"),
        ("junco-litert", "tflite-runtime", "junco.interpreter"),
    ],
)
def test_either_package_comes_and_goes_without_touching_the_other(tmp_path, wheels, first, second, left):
    def files():
        found = [*environment.site.glob("*.pth"), *environment.site.glob("[jt]*_*/*")]
        return {path: path.read_bytes() for path in found if path.is_file()}

    environment = Environment(tmp_path)
    environment.pip("install", wheels[first])
    before = files()
    assert f"Successfully installed {second}" in environment.pip("install", wheels[second]).replace("_", "-")
    assert before.items() < files().items()
    status, output, errors = environment.run("-c", WHICH)
    assert (status, output, "runs on Junco, not on" in errors) == (0, "junco.interpreter", True)
    environment.pip("uninstall", "--yes", second)
    assert files() == before
    assert environment.run("-c", WHICH) == (0, left, "")
