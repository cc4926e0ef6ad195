"""Estimates one run of Junco and of LiteRT on one thread of an Arm core, and prints Markdown tables."""

import argparse
import hashlib
import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import corpus
import report
import timing
from estimator import guest
from estimator.cores import CORES, Core
from estimator.counting import count_blocks
from estimator.models import in_half_precision, is_float
from estimator.pricing import Prices


@dataclass(frozen=True)
class Estimate:
    engine: str
    by_function: Counter[str]

    @property
    def cycles(self) -> float:
        return self.by_function.total() or math.inf


class Estimator:
    def __init__(self, core: Core, warm_ups: int) -> None:
        self.core = core
        self._warm_ups = warm_ups
        self._prices = Prices(core)

    def _estimate(self, engine: str, version: str, models: list[Path], warm_ups: int) -> list[Estimate]:
        counted = count_blocks(self.core, engine, version, models, warm_ups)
        return [Estimate(engine, self._prices.by_function(blocks) if blocks else Counter()) for blocks in counted]

    def junco(self, models: list[Path]) -> list[Estimate]:
        library = self.core.junco_library
        return self._estimate(str(library), hashlib.sha256(library.read_bytes()).hexdigest(), models, self._warm_ups)

    def litert(self, models: list[Path], configurations: tuple[str, ...] = guest.LITERT) -> list[Estimate]:
        """For each model, the configuration that is fastest on it."""
        found = [self._estimate(name, version("ai-edge-litert"), models, 1) for name in configurations]
        return [min(choices, key=lambda estimate: estimate.cycles) for choices in zip(*found, strict=True)]

    def milliseconds(self, estimate: Estimate) -> str:
        return report.number(estimate.cycles / self.core.gigahertz / 1e6)


def print_functions(title: str, estimate: Estimate, count: int) -> None:
    report.heading(title, ["Function", "M cycles", "share"])
    for function, cycles in estimate.by_function.most_common(count):
        name = re.sub(r"^void |junco::|cpu::|\(anonymous namespace\)::|\(junco[^()]*\)( const)?$", "", function)
        report.row(f"`{name[:90]}`", f"{cycles / 1e6:.2f}", f"{cycles / estimate.cycles:.1%}")


def print_ratios(title: str, estimator: Estimator, models: list[Path], columns: dict[str, list[Estimate]]) -> None:
    """The first column is set beside each of the others."""
    ours, *others = columns.values()
    names = [*(f"{name} ms" for name in columns), *(f"over {name}" for name in list(columns)[1:])]
    report.heading(f"{title}, estimated at {estimator.core.gigahertz} GHz", ["Model", *names])
    ratios = [[other[row].cycles / ours[row].cycles for other in others] for row in range(len(models))]
    for row, model in enumerate(models):
        times = (estimator.milliseconds(column[row]) for column in columns.values())
        report.row(model.stem, *times, *map(report.times, ratios[row]))
    report.row("**geometric mean**", *[""] * len(columns), *map(report.mean_times, zip(*ratios, strict=True)))


def compare(estimator: Estimator, models: list[Path], half: bool, functions: int) -> None:
    if half:
        models = list(filter(is_float, models))
        copies = list(map(in_half_precision, models))
        columns = {"Junco": estimator.junco(copies), "full": estimator.junco(models)}
        columns["LiteRT"] = estimator.litert(copies, guest.LITERT[:2])
    else:
        columns = {"Junco": estimator.junco(models), "LiteRT": estimator.litert(models)}
    print_ratios(f"{estimator.core.name.upper()}{', half precision' * half}", estimator, models, columns)
    for row, model in enumerate(models if functions else []):
        print_functions(f"{model.stem}: Junco", columns["Junco"][row], functions)
        print_functions(f"{model.stem}: LiteRT ({columns['LiteRT'][row].engine})", columns["LiteRT"][row], functions)


def check_method(qemu_cpu: str, models: list[Path], rounds: int) -> None:
    """Sets the estimated ratio beside the timed one, on this x86 machine."""
    estimator = Estimator(Core("host", qemu_cpu, "native", 1, "x86_64"), 1)
    pairs = zip(models, estimator.junco(models), estimator.litert(models, guest.LITERT[:1]), strict=True)
    report.heading("Junco over LiteRT on this CPU", ["Model", "estimated", "timed", "estimated / timed"])
    rows = []
    for model, ours, theirs in pairs:
        runs = {
            "junco": guest.load_junco(ours.engine, str(model)),
            "litert": guest.load_litert(theirs.engine, str(model)),
        }
        times = timing.time_rounds(runs, rounds)
        estimated, timed = theirs.cycles / ours.cycles, timing.ratio(times["litert"], times["junco"])
        rows.append((estimated, timed, estimated / timed))
        report.row(model.stem, *map(report.times, rows[-1]))
    report.row("**geometric mean**", *map(report.mean_times, zip(*rows, strict=True)))
    errors = [max(error, 1 / error) - 1 for *_, error in rows]
    print(f"\nThe median error of a model's ratio is {statistics.median(errors):.0%}, and the worst {max(errors):.0%}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/estimate", description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the corpus's speed suite")
    parser.add_argument("--core", choices=CORES, action="append", help="may be repeated; default: a76, a72 and a55")
    parser.add_argument("--precision", choices=("full", "half"), default="full", help="half takes only float models")
    parser.add_argument("--functions", type=int, default=0, metavar="N", help="also list the N costliest functions")
    parser.add_argument("--first-run", action="store_true", help="count Junco's first run, which takes half as long")
    parser.add_argument(
        "--check",
        metavar="QEMU_CPU",
        help="test the method on this x86 machine, whose newest instructions must be AVX2's; name it as qemu does, "
        "such as EPYC or Skylake-Client",
    )
    parser.add_argument("--rounds", type=int, default=15, help="of timing, for --check")
    options = parser.parse_args()
    if not options.models:
        corpus.main()
    models = options.models or [corpus.FOLDER / "tflite" / f"{name}.tflite" for name in corpus.SPEED_SUITE]
    models = [model.absolute() for model in models]
    if options.check:
        return check_method(options.check, models, options.rounds)
    half = options.precision == "half"
    for name in options.core or (["a76"] if half else ["a76", "a72", "a55"]):
        compare(Estimator(CORES[name], int(not options.first_run)), models, half, options.functions)


main()
