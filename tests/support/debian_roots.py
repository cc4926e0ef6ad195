"""Minimal Debian systems, to install Junco's packages in."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import ROOT


@contextmanager
def bare_debian(release, folder):
    """The home folder in a fresh Debian that has only Python, and a function that runs a shell script there."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    cached, root = ROOT / "build" / f"debian_{release}", folder / "debian"
    if not cached.exists():
        partial = cached.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        subprocess.check_output(["debootstrap", "--variant=minbase", "--include=python3-venv", release, partial])
        partial.rename(cached)
    subprocess.check_call(["cp", "--archive", cached, root])
    for name in ("hosts", "resolv.conf"):
        shutil.copy(Path("/etc", name), root / "etc")
    (root / "etc/apt/apt.conf.d/yes").write_text("APT::Get::Assume-Yes true;\n")
    (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")

    def shell(script):
        # The loader reads /proc to find a program's own folder.
        enter = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={root}", "--wd=/root"]
        settings = ["PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=."]
        command = [*enter, "env", "--ignore-environment", *settings, "sh", "-ec", script.replace("sudo ", "")]
        return subprocess.check_output(command, text=True)

    assert not re.search(
        r"-dev$|^libjpeg|^libav", shell("dpkg-query --show --showformat='${Package}\\n'"), re.MULTILINE
    )
    try:
        yield root / "root", shell
    finally:
        shutil.rmtree(root)
