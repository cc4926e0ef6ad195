"""The command that `./run` starts does not look for libraries in the current folder, which may hold anyone's files."""

import re
import subprocess

from support import BUILD


def test_no_run_path_leads_to_the_current_folder():
    for path in [BUILD / "junco", *BUILD.glob("lib*.so")]:
        dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
        for run_path in re.findall(r"\(RUNPATH\).*\[(.*)\]", dynamic):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in run_path.split(":")), f"{path}: {run_path}"
