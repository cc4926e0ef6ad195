"""The time of one run, beside LiteRT and OpenVINO."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import peers
import report
from timing import ratio, time_rounds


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


def start_those_that_can(loaders: dict[str, peers.Loader], path: Path, threads: int) -> dict[str, peers.Run]:
    inputs = peers.random_inputs(path)
    runs = {}
    for name, load in loaders.items():
        try:
            run = load(path, threads, inputs)
            run()
        except (RuntimeError, ValueError):
            continue
        runs[name] = run
    return runs


def fastest_litert(path: Path, threads: int) -> peers.Run:
    runs = start_those_that_can(peers.LITERT, path, threads)
    if not runs:
        raise SystemExit(f"LiteRT cannot run {path}")
    trial = time_rounds(runs, 3)
    return runs[min(trial, key=lambda name: statistics.median(trial[name]))]


def measure(path: Path, threads: int, rounds: int, with_openvino: bool) -> Result:
    runs = {
        "junco": peers.load_junco(path, threads, peers.random_inputs(path)),
        "litert": fastest_litert(path, threads),
    }
    if with_openvino:
        runs |= start_those_that_can({"openvino": peers.load_openvino}, path, threads)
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


def compare(models: list[Path], threads: int, rounds: int, with_openvino: bool) -> list[Result]:
    columns = ["Model", "Junco ms", "LiteRT ms", "OpenVINO ms", "over LiteRT", "over faster"]
    report.heading(f"{threads} thread{'s' * (threads > 1)}", columns)
    results = []
    for path in models:
        result = measure(path, threads, rounds, with_openvino)
        milliseconds = map(report.number, (result.junco_ms, result.litert_ms, result.openvino_ms))
        report.row(result.model, *milliseconds, report.times(result.over_litert), report.times(result.over_best))
        results.append(result)
    means = report.mean_times(r.over_litert for r in results), report.mean_times(r.over_best for r in results)
    report.row("**geometric mean**", "", "", "", *means)
    return results
