"""The time of a language model's decode step, beside LiteRT, llama.cpp and the memory's bandwidth."""

import json
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import peers
import report
from bandwidth import MemoryReader
from language_model import DECODE, LanguageModel, fastest_runs
from modern import PREFILL_TOKENS, Case
from timing import interleave, ratio, time_burst

LLAMA_TOKENS = 8


def weight_bytes(path: Path) -> int:
    """The stored size of the constants that a step reads. SmolLM2's output layer reads its whole embedding table."""
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(np.memmap(path, mode="r").data)
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    graph = model.Subgraphs(next(each.SubgraphIndex() for each in signatures if each.SignatureKey() == DECODE.encode()))
    buffers = map(model.Buffers, {graph.Tensors(index).Buffer() for index in range(graph.TensorsLength())})
    return sum(buffer.DataLength() + buffer.Size() for buffer in buffers)


def load_step(case: Case, used: int, model: LanguageModel) -> peers.Run:
    """Fills `used` positions of the cache with a prompt, and returns the step that follows them."""
    if used + PREFILL_TOKENS > model.cache_length:
        raise SystemExit(f"--used can be at most {model.cache_length - PREFILL_TOKENS} for {case.tflite.name}")
    tokens = peers.sample_inputs(case)[0].ravel()
    for start in range(0, used, PREFILL_TOKENS):
        model.prefill(tokens, start)
    step = partial(model.decode, tokens[-1], used)
    step()
    return step


def time_llama(llama_bench: Path, gguf: Path, threads: int, used: int) -> float:
    """The milliseconds for a token, in the median of llama-bench's three runs after its warm-up."""
    settings = {"-m": gguf, "-t": threads, "-ngl": 0, "-d": used, "-p": 0, "-n": LLAMA_TOKENS, "-r": 3, "-o": "json"}
    command = [str(llama_bench), *(str(word) for setting in settings.items() for word in setting)]
    (result,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return float(statistics.median(result["samples_ns"])) / LLAMA_TOKENS / 1e6


def compare(cases: list[Case], threads: int, rounds: int, used: int, llama_bench: Path | None) -> None:
    memory = MemoryReader(threads)
    columns = ["Junco ms", "LiteRT ms", "llama.cpp ms", "over LiteRT", "over llama.cpp"]
    report.heading(
        f"Decoding a token after {used}, {report.threads(threads)}",
        ["Model", *columns, "weights MB", "memory GB/s", "share of that"],
    )
    for case in cases:
        size = weight_bytes(case.tflite)
        steps = fastest_runs(case.tflite, threads, partial(load_step, case, used))
        bursts: dict[str, Callable[[], float]] = {engine: partial(time_burst, step) for engine, step in steps.items()}
        bursts["memory"] = partial(memory.milliseconds_for, size)
        if llama_bench and case.gguf:
            bursts["llama"] = partial(time_llama, llama_bench, case.gguf, threads, used)
        times = interleave(bursts, rounds)
        medians = {name: statistics.median(values) for name, values in times.items()}
        ratios = {name: ratio(values, times["junco"]) for name, values in times.items()}
        report.row(
            case.tflite.stem,
            *(report.number(medians.get(name)) for name in ("junco", "litert", "llama")),
            *(report.times(ratios.get(name)) for name in ("litert", "llama")),
            report.number(size / 1e6),
            report.number(size / 1e6 / medians["memory"]),
            f"{ratios['memory']:.0%}",
        )
