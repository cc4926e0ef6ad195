"""How fast some threads can read memory that is not in any cache."""

import ctypes
import itertools
import mmap
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

BUFFER_BYTES = 2**30
STREAMS = (1, 4, 8, 16)
PREFETCH_BYTES = (0, 1024, 4096)


@cache
def read_loop() -> Any:
    """read_memory.cpp, compiled for this CPU."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("read_memory.cpp"), f"{folder}/read_memory.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
        loop = ctypes.CDLL(library).read_memory
    loop.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t]
    return loop


class MemoryReader:
    """One sequential stream keeps too few loads in flight, so this reads in the fastest of several patterns."""

    def __init__(self, threads: int) -> None:
        pages = mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_HUGEPAGE)
        buffer = np.frombuffer(pages, np.uint64)
        # Pages that were never written, or that are equal, may all be one page of the machine's memory.
        buffer[:: mmap.PAGESIZE // 8] = np.arange(BUFFER_BYTES // mmap.PAGESIZE)
        self._parts = [rows.ravel() for rows in np.array_split(buffer.reshape(-1, mmap.PAGESIZE), threads)]
        self._loop = read_loop()
        self._pool = ThreadPoolExecutor(threads)
        patterns = itertools.product(STREAMS, PREFETCH_BYTES)
        self._pattern = min(patterns, key=lambda pattern: min(self._time(*pattern) for _ in range(2)))

    def _time(self, streams: int, ahead: int) -> float:
        start = time.perf_counter()
        list(self._pool.map(lambda part: self._loop(part.ctypes.data, part.nbytes, streams, ahead), self._parts))
        return time.perf_counter() - start

    def milliseconds_for(self, size: int) -> float:
        """The time that `size` bytes take, at the rate of one pass over the whole buffer."""
        return self._time(*self._pattern) * 1e3 * size / BUFFER_BYTES
