"""junco.ray. The tests that need a cluster are in ray_cluster.py, and run from here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_ray_is_optional():
    script = """
import sys
import junco
from junco import *
assert not {"ray", "pyarrow", "junco.ray"} & set(sys.modules)
sys.modules["ray"] = None
import junco.ray
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.stderr.endswith("junco.ray needs `pip install 'ray[data]'`\n")


@pytest.mark.slow
def test_on_a_cluster_with_no_network_but_loopback(tmp_path):
    # Even with usage statistics off, Ray asks the clouds' metadata servers where it is, unless it finds this file.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this makes the node's address 127.0.0.1, and not that of the route to a public DNS server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # The cluster's processes end with their namespace, however the tests do.
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    tests = [
        sys.executable,
        "-m",
        "pytest",
        f"--basetemp={tmp_path / 'inside'}",
        Path(__file__).with_name("ray_cluster.py"),
    ]
    command = [*unshare, "sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && "$@"', "sh", *tests]
    subprocess.run(command, env=os.environ | settings, check=True, timeout=1200)
