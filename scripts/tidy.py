"""Runs clang-tidy on every C++ source file, with the flags that the given build folders compile it with."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Older versions also go through the system's headers, which more than doubles their time.
TIDY = "clang-tidy-22"
# The flags are g++'s, and libstdc++ 12's own stable_sort calls a deprecated function. g++ still reports our uses.
EXTRA_ARGUMENTS = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-deprecated-declarations"]


def commands_in(folders: list[str]) -> list[dict[str, str]]:
    """One for each file; for the kernels, one for each of the SIMD layer's headers."""
    chosen: dict[tuple[str, bool, bool], dict[str, str]] = {}
    for folder in folders:
        for entry in json.loads((Path(folder) / "compile_commands.json").read_text()):
            path = Path(entry["file"])
            if path.is_relative_to(ROOT) and not path.is_relative_to(ROOT / "build"):
                chosen.setdefault((entry["file"], "-mavx2" in entry["command"], "-mavx512f" in entry["command"]), entry)
    return list(chosen.values())


def is_clean(entry: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "compile_commands.json").write_text(json.dumps([entry]))
        command = [TIDY, "--quiet", *EXTRA_ARGUMENTS, "-p", folder, entry["file"]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, commands_in(sys.argv[1:])))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
