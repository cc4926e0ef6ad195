"""The time from a path to a first result, and the memory that takes, each in a fresh process."""

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np

import language_model
import report
from modern import PREFILL_TOKENS
from peers import INTERPRETERS
from timing import ratio


def status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def first_run(engine: str, path: Path, threads: int) -> object:
    interpreter = sys.modules[INTERPRETERS[engine]].Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    return interpreter


def first_token(engine: str, path: Path, threads: int) -> object:
    model = language_model.LanguageModel(engine, path, threads)
    model.prefill(np.ones(PREFILL_TOKENS, np.int32))
    model.decode(1, PREFILL_TOKENS)
    return model


def first_result(engine: str, path: Path, threads: int, is_language_model: bool) -> dict[str, float]:
    """Runs in the fresh process. Importing the engine counts towards the peak, but not towards the time."""
    importlib.import_module((language_model.MODULES if is_language_model else INTERPRETERS)[engine])
    imported = status_megabytes("VmRSS")
    start = time.perf_counter()
    _alive = (first_token if is_language_model else first_run)(engine, path, threads)
    milliseconds = (time.perf_counter() - start) * 1e3
    return {"ms": milliseconds, "peak": status_megabytes("VmHWM"), "growth": status_megabytes("VmHWM") - imported}


def in_fresh_process(engine: str, path: Path, threads: int, is_language_model: bool = False) -> dict[str, float]:
    command = [sys.executable, __file__, json.dumps([engine, str(path), threads, is_language_model])]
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


def compare(
    models: list[Path], threads: int, rounds: int, *, with_second: bool, language_models: Collection[Path] = ()
) -> None:
    """The first result of one of the `language_models` is the logits after a prefill and a decode step."""
    columns = ["Junco ms", "LiteRT ms", "time ratio", "Junco MB", "LiteRT MB", "peak ratio", "growth ratio"]
    extra = ["2nd engine MB", "arena MB"] if with_second else []
    report.heading(f"First result, {report.threads(threads)}", ["Model", *columns, *extra])
    all_ratios = []
    for path in models:
        measure = partial(in_fresh_process, path=path, threads=threads, is_language_model=path in language_models)
        samples = [{engine: measure(engine) for engine in INTERPRETERS} for _ in range(rounds)]
        series = {(e, key): [sample[e][key] for sample in samples] for e in INTERPRETERS for key in samples[0][e]}
        ratios = [ratio(series["junco", key], series["litert", key]) for key in ("ms", "peak", "growth")]
        medians = [report.number(statistics.median(series[e, key])) for key in ("ms", "peak") for e in INTERPRETERS]
        cells = [*medians[:2], report.times(ratios[0]), *medians[2:], *map(report.times, ratios[1:])]
        if with_second:
            cells += [f"{megabytes:.2f}" for megabytes in measure("second").values()]
        report.row(path.stem, *cells)
        all_ratios.append(ratios)
    for title, summary in (("**geometric mean**", statistics.geometric_mean), ("**most**", max)):
        time_ratio, *others = (report.times(summary(column)) for column in zip(*all_ratios, strict=True))
        report.row(title, "", "", time_ratio, "", "", *others, *[""] * len(extra))


if __name__ == "__main__":
    chosen, model_path, thread_count, is_language = json.loads(sys.argv[1])
    if chosen == "second":
        print(json.dumps(dict(zip(("added", "arena"), second_engine(Path(model_path), thread_count), strict=True))))
    else:
        print(json.dumps(first_result(chosen, Path(model_path), thread_count, is_language)))
