"""What long use does to memory, and what idle threads cost."""

import time
from collections.abc import Callable
from pathlib import Path

import junco
import report
from footprint import status_megabytes

RUNS = 100_000
LOADS = 1_000


def growth(action: Callable[[], object], count: int) -> float:
    """The megabytes that `count` calls add, after a tenth as many have let caches and allocators settle."""
    for _ in range(count // 10):
        action()
    before = status_megabytes("RssAnon")
    for _ in range(count):
        action()
    return status_megabytes("RssAnon") - before


def idle_milliseconds(engine: junco.Engine) -> float:
    """The CPU time of all threads in the second after a run."""
    engine.run()
    start = time.process_time()
    time.sleep(1)
    return (time.process_time() - start) * 1e3


def measure(path: Path, threads: int) -> tuple[float, float, float]:
    engine = junco.Engine(path, threads=threads)
    inputs = [tensor.copy() for tensor in engine.inputs]
    by_runs = growth(lambda: engine.run(inputs), RUNS)
    by_loads = growth(lambda: junco.Engine(path.read_bytes(), threads=threads).run(inputs), LOADS)
    return by_runs, by_loads, idle_milliseconds(engine)


def compare(models: list[Path], threads: int) -> None:
    columns = ["Model", f"MB over {RUNS:,} runs", f"MB over {LOADS:,} loads", "CPU ms in an idle second"]
    report.heading(f"Long use, {report.threads(threads)}", columns)
    for path in models:
        report.row(path.stem, *(f"{figure:.2f}" for figure in measure(path, threads)))
