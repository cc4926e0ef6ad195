"""Minimal copies of Debian and Ubuntu, to build and install Junco in."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from support import ROOT

DEBIAN = ["bookworm", "trixie"]
UBUNTU = ["jammy", "noble"]
CACHE = ROOT / "build" / "systems"
# Run in namespaces of its own, so that nothing stays mounted. The compiler's cache outlives the copy.
ENTER = """
mount --rbind /dev "$0/dev"; mount -t proc proc "$0/proc"; mount --bind "$1" "$0/ccache"; shift
exec unshare --root="$0" --wd=/root "$@"
"""
SETTINGS = [
    "HOME=/root",
    "LANG=C.UTF-8",
    "PATH=/usr/sbin:/usr/bin:/sbin:/bin",
    "DEBIAN_FRONTEND=noninteractive",
    "CCACHE_DIR=/ccache",
    "PIP_CERT=/etc/host-certificates.crt",
]


def run_in(root, script, settings=()):
    enter = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", ENTER, root, CACHE / "ccache"]
    shell = ["env", "--ignore-environment", *SETTINGS, *settings, "sh", "-ec", script.replace("sudo ", "")]
    return subprocess.check_output([*enter, *shell], text=True)


def ubuntu_keyring():
    """Debian 12 has no package of it, and Debian 13 has."""
    root = bootstrapped("trixie")
    keyring = root / "root/keyring/usr/share/keyrings/ubuntu-archive-keyring.gpg"
    if not keyring.exists():
        run_in(root, "apt-get update; apt-get download ubuntu-keyring; dpkg-deb -x ubuntu-keyring_*.deb keyring")
    return keyring


def bootstrapped(release):
    if not (CACHE / release).exists():
        root = CACHE / f"{release}.partial"
        shutil.rmtree(root, ignore_errors=True)
        (CACHE / "ccache").mkdir(parents=True, exist_ok=True)
        command = ["debootstrap", "--variant=minbase"]
        if release in UBUNTU:
            # One script serves every Ubuntu, but an old debootstrap does not know it by the newer names.
            command += ["--components=main,universe", f"--keyring={ubuntu_keyring()}", release, root, "", "gutsy"]
        else:
            command += [release, root]
        subprocess.check_output(command)
        # A normal installation has the updates, among which are Debian 12's LLVM 22 and Ubuntu 22.04's Python 3.11.
        sources = root / "etc/apt/sources.list"
        updates = f" {release}-updates" if release in UBUNTU else f"-security {release}-security"
        sources.write_text(sources.read_text() + sources.read_text().replace(f" {release}", updates))
        (root / "ccache").mkdir()
        (root / "etc/apt/apt.conf.d/yes").write_text("APT::Get::Assume-Yes true;\n")
        (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        root.rename(CACHE / release)
    for name in ("hosts", "resolv.conf"):
        shutil.copy(Path("/etc", name), CACHE / release / "etc")
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", CACHE / release / "etc/host-certificates.crt")
    return CACHE / release


@contextmanager
def fresh_system(release, folder, settings):
    """The home folder in a fresh minimal system, and a function that runs a shell script there with these variables."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    root = folder / "system"
    subprocess.check_call(["cp", "--archive", bootstrapped(release), root])
    try:
        yield root / "root", partial(run_in, root, settings=settings)
    finally:
        shutil.rmtree(root)
