"""Runs models inside qemu, and tells block_counter.cpp which run to count.

usage: python -m estimator.guest ENGINE FOLDER WARM_UPS MODEL...

ENGINE is a configuration of LiteRT, or the path of Junco's C library
"""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from estimator.c_engine import CEngine
from noise import noise

SIGNAL_DESCRIPTOR = 0x4A554E43
LITERT = ("xnnpack", "xnnpack-latest", "built-in")

Run = Callable[[], object]


def signal(number: int) -> None:
    with contextlib.suppress(OSError):
        os.lseek(SIGNAL_DESCRIPTOR, number, os.SEEK_SET)


def load_litert(configuration: str, model: str) -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType["BUILTIN_WITHOUT_DEFAULT_DELEGATES" if configuration == "built-in" else "AUTO"]
    interpreter = Interpreter(
        model,
        num_threads=1,
        experimental_op_resolver_type=kernels,
        experimental_default_delegate_latest_features=configuration == "xnnpack-latest",
    )
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        values = noise(np.random.default_rng(0), detail["shape"], np.dtype(detail["dtype"]))
        interpreter.set_tensor(detail["index"], values)
    run: Run = interpreter.invoke
    return run


def load_junco(library: str, model: str) -> Run:
    engine = CEngine(library, model)
    for tensor in engine.tensors("Input"):
        tensor[:] = noise(np.random.default_rng(0), tensor.shape, tensor.dtype)
    return engine.run


def main(engine: str, folder: str, warm_ups: str, *models: str) -> None:
    for number, model in enumerate(models, 1):
        try:
            run = (load_litert if engine in LITERT else load_junco)(engine, model)
            for _ in range(int(warm_ups)):
                run()
            signal(0)
            run()
            signal(number)
        except (RuntimeError, ValueError) as error:
            print(f"{engine}: {error}", file=sys.stderr)
    Path(folder, "maps").write_text(Path("/proc/self/maps").read_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
