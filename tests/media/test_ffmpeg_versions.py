"""The tests of video and sound, on each major version of FFmpeg."""

import os
import shutil
import subprocess
import sys

import pytest

from support import COMMAND, EXAMPLE, ROOT
from videos import make_clip

FOLDER = ROOT / "build" / "ffmpeg"
# As in the wheel, a module is built from the headers of an early release, and must work with the later ones.
RELEASES = {"4.4": "4.4", "5.1": "5.1", "6.1": "6.0", "7.1": "7.0", "8.1": "8.0", "9.0": "9.0"}
TESTS = [
    "tests/cli/test_task_command.py",
    "tests/media/test_live_sources.py",
    "tests/media/test_pipes.py",
    "tests/media/test_recordings.py",
    "tests/media/test_video_display.py",
    "tests/vision/audio/test_sound.py",
]


def conda_folder(name, *arguments):
    if not (FOLDER / name / "include" / "libavcodec").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
        subprocess.check_call([*create, "--prefix", FOLDER / name, *arguments])
    return FOLDER / name


@pytest.fixture(scope="module")
def modules():
    """The folder of the video modules for all versions."""
    if not shutil.which("micromamba"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("micromamba, which installs FFmpeg, is missing")
    headers = [conda_folder(f"headers_{each}", "--no-deps", f"ffmpeg={each}") / "include" for each in RELEASES.values()]
    options = [f"-DJUNCO_FFMPEG_HEADERS={';'.join(map(str, headers))}", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
    subprocess.check_call(["cmake", "--preset=test", "-B", FOLDER / "modules", *options], cwd=ROOT)
    subprocess.check_call(["cmake", "--build", FOLDER / "modules", "--target", "junco_video", "--parallel", "2"])
    return FOLDER / "modules"


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_video_and_sound(modules, release):
    ffmpeg = conda_folder(release, f"ffmpeg={release}.*=gpl*")
    environment = {
        **os.environ,
        "JUNCO_FFMPEG": release.split(".")[0],
        "LD_LIBRARY_PATH": f"{modules}:{ffmpeg / 'lib'}",
        "PATH": f"{ffmpeg / 'bin'}:{os.environ['PATH']}",
    }
    # Sound in WebM needs libopus, which some of conda-forge's builds lack.
    chosen = [] if (ffmpeg / "include" / "opus").exists() else ["-k", "not webm"]
    subprocess.check_call(
        [sys.executable, "-m", "pytest", "-m", "not slow", *chosen, *TESTS], cwd=ROOT, env=environment
    )


def test_a_version_that_is_asked_for_is_not_replaced_by_another(tmp_path):
    make_clip(tmp_path / "clip.mp4", 0.1, sound=False)
    command = [COMMAND, "classify", EXAMPLE, tmp_path / "clip.mp4"]
    result = subprocess.run(command, env={**os.environ, "JUNCO_FFMPEG": "3"}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot use FFmpeg 3, which JUNCO_FFMPEG asks for" in result.stderr
