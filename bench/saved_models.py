"""SavedModels: running them beside TensorFlow, and converting them beside its converter."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import peers
import report
import workers
from timing import interleave, ratio, time_burst
from workers import Ask

ROOT = Path(__file__).resolve().parents[1]
KERAS_PYTHON = ROOT / "scripts" / "keras_python"
CONVERSIONS = ROOT / "build" / "tensorflow_conversions"
"""TensorFlow's .tflite files and the seconds that each took. They take minutes, and so are kept."""


def export() -> list[Path]:
    folder = ROOT / "build" / "saved_models"
    subprocess.run([KERAS_PYTHON, ROOT / "scripts" / "keras_saved_models.py", folder], check=True)
    models = sorted(file.parent for file in folder.glob("*/saved_model.pb"))
    # TensorFlow converts only the twin with a fixed batch, where there is one.
    return [model for model in models if model.with_name(f"{model.name}_batch_1") not in models]


def tensorflow(threads: int) -> AbstractContextManager[Ask]:
    return workers.start("TensorFlow", [KERAS_PYTHON, ROOT / "bench" / "tensorflow_worker.py", threads])


def their_conversion(model: Path) -> Path:
    return CONVERSIONS / f"{model.name}.tflite"


def their_seconds(model: Path, ask: Ask) -> float:
    record = their_conversion(model).with_suffix(".seconds")
    if not record.exists():
        CONVERSIONS.mkdir(parents=True, exist_ok=True)
        record.write_text(str(ask("convert", model, their_conversion(model))))
    return float(record.read_text())


def our_seconds(model: Path) -> float:
    """Of the whole command, where TensorFlow's leave out its start."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("junco"), "convert", model, f"{folder}/out.tflite"], check=True)
        return time.perf_counter() - start


def compare_conversions(models: list[Path], ask: Ask) -> None:
    print(f"- TensorFlow {ask('version')}")
    report.heading("Converting to .tflite", ["Model", "Junco s", "TensorFlow s", "faster by"])
    for model in models:
        theirs, ours = their_seconds(model, ask), statistics.median(our_seconds(model) for _ in range(3))
        report.row(model.name, report.number(ours), report.number(theirs), report.times(theirs / ours))


def compare_runs(models: list[Path], ask: Ask, threads: int, rounds: int) -> None:
    columns = ["Model", "Junco ms", "TensorFlow ms", "on its .tflite", "over TensorFlow", "over its .tflite"]
    report.heading(f"SavedModels, {report.threads(threads)}", columns)
    speed_ups = []
    for model in models:
        ask("load", model)
        inputs = list(peers.expected_inputs(model).values())
        direct, converted = (peers.load_junco(path, threads, inputs) for path in (model, their_conversion(model)))
        bursts = {
            "junco": partial(time_burst, direct),
            "tensorflow": partial(ask, "burst"),
            "converted": partial(time_burst, converted),
        }
        times = interleave(bursts, rounds)
        speed_ups.append([ratio(times[peer], times["junco"]) for peer in ("tensorflow", "converted")])
        medians = (report.number(statistics.median(values)) for values in times.values())
        report.row(model.name, *medians, *map(report.times, speed_ups[-1]))
    report.row("**geometric mean**", "", "", "", *map(report.mean_times, zip(*speed_ups, strict=True)))


def compare(models: list[Path], thread_counts: list[int], rounds: int) -> None:
    # No threads stands for TensorFlow's default, which is all cores.
    with tensorflow(0) as ask:
        compare_conversions(models, ask)
    for threads in thread_counts:
        with tensorflow(threads) as ask:
            compare_runs(models, ask, threads, rounds)
