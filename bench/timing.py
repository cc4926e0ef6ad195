"""Interleaved timing, which lets a ratio be trusted on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

Rounds = dict[str, list[float]]

# Longer than any engine's threads keep spinning after a run, so that none takes a core from the next.
SETTLE_SECONDS = 0.012
BURST_SECONDS = 0.025
# Waking the threads and filling the caches are a negligible part of a run this long, so it is timed only once.
LONG_RUN_SECONDS = 0.1


def time_burst(run: Callable[[], object]) -> float:
    """The median milliseconds of a few runs, after one that wakes the threads and fills the caches."""
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    run()
    if (seconds := time.perf_counter() - start) > LONG_RUN_SECONDS:
        return seconds * 1e3
    times: list[float] = []
    deadline = time.perf_counter() + BURST_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def interleave(bursts: Mapping[str, Callable[[], float]], rounds: int) -> Rounds:
    """Each round gives every engine one burst, in an order that turns from round to round."""
    names = list(bursts)
    times: Rounds = {name: [] for name in names}
    for number in range(rounds):
        turn = number % len(names)
        for name in names[turn:] + names[:turn]:
            times[name].append(bursts[name]())
    return times


def time_rounds(runs: Mapping[str, Callable[[], object]], rounds: int) -> Rounds:
    return interleave({name: partial(time_burst, run) for name, run in runs.items()}, rounds)


def ratio(numerators: Iterable[float], denominators: Iterable[float]) -> float:
    """The median over rounds of the ratio within each round."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))
