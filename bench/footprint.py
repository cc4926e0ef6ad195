"""The time from a path to a first result, and the memory that takes, each in a fresh process."""

import importlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import report
from timing import ratio

MODULES = {"junco": "junco.interpreter", "litert": "ai_edge_litert.interpreter"}


def status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def first_result(engine: str, path: str, threads: int) -> dict[str, float]:
    """Runs in the fresh process. Importing the engine counts towards the peak, but not towards the time."""
    module = importlib.import_module(MODULES[engine])
    imported = status_megabytes("VmRSS")
    start = time.perf_counter()
    interpreter = module.Interpreter(path, num_threads=threads)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    milliseconds = (time.perf_counter() - start) * 1e3
    return {"ms": milliseconds, "peak": status_megabytes("VmHWM"), "growth": status_megabytes("VmHWM") - imported}


def in_fresh_process(engine: str, path: Path, threads: int) -> dict[str, float]:
    command = [sys.executable, __file__, engine, str(path), str(threads)]
    figures: dict[str, float] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return figures


def second_engine(path: Path, threads: int) -> tuple[float, float]:
    """The megabytes that a second engine on a model adds once it has run, and those of its arena."""
    import junco

    model = junco.Model(path)
    engines = [junco.Engine(model, threads=threads)]
    # Threads that are slow to wake miss a first run, and would not have touched their scratch memory yet.
    for _ in range(20):
        engines[0].run()
    before = status_megabytes("RssAnon")
    engines.append(junco.Engine(model, threads=threads))
    for _ in range(20):
        engines[1].run()
    return status_megabytes("RssAnon") - before, engines[1].arena_bytes / 2**20


def compare(models: list[Path], threads: int, rounds: int) -> None:
    columns = ["Junco ms", "LiteRT ms", "time ratio", "Junco MB", "LiteRT MB", "peak ratio", "growth ratio"]
    report.heading(
        f"First result, {threads} thread{'s' * (threads > 1)}", ["Model", *columns, "2nd engine MB", "arena MB"]
    )
    all_ratios = []
    for path in models:
        samples = [{engine: in_fresh_process(engine, path, threads) for engine in MODULES} for _ in range(rounds)]
        series = {(e, key): [sample[e][key] for sample in samples] for e in MODULES for key in ("ms", "peak", "growth")}
        ratios = [ratio(series["junco", key], series["litert", key]) for key in ("ms", "peak", "growth")]
        medians = [report.number(statistics.median(series[e, key])) for key in ("ms", "peak") for e in MODULES]
        second = in_fresh_process("second", path, threads)
        cells = [*medians[:2], report.times(ratios[0]), *medians[2:], *map(report.times, ratios[1:])]
        report.row(path.stem, *cells, f"{second['added']:.2f}", f"{second['arena']:.2f}")
        all_ratios.append(ratios)
    means = [report.mean_times(column) for column in zip(*all_ratios, strict=True)]
    report.row("**geometric mean**", "", "", means[0], "", "", *means[1:], "", "")


if __name__ == "__main__":
    _, chosen, model_path, thread_count = sys.argv
    if chosen == "second":
        print(
            json.dumps(dict(zip(("added", "arena"), second_engine(Path(model_path), int(thread_count)), strict=True)))
        )
    else:
        print(json.dumps(first_result(chosen, model_path, int(thread_count))))
