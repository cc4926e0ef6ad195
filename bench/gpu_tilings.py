"""Fits the GPU's estimate of a GEMM's time to the tables that `junco_bench_gpu_layers MODEL TILINGS` prints.

    python bench/gpu_tilings.py TABLE.csv...

It prints the array `nanoseconds` of src/backends/vulkan/tiling.cpp.
"""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

EMPTY_DISPATCH_NANOSECONDS = 3000
# Estimates this close, as a logarithm, are nearly a tie.
SOFTNESS = 0.03
# The weight of the estimate's error beside that of a bad choice, and where an error starts to count as an outlier.
ERROR_WEIGHT, OUTLIER = 6, 0.1


@dataclass
class Gemm:
    """One row for each tiling that was timed."""

    terms: Floats
    times: Floats

    def loss_gradient(self, weights: Floats) -> Floats:
        """Of the expected slowdown of the chosen tiling, plus the Huber loss of the estimates."""
        estimates = EMPTY_DISPATCH_NANOSECONDS + self.terms @ weights
        chances = (estimates.min() / estimates) ** (1 / SOFTNESS)
        chances /= chances.sum()
        times = np.log(self.times)
        choice = chances * (chances @ times - times) / SOFTNESS
        error = np.clip(np.log(estimates) - times, -OUTLIER, OUTLIER) * ERROR_WEIGHT / len(times)
        return np.asarray((choice + error) / estimates @ self.terms)

    def slowdown(self, weights: Floats) -> float:
        return float(self.times[np.argmin(self.terms @ weights)] / self.times.min())


def read(path: Path) -> list[Gemm]:
    rows = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        rows[row["constants"]].append([row["microseconds"], *row["terms"].split()])
    tables = (np.array(each, np.float64) for each in rows.values())
    return [Gemm(table[:, 1:], table[:, 0] * 1000) for table in tables]


def fit(gemms: list[Gemm], steps: int = 400) -> Floats:
    """Adam on the weights' logarithms, which keeps them positive."""
    shares = np.vstack([gemm.terms / gemm.times[:, None] for gemm in gemms])
    weights = np.array([0.03 / np.median(column[column > 0]) if column.any() else 0 for column in shares.T])
    mean = variance = np.zeros_like(weights)
    for step in range(1, steps + 1):
        gradient = weights * np.sum([gemm.loss_gradient(weights) for gemm in gemms], axis=0)
        mean, variance = 0.9 * mean + 0.1 * gradient, 0.99 * variance + 0.01 * gradient**2
        direction = mean / (1 - 0.9**step) / (np.sqrt(variance / (1 - 0.99**step)) + 1e-6)
        weights *= np.exp(-0.1 * (1 - 0.9 * step / steps) * direction)
    return weights


def main() -> None:
    gemms = [gemm for path in sys.argv[1:] for gemm in read(Path(path))]
    if not gemms:
        raise SystemExit(__doc__)
    weights = fit(gemms)
    slowdown = np.exp(np.mean(np.log([gemm.slowdown(weights) for gemm in gemms])))
    print(", ".join(f"{weight:.3g}" for weight in weights))
    print(f"Over {len(gemms)} GEMMs, the chosen tiling takes {slowdown:.3f} times the least time that was measured.")


if __name__ == "__main__":
    main()
