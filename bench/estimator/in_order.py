"""Corrects llvm-mca's model of the Cortex-A55, by replacing the instructions that it misprices.

Uncorrected, it charges XNNPACK's A55 loop 3.8 cycles for each `sdot`, which would flatter Junco. The rules are those of
ncnn's notes on dual issue: a 128-bit operation fills a cycle, a 64-bit load or an insert can share that cycle, and a
128-bit load takes two cycles of its own.
"""

import re

# The model stalls an instruction that would finish before the one ahead of it. This load takes as long as arithmetic.
SHARED_LOAD = "ldr {}, [{}, xzr]"
WHOLE_CYCLE = "movi v{}.4s, #0"


def load(register: str, base: str) -> list[str]:
    return [WHOLE_CYCLE.format(register[1:])] * 2 if register[0] == "q" else [SHARED_LOAD.format(register, base)]


def replacements(line: str) -> list[str]:
    if found := re.match(r"(?:ldu?r|ldp) ([qdsxw]\d+(?:, [qd]\d+)?), \[(\w+)", line):
        return [each for register in found[1].split(", ") for each in load(register, found[2])]
    if found := re.match(r"ld1 \{ (.*)\.(\w+) \}, \[(\w+)", line):
        size = "q" if found[2] in ("16b", "8h", "4s", "2d") else "d"
        return [each for number in re.findall(r"v(\d+)", found[1]) for each in load(size + number, found[3])]
    if re.match(r"mov v\d+\.d\[1\], x", line):
        return load("x30", "sp")  # It only takes a slot; the load of the other half sets when the vector is ready.
    # The model runs two of each of these in a cycle, where the core has one 128-bit unit.
    if found := re.match(r"fml[as] (v\d+\.(?:4s|8h), .*)", line):
        return [f"mla {found[1]}"]
    if found := re.match(r"(?:[su]cvtf|fcvt\w+|shl|dup) v(\d+)\.(?:4s|8h), v(\d+)", line):
        return [f"fabs v{found[1]}.4s, v{found[2]}.4s"]
    # It delays a new address until the access has finished.
    return [re.sub(r"( \[[^]]+\])(?:!|, \S+)$", r"\1", line)]


def corrected(block: str) -> str:
    return "".join(f"{each}\n" for line in block.splitlines() for each in replacements(" ".join(line.split())))
