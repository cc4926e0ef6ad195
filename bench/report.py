"""Markdown tables, printed row by row as results come in."""

import statistics
from collections.abc import Iterable


def heading(title: str, columns: list[str]) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "-" * 28 + "|" + ("-" * 13 + ":|") * (len(columns) - 1))


def row(first: str, *cells: str) -> None:
    print(f"| {first:<26} | " + " | ".join(f"{cell:>12}" for cell in cells) + " |", flush=True)


def threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def times(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def mean_times(values: Iterable[float | None]) -> str:
    """The geometric mean of the values that are known."""
    known = [value for value in values if value is not None]
    return times(statistics.geometric_mean(known) if known else None)
