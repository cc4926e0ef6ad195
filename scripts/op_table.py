"""Rewrites the table of ops in docs/ops.md from the importer's source."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "ops.md"
IMPORTER = ROOT / "src" / "formats" / "tflite"
TABLE = re.compile(r"^\| Family \| Ops \|\n(\|.*\n)+", re.MULTILINE)

FAMILIES = {
    "Layers": ["layer_operators.cpp"],
    "Recurrent layers": ["recurrent_operators.cpp"],
    "Elementwise and random": ["elementwise_operators.cpp"],
    "Shapes, movement and indexing": ["movement_operators.cpp"],
    "Along axes": ["reduction_operators.cpp"],
    "Control flow, state and data-dependent shapes": ["dynamic_operators.cpp"],
    "StableHLO": ["stablehlo_operators.cpp", "operators.cpp"],
    "Custom": ["custom_operators.cpp"],
}


def ops_in(files: list[str]) -> list[str]:
    source = "".join((IMPORTER / file).read_text() for file in files)
    names = re.findall(r'(?:case Code::|code == Code::|if \(name == ")([\w.]+)', source)
    return sorted(set(names) - {"CUSTOM"})


def current_page() -> str:
    rows = [f"| {family} | {', '.join(f'`{op}`' for op in ops_in(files))} |\n" for family, files in FAMILIES.items()]
    return TABLE.sub("| Family | Ops |\n|---|---|\n" + "".join(rows), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
