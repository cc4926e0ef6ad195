"""Estimates the GEMM microkernel's inner loop with llvm-mca, for x86 CPUs that are not at hand.

Needs Debian's llvm, and the build that `./run test` makes. Run it from the repository's root.
"""

import re
import subprocess
from pathlib import Path

import report

# A kernel object, a CPU that uses it, its MAC instruction, and the MACs in one of those.
CASES = [
    ("vector_portable", "nehalem", "mulps", 4),
    ("dot_portable", "nehalem", "pmaddwd", 8),
    ("vector_avx2", "skylake", "vfmadd", 8),
    ("dot_avx2", "skylake", "vpmaddwd", 16),
    ("dot_avxvnni", "alderlake", "vpdpbusd", 32),
    ("vector_avx512", "skylake-avx512", "vfmadd", 16),
    ("dot_avx512", "skylake-avx512", "vpmaddwd", 32),
    ("dot_avx512vnni", "icelake-server", "vpdpbusd", 64),
]


def inner_loops(table: str) -> list[list[str]]:
    """The bodies of the loops without branches in them, in the functions named gemm."""
    folder = Path("build", "test", "CMakeFiles", f"junco_{table}.dir")
    listing = subprocess.check_output(
        ["llvm-objdump", "-dC", "--no-show-raw-insn", next(folder.rglob("*.o"))], text=True
    )
    loops = []
    for function in listing.split("\n\n"):
        # The kernels on `pmaddubsw` have several multiplications for each MAC, which the counts here do not allow for.
        # Nor do they allow for the scaling of blocks, in the kind numbered 3.
        if not re.search(r"::gemm<.*::(Float|Dot|Gemm)Mac, \([\w:]+\)[^3]", function.partition("\n")[0]):
            continue
        straight: dict[int, str] = {}
        for address, instruction in re.findall(r"^ *([0-9a-f]+):\s+(.*)", function, re.MULTILINE):
            if branch := re.match(r"j\w+\s.*?0x([0-9a-f]+) <", instruction):
                start = int(branch[1], 16)
                if start in straight:
                    loops.append([text for at, text in straight.items() if at >= start])
                straight = {}
            else:
                straight[int(address, 16)] = instruction
    return loops


def cycles(lines: list[str], cpu: str) -> float:
    command = ["llvm-mca", "-mtriple=x86_64", f"-mcpu={cpu}", "-iterations=100"]
    output = subprocess.check_output(command, input="\n".join(lines), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", output)[0]) / 100


def main() -> None:
    report.heading("Inner loops", ["Kernels", "CPU model", "instructions", "multiplies", "stack uses", "MACs a cycle"])
    for table, cpu, multiply, products in CASES:
        counted = [(sum(multiply in line for line in loop), loop) for loop in inner_loops(table)]
        count, loop = max(counted, key=lambda pair: (pair[0], len(pair[1])))
        stack = sum(bool(re.search(r"%rsp|%rbp\)", line)) for line in loop)
        rate = count * products / cycles(loop, cpu)
        report.row(table, cpu, str(len(loop)), str(count), str(stack), f"{rate:.1f}")


if __name__ == "__main__":
    main()
