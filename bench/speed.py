"""The time of one run, beside LiteRT and OpenVINO."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

import peers
import report
from timing import ratio, time_burst, time_rounds

HOPELESS = 1.5
"""A configuration of LiteRT that takes this many times as long as the fastest gets no further trial."""


@dataclass(frozen=True)
class Result:
    model: str
    junco_ms: float
    litert_ms: float
    openvino_ms: float | None
    over_litert: float
    over_openvino: float | None

    @property
    def over_best(self) -> float:
        return min(self.over_litert, self.over_openvino or self.over_litert)


def start_those_that_can(
    loaders: dict[str, peers.Loader], path: Path, threads: int, inputs: peers.Inputs
) -> dict[str, peers.Run]:
    runs = {}
    for name, load in loaders.items():
        try:
            run = load(path, threads, inputs)
            run()
        except Exception:  # ONNX Runtime's errors have no narrower base.
            continue
        runs[name] = run
    return runs


def fastest_litert(path: Path, threads: int, inputs: peers.Inputs) -> peers.Run:
    runs = start_those_that_can(peers.LITERT, path, threads, inputs)
    if not runs:
        raise RuntimeError(f"LiteRT cannot run {path}")
    trial: dict[str, float] = {}
    for _ in range(3):
        trial |= {name: min(time_burst(run), trial.get(name, math.inf)) for name, run in runs.items()}
        runs = {name: run for name, run in runs.items() if trial[name] < HOPELESS * min(trial.values())}
        if len(runs) == 1:
            break
    return runs[min(runs, key=trial.__getitem__)]


def measure(path: Path, threads: int, rounds: int, junco: peers.Loader, openvino: peers.Loader | None) -> Result:
    inputs = peers.random_inputs(path)
    runs = {"junco": junco(path, threads, inputs), "litert": fastest_litert(path, threads, inputs)}
    if openvino:
        runs |= start_those_that_can({"openvino": openvino}, path, threads, inputs)
    times = time_rounds(runs, rounds)
    medians = {name: statistics.median(values) for name, values in times.items()}
    ratios = {name: ratio(values, times["junco"]) for name, values in times.items()}
    return Result(
        path.stem,
        medians["junco"],
        medians["litert"],
        medians.get("openvino"),
        ratios["litert"],
        ratios.get("openvino"),
    )


def compare(
    models: list[Path], threads: int, rounds: int, junco: peers.Loader, openvino: peers.Loader | None
) -> list[Result]:
    columns = ["Model", "Junco ms", "LiteRT ms", "OpenVINO ms", "over LiteRT", "over OpenVINO", "over faster"]
    report.heading(report.threads(threads), columns)
    results, ratios = [], []
    for path in models:
        result = measure(path, threads, rounds, junco, openvino)
        results.append(result)
        ratios.append((result.over_litert, result.over_openvino, result.over_best))
        milliseconds = map(report.number, (result.junco_ms, result.litert_ms, result.openvino_ms))
        report.row(result.model, *milliseconds, *map(report.times, ratios[-1]))
    report.row("**geometric mean**", "", "", "", *map(report.mean_times, zip(*ratios, strict=True)))
    return results
