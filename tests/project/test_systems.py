"""./run on each system that it supports, and on one that it does not."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT

DEBIAN = ["bookworm", "trixie"]
UBUNTU = ["jammy", "noble"]
CACHE = ROOT / "build" / "systems"
# Run in namespaces of its own, so that nothing stays mounted in the root.
ENTER = 'mount --rbind /dev "$0/dev"; mount -t proc proc "$0/proc"; exec chroot "$0" "$@"'
SETTINGS = [
    "HOME=/root",
    "LANG=C.UTF-8",
    "PATH=/usr/sbin:/usr/bin:/sbin:/bin",
    "PIP_CERT=/root/certificates.crt",
    # An optimised build would take several times as long.
    "CMAKE_TOOLCHAIN_FILE=/root/unoptimised.cmake",
]


def run_in(root, script):
    enter = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", ENTER, root]
    return subprocess.check_output([*enter, "env", "--ignore-environment", *SETTINGS, "sh", "-ec", script], text=True)


def ubuntu_keyring():
    """Debian 12 has no package of it, and Debian 13 has."""
    root = minimal_system("trixie")
    keyring = root / "tmp/usr/share/keyrings/ubuntu-archive-keyring.gpg"
    if not keyring.exists():
        run_in(root, "cd /tmp; apt-get update; apt-get download ubuntu-keyring; dpkg-deb -x ubuntu-keyring_*.deb .")
    return keyring


def minimal_system(release):
    if not (CACHE / release).exists():
        partial = CACHE / f"{release}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        command = ["debootstrap", "--variant=minbase"]
        if release in UBUNTU:
            # One script serves every Ubuntu, but an old debootstrap does not know it by the newer names.
            command += ["--components=main,universe", f"--keyring={ubuntu_keyring()}", release, partial, "", "gutsy"]
        else:
            command += [release, partial]
        subprocess.check_output(command)
        for name in ("hosts", "resolv.conf"):
            shutil.copy(Path("/etc", name), partial / "etc")
        (partial / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        partial.rename(CACHE / release)
    return CACHE / release


@pytest.fixture(params=DEBIAN + UBUNTU)
def system(request, tmp_path):
    """A fresh minimal system, with a copy of the working tree in /junco."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    root = tmp_path / "root"
    subprocess.check_call(["cp", "--archive", minimal_system(request.param), root])
    shutil.copytree(ROOT, root / "junco", ignore=shutil.ignore_patterns("build", ".*_cache", ".git", "__pycache__"))
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "root/certificates.crt")
    (root / "root/unoptimised.cmake").write_text('set(CMAKE_CXX_FLAGS_RELEASE -O0 CACHE STRING "")\n')
    yield root
    shutil.rmtree(root)


@pytest.mark.slow
def test_run_builds_tests_and_packages(system):
    assert "triangle" in run_in(system, "/junco/run")
    # These are the tests that depend on the system's libraries.
    folders = "tests/cli tests/media tests/serve tests/vision/audio"
    assert "python      passed" in run_in(system, f"PYTEST_ADDOPTS='{folders}' /junco/run test cpp python")
    run_in(system, 'apt-get install --yes "$(/junco/run deb)"')
    classify = "cd /junco/examples/shapes; junco classify model.tflite picture.png --labels labels.txt"
    assert "triangle" in run_in(system, classify)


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
