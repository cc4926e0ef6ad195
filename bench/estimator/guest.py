"""Runs models inside qemu, and tells block_counter.cpp which run to count.

usage: guest.py ENGINE FOLDER WARM_UPS MODEL...     ENGINE is a configuration of LiteRT, or the path of Junco's C library
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIGNAL_DESCRIPTOR = 0x4A554E43
LITERT = ("xnnpack", "xnnpack-latest", "built-in")
TFLITE_TYPES = {1: "float32", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8", 10: "float16"}

Run = Callable[[], object]


def signal(number: int) -> None:
    with contextlib.suppress(OSError):
        os.lseek(SIGNAL_DESCRIPTOR, number, os.SEEK_SET)


def noise(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    unit = np.random.default_rng(0).random(count)
    if dtype.kind in "iu" and dtype.itemsize == 1:
        unit = unit * 255 + np.iinfo(dtype).min
    return unit < 0.2 if dtype.kind == "b" else unit.astype(dtype)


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
        values = noise(int(detail["shape"].prod()), np.dtype(detail["dtype"]))
        interpreter.set_tensor(detail["index"], values.reshape(detail["shape"]))
    run: Run = interpreter.invoke
    return run


def load_junco(path: str, model: str) -> Run:
    library = ctypes.CDLL(path)

    def call(name: str, *arguments: object) -> ctypes.c_void_p:
        function = getattr(library, f"TfLite{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    options = call("InterpreterOptionsCreate")
    call("InterpreterOptionsSetNumThreads", options, 1)
    interpreter = call("InterpreterCreate", call("ModelCreateFromFile", model.encode()), options)
    if not interpreter or library.TfLiteInterpreterAllocateTensors(interpreter) != 0:
        raise RuntimeError(f"Junco cannot load {model}")
    for position in range(library.TfLiteInterpreterGetInputTensorCount(interpreter)):
        tensor = call("InterpreterGetInputTensor", interpreter, position)
        dtype = np.dtype(TFLITE_TYPES[library.TfLiteTensorType(tensor)])
        values = noise(library.TfLiteTensorByteSize(tensor) // dtype.itemsize, dtype)
        ctypes.memmove(call("TensorData", tensor), values.ctypes.data, values.nbytes)

    def run() -> None:
        if library.TfLiteInterpreterInvoke(interpreter) != 0:
            raise RuntimeError(f"Junco cannot run {model}")

    return run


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
