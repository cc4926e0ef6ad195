"""Runs clang-tidy on every C++ source file, with the flags that the given build folders compile it with."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Older versions also go through the system's headers, which more than doubles their time.
TIDY = "clang-tidy-22"
EXTRA_ARGUMENTS = [
    # The flags are g++'s, and libstdc++ 12's own stable_sort calls a deprecated function. g++ still reports our uses.
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-deprecated-declarations",
    # Clang 22 refuses the compile-time checks in fmt 10's own headers. The compiler still makes them.
    "--extra-arg=-DFMT_CONSTEVAL=",
]


def sources_of(unit: Path) -> list[Path]:
    """The files that a unit of cmake/units.cmake includes, or else the file itself if it is not generated."""
    if unit.parent.name == "Unity":
        return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]
    return [unit] if unit.is_relative_to(ROOT) and not unit.is_relative_to(ROOT / "build") else []


def commands_in(folders: list[str]) -> list[dict[str, str]]:
    """One for each unit, the largest first; for the kernels, one for each of the SIMD layer's headers."""
    entries = [entry for name in folders for entry in json.loads(Path(name, "compile_commands.json").read_text())]
    entries.sort(key=lambda entry: -sum(source.stat().st_size for source in sources_of(Path(entry["file"]))))
    chosen = []
    seen: set[tuple[Path, bool, bool]] = set()
    for entry in entries:
        flags = entry["command"]
        covered = {(source, "-mavx2" in flags, "-mavx512f" in flags) for source in sources_of(Path(entry["file"]))}
        if not covered <= seen:
            chosen.append(entry)
            seen |= covered
    return chosen


def with_using_declarations(entries: list[dict[str, str]]) -> list[dict[str, str]]:
    """Commands for the included files that have one, since clang-tidy reports an unused one only in a main file."""
    return [
        {**entry, "file": str(source), "command": entry["command"].replace(entry["file"], str(source))}
        for entry in entries
        for source in sources_of(Path(entry["file"]))
        if str(source) != entry["file"] and re.search(r"^\s*using \w+::", source.read_text(), re.MULTILINE)
    ]


def is_clean(entry: dict[str, str], *options: str) -> bool:
    for_clang = re.sub(
        r" (-fira-region=all|-fno-(ipa|reorder|split|version)-\S+|-falign-jumps=1|--param=\S+|\"?-mtune-ctrl=\S+)",
        "",
        entry["command"],
    )
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "compile_commands.json").write_text(json.dumps([{**entry, "command": for_clang}]))
        command = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", *options, *EXTRA_ARGUMENTS]
        result = subprocess.run([*command, "-p", folder, entry["file"]], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    entries = commands_in(sys.argv[1:])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(is_clean, entry) for entry in entries]
        jobs += [
            pool.submit(is_clean, entry, "--checks=-*,misc-unused-using-decls")
            for entry in with_using_declarations(entries)
        ]
    results = [job.result() for job in jobs]
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
