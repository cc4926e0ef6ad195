"""A progress bar for long work."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Progress = Callable[[float], object]


@contextlib.contextmanager
def progress_bar(chosen: Progress | None) -> Iterator[Progress]:
    """Yields the caller's own callback, or else one that draws a bar on stderr if that is a terminal."""
    if chosen is not None or sys.stderr is None or not sys.stderr.isatty():
        yield chosen or (lambda _: None)
        return
    try:
        yield lambda done: print(f"\r[{'#' * int(30 * done):30}] {done:4.0%}", end="", file=sys.stderr, flush=True)
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
