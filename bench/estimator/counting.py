"""Runs an engine under qemu, and finds how often each block of machine code ran, and in which function."""

import bisect
import functools
import hashlib
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from estimator.cores import WORK, Core

HERE = Path(__file__).parent


class Block(NamedTuple):
    function: str
    code: str
    """In hexadecimal."""
    runs: int


@functools.cache
def plugin() -> Path:
    source, library = HERE / "block_counter.cpp", WORK / "block_counter.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        WORK.mkdir(parents=True, exist_ok=True)
        subprocess.run(["c++", "-std=c++20", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@functools.cache
def functions_of(binary: str) -> list[tuple[int, str]]:
    listing = subprocess.run(["llvm-nm-22", "-nC", "--defined-only", binary], capture_output=True, text=True).stdout
    symbols = (line.split(" ", 2) for line in listing.splitlines())
    return [(int(address, 16), name) for address, kind, name in symbols if kind in "tTwW" and name[0] not in "$."]


class Symbols:
    """Names addresses, given the guest's /proc/self/maps."""

    def __init__(self, maps: str) -> None:
        fields = [line.split() for line in maps.splitlines()]
        firsts = [row for row in fields if len(row) > 5 and int(row[2], 16) == 0]
        self._files = [(int(row[0].split("-")[0], 16), row[5]) for row in firsts]

    def __getitem__(self, address: int) -> str:
        start, binary = self._files[bisect.bisect(self._files, address, key=lambda file: file[0]) - 1]
        functions = functions_of(binary)
        index = bisect.bisect(functions, address - start, key=lambda function: function[0])
        return functions[index - 1][1] if index else Path(binary).name


def read_blocks(path: Path, symbols: Symbols) -> list[Block]:
    runs: Counter[tuple[str, str]] = Counter()
    for address, count, code in map(str.split, path.read_text().splitlines()):
        runs[symbols[int(address)], code] += int(count)
    return [Block(*key, count) for key, count in runs.items()]


def count_blocks(core: Core, engine: str, version: str, models: list[Path], warm_ups: int) -> list[list[Block]]:
    """The blocks of one run of each model; none if the engine fails. They are kept until `version` changes."""

    def kept_at(model: Path) -> Path:
        key = hashlib.sha256(f"{engine} {version} {warm_ups} {core.qemu_cpu}".encode() + model.read_bytes())
        return core.folder / f"{key.hexdigest()[:24]}.json"

    kept = {model: kept_at(model) for model in models}
    if new := [model for model in models if not kept[model].exists()]:
        with tempfile.TemporaryDirectory() as folder:
            python = core.python("-plugin", f"{plugin()},folder={folder}")
            command = [*python, "-m", "estimator.guest", engine, folder, str(warm_ups), *map(str, new)]
            done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
            if done.returncode != 0:
                raise SystemExit(f"{engine} failed under qemu with status {done.returncode}:\n{done.stderr}")
            symbols = Symbols(Path(folder, "maps").read_text())
            core.folder.mkdir(exist_ok=True)
            for number, model in enumerate(new, 1):
                counts = Path(folder, str(number))
                kept[model].write_text(json.dumps(read_blocks(counts, symbols) if counts.exists() else []))
    return [[Block(*fields) for fields in json.loads(kept[model].read_text())] for model in models]
