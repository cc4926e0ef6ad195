"""The time for each multiply-accumulate on larger inputs, relative to that on a model's own."""

import math
from pathlib import Path

import numpy as np

import junco
import report
from peers import random_inputs
from timing import ratio, time_rounds

FACTOR = 10


def larger_shapes(shape: tuple[int, ...]) -> dict[str, tuple[int, ...] | None]:
    """A batch of ten, and an image of at least ten times the pixels whose sides still halve evenly five times."""
    image = None
    if len(shape) == 4:
        height, width = (side + 32 * math.ceil(side * (math.sqrt(FACTOR) - 1) / 32) for side in shape[1:3])
        image = (shape[0], height, width, shape[3])
    return {"pixels": image, "batch": (FACTOR * shape[0], *shape[1:])}


def relative_cost(path: Path, shape: tuple[int, ...] | None, threads: int, rounds: int) -> float | None:
    """None if the model cannot take the shape."""
    model = junco.Model(path)
    if shape is None or len(model.inputs) != 1:
        return None
    try:
        engines = {
            "usual": junco.Engine(model, threads=threads),
            "large": junco.Engine(model, threads=threads, shapes=[shape]),
        }
    except junco.Error:
        return None
    for engine in engines.values():
        engine.input(0).copy_from(np.resize(random_inputs(path)[0], engine.input(0).shape))
    macs = {name: sum(step.macs for step in engine.profile()) for name, engine in engines.items()}
    if macs["large"] < 2 * macs["usual"] or not macs["usual"]:
        return None
    times = time_rounds({name: engine.run for name, engine in engines.items()}, rounds)
    return ratio(times["large"], times["usual"]) * macs["usual"] / macs["large"]


def compare(models: list[Path], thread_counts: list[int], rounds: int) -> None:
    cases = [(kind, threads) for kind in ("pixels", "batch") for threads in thread_counts]
    report.heading(
        "Time per MAC at ten times the size", ["Model", *(f"{kind}, {threads} thr" for kind, threads in cases)]
    )
    for path in models:
        shapes = larger_shapes(junco.Model(path).inputs[0].shape)
        costs = [relative_cost(path, shapes[kind], threads, rounds) for kind, threads in cases]
        if any(costs):
            report.row(path.stem, *map(report.times, costs))
