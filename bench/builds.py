"""The time of one run, beside another build of Junco. Each build runs this file in a process of its own."""

import os
import statistics
import sys
from functools import partial
from pathlib import Path

import peers
import report
import workers
from timing import interleave, ratio, time_burst


class Worker:
    def load(self, path: str, threads: int) -> None:
        self.run = peers.load_junco(Path(path), threads, peers.random_inputs(Path(path)))

    def burst(self) -> float:
        return time_burst(self.run)


def compare(models: list[Path], other: Path, threads: int, rounds: int) -> None:
    """`other` is a folder that holds the package, as `pip install --target` leaves it."""
    if not (other / "junco" / "__init__.py").exists():
        raise SystemExit(f"{other} does not hold the package junco; install a build there with `pip install --target`")
    command = [sys.executable, __file__]
    report.heading(f"Beside another build, {report.threads(threads)}", ["Model", "this ms", "other ms", "over it"])
    ratios = []
    with (
        workers.start("This build", command) as ours,
        workers.start("The other build", command, os.environ | {"PYTHONPATH": str(other)}) as theirs,
    ):
        for path in models:
            for ask in (ours, theirs):
                ask("load", path, threads)
            times = interleave({"ours": partial(ours, "burst"), "theirs": partial(theirs, "burst")}, rounds)
            ratios.append(ratio(times["theirs"], times["ours"]))
            medians = (report.number(statistics.median(values)) for values in times.values())
            report.row(path.stem, *medians, report.times(ratios[-1]))
    report.row("**geometric mean**", "", "", report.mean_times(ratios))
    report.row("**least**", "", "", report.times(min(ratios)))


if __name__ == "__main__":
    workers.serve(Worker())
