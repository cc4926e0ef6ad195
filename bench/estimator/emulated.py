"""LiteRT's `Interpreter` on Junco's AArch64 build, under qemu, for checks of agreement. JUNCO_CORE names the core.

Each run is repeated on this machine's Junco, and fails if an integer output differs at all.
"""

import functools
import os
import pickle
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator.cores import CORES
from junco import interpreter


@functools.cache
def server(core: str) -> subprocess.Popen[bytes]:
    command = [*CORES[core].python(), "-m", "estimator.server", str(CORES[core].junco_library)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(core: str, request: object) -> Any:
    process = server(core)
    assert process.stdin
    assert process.stdout
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    if isinstance(answer := pickle.load(process.stdout), RuntimeError):
        raise answer
    return answer


class Interpreter(interpreter.Interpreter):
    """Only the latest one for each core can run."""

    def __init__(self, model_path: str, num_threads: int = 1) -> None:
        super().__init__(model_path, num_threads=num_threads)
        self._core = os.environ["JUNCO_CORE"]
        self._emulated: dict[int, NDArray[Any]] = {}
        ask(self._core, (os.path.abspath(model_path), num_threads))

    def invoke(self) -> None:
        self._emulated = {}
        outputs = ask(self._core, [self.get_tensor(detail["index"]) for detail in self.get_input_details()])
        super().invoke()
        for detail, flat in zip(self.get_output_details(), outputs, strict=True):
            native = self.get_tensor(detail["index"])
            if native.dtype.kind != "f" and not np.array_equal(flat, native.ravel()):
                raise RuntimeError(f"{detail['name']} differs between the {self._core} and this machine")
            self._emulated[detail["index"]] = flat.reshape(native.shape)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        if tensor_index in self._emulated:
            return self._emulated[tensor_index]
        return super().get_tensor(tensor_index, subgraph_index)
