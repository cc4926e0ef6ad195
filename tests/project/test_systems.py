"""./run on each system that it supports, and on one that it does not."""

import shutil
import subprocess

import pytest

from debian_roots import DEBIAN, UBUNTU, fresh_system
from support import ROOT


@pytest.fixture(params=DEBIAN + UBUNTU)
def shell(request, tmp_path):
    """A shell in a fresh minimal system, with a copy of the working tree in ~/junco."""
    with fresh_system(request.param, tmp_path, ["CMAKE_TOOLCHAIN_FILE=/root/unoptimised.cmake"]) as (home, shell):
        ignored = shutil.ignore_patterns("build", ".*_cache", ".git", "__pycache__")
        shutil.copytree(ROOT, home / "junco", ignore=ignored)
        # An optimised build would take several times as long.
        (home / "unoptimised.cmake").write_text('set(CMAKE_CXX_FLAGS_RELEASE -O0 CACHE STRING "")\n')
        yield shell


@pytest.mark.slow
def test_run_builds_tests_and_packages(shell):
    assert "triangle" in shell("junco/run")
    # These are the tests that depend on the system's libraries.
    folders = "tests/cli tests/media tests/serve tests/vision/audio"
    shell(f"PYTEST_ADDOPTS='{folders}' junco/run test cpp python >&2")
    shell('apt-get install "$(junco/run deb)"')
    assert "triangle" in shell("cd junco/examples/shapes; junco classify model.tflite picture.png --labels labels.txt")


def test_without_apt_run_names_what_to_install(tmp_path):
    for program in ("bash", "dirname", "find"):
        (tmp_path / program).symlink_to(shutil.which(program))
    result = subprocess.run([ROOT / "run"], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1
    assert "only on Debian and Ubuntu" in result.stderr
    wanted = dict(line.split()[:2] for line in result.stderr.splitlines()[2:])
    assert wanted.items() >= {("ninja-build", "ninja"), ("libavdevice-dev", "libavdevice.pc")}
    # The font is found without any program's help.
    assert "fonts-dejavu-core" not in wanted
