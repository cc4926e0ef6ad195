"""Prices blocks of machine code with llvm-mca."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterable

from estimator import in_order
from estimator.cores import WORK, Core
from estimator.counting import Block

ITERATIONS = 100
UNPRICED_SHARE = 0.002
"""The rarest blocks, which are most of them, are charged at the mean rate for up to this share of the code run."""

# Each block is followed by breakpoints, to show where it ends. qemu cuts short an x86 instruction that crosses a page,
# which then takes some of them for its own bytes.
SEPARATORS = {"aarch64": ("200020d4", "brk\t#0x1"), "x86_64": ("cc" * 16, "int3")}


def disassemble(core: Core, codes: Iterable[str]) -> list[str]:
    separator, printed = SEPARATORS[core.architecture]
    numbers = " ".join(hex(byte) for code in codes for byte in bytes.fromhex(code + separator))
    features = ["--mattr=+all"] if core.architecture == "aarch64" else []
    command = ["llvm-mc-22", "--disassemble", f"--triple={core.architecture}", *features]
    listing = subprocess.run(command, input=numbers, capture_output=True, text=True).stdout
    return re.split(f"(?:\t{printed}\n)+", listing)[:-1]


def simulate(core: Core, codes: list[str]) -> list[float]:
    """The cycles of each block when it is repeated, with all its data in the L1 cache."""
    texts = [in_order.corrected(text) if core.is_corrected else text for text in disassemble(core, codes)]
    listing = "".join(f"# LLVM-MCA-BEGIN\n{text}# LLVM-MCA-END\n" for text in texts)
    options = [f"-iterations={ITERATIONS}", f"-dispatch={core.dispatch_width}", "-call-latency=1"]
    # The A55's model has no atomics, and an x86 block that ends at a page may end in half an instruction.
    options += ["-skip-unsupported-instructions=any", "-all-views=false", "-summary-view"]
    command = ["llvm-mca-22", f"-mtriple={core.architecture}", f"-mcpu={core.mca_cpu}", *options]
    done = subprocess.run(command, input=listing, capture_output=True, text=True)
    totals = re.findall(r"Total Cycles: +(\d+)", done.stdout)
    if len(totals) != len(codes):
        raise SystemExit(f"llvm-mca priced {len(totals)} of {len(codes)} blocks:\n{done.stderr[-2000:]}")
    return [int(total) / ITERATIONS for total in totals]


class Prices:
    """Remembers the price of each block for one core."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._file = WORK / f"{core.name}.json"
        self.cycles: dict[str, float] = json.loads(self._file.read_text()) if self._file.exists() else {}

    def by_function(self, blocks: list[Block]) -> Counter[str]:
        """The cycles that each function takes."""

        def size(block: Block) -> int:
            return len(block.code) * block.runs

        total = sum(map(size, blocks))
        common = sorted(blocks, key=size, reverse=True)
        unpriced = 0
        while unpriced + size(common[-1]) < UNPRICED_SHARE * total:
            unpriced += size(common.pop())
        if new := sorted({block.code for block in common} - self.cycles.keys()):
            self.cycles.update(zip(new, simulate(self._core, new), strict=True))
            self._file.write_text(json.dumps(self.cycles))
        cycles: Counter[str] = Counter()
        for block in common:
            cycles[block.function] += round(self.cycles[block.code] * block.runs)
        cycles["(rare blocks)"] = cycles.total() * unpriced // (total - unpriced)
        return cycles
