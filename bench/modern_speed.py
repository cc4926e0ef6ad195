"""The time of one run of the modern suite's models, or of one prefill, beside LiteRT and ONNX Runtime."""

import statistics
from collections.abc import Callable
from functools import partial

import peers
import report
from language_model import fastest_runs
from modern import PREFILL_TOKENS, Case
from speed import fastest_litert
from timing import ratio, time_rounds

PEERS = ("litert", "onnxruntime")
USUAL_RECIPES = ("dyn8", "int4c")

GROUPS: dict[str, Callable[[Case], bool]] = {
    "dyn8 and int4c": lambda case: case.recipe in USUAL_RECIPES,
    "their transformers": lambda case: case.recipe in USUAL_RECIPES and case.model != "resnet18",
    "f32": lambda case: case.recipe == "f32",
    "all": lambda case: True,
}
"""The sets of cases that each get a geometric mean."""


def load(case: Case, threads: int) -> dict[str, peers.Run]:
    """Each has run once, since a first run may still compile and allocate."""
    inputs = peers.sample_inputs(case)
    runs: dict[str, peers.Run]
    if case.is_language_model:
        inputs = [inputs[0][:, :PREFILL_TOKENS]]
        runs = fastest_runs(case.tflite, threads, lambda model: partial(model.prefill, inputs[0][0]))
    else:
        runs = {
            "junco": peers.load_junco(case.tflite, threads, inputs),
            "litert": fastest_litert(case.tflite, threads, inputs),
        }
    if case.onnx:
        runs["onnxruntime"] = peers.load_onnxruntime(case.onnx, threads, inputs)
    for run in runs.values():
        run()
    return runs


def compare(cases: list[Case], threads: int, rounds: int) -> None:
    columns = ["Model", "Junco ms", "LiteRT ms", "ONNX Runtime ms", "over LiteRT", "over ONNX Runtime"]
    report.heading(f"One run or prefill, {report.threads(threads)}", columns)
    ratios: dict[Case, dict[str, float]] = {}
    # The means count each model once, so SmolLM2 appears only with its shorter cache.
    for case in (case for case in cases if case.model != "smollm4096"):
        times = time_rounds(load(case, threads), rounds)
        medians = {name: statistics.median(values) for name, values in times.items()}
        ratios[case] = {name: ratio(values, times["junco"]) for name, values in times.items()}
        milliseconds = (report.number(medians.get(name)) for name in ("junco", *PEERS))
        report.row(case.tflite.stem, *milliseconds, *(report.times(ratios[case].get(peer)) for peer in PEERS))
    for title, includes in GROUPS.items():
        if group := [each for case, each in ratios.items() if includes(case)]:
            shared = [peer for peer in PEERS if all(peer in each for each in group)]
            means = (report.mean_times(each[peer] for each in group) if peer in shared else "" for peer in PEERS)
            report.row(f"**mean, {title}**", "", "", "", *means)
    if ratios:
        report.row("**least**", "", "", "", report.times(min(each["litert"] for each in ratios.values())), "")
