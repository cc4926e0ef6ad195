"""Junco and its peers behind one interface: each loader returns a function that runs the model once."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = list[NDArray[Any]]
Run = Callable[[], object]
Loader = Callable[[Path, int, Inputs], Run]


def _prepared(interpreter: Any, inputs: Inputs) -> Run:
    interpreter.allocate_tensors()
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], values)
    run: Run = interpreter.invoke
    return run


def load_junco(path: Path, threads: int, inputs: Inputs) -> Run:
    from junco.interpreter import Interpreter

    return _prepared(Interpreter(path, num_threads=threads), inputs)


def load_litert(path: Path, threads: int, inputs: Inputs) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    return _prepared(Interpreter(str(path), num_threads=threads), inputs)


def load_litert_latest(path: Path, threads: int, inputs: Inputs) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads, experimental_default_delegate_latest_features=True)
    return _prepared(interpreter, inputs)


def load_litert_builtin(path: Path, threads: int, inputs: Inputs) -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return _prepared(Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels), inputs)


def load_openvino(path: Path, threads: int, inputs: Inputs) -> Run:
    # Importing OpenVINO's converter, which is not needed here, would send usage statistics.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({position: list(values.shape) for position, values in enumerate(inputs)})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        # Pinning would leave this thread on one core while the other engines are timed.
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for position, values in enumerate(inputs):
        request.get_input_tensor(position).data[...] = values
    return lambda: request.infer(share_outputs=True)


LITERT: dict[str, Loader] = {
    "xnnpack": load_litert,
    "xnnpack, latest features": load_litert_latest,
    "built-in kernels": load_litert_builtin,
}
"""LiteRT's CPU configurations. Each model is compared with whichever is fastest on it."""


def random_inputs(path: Path) -> Inputs:
    """Seeded noise in each input's type and shape."""
    import junco

    random = np.random.default_rng(0)
    inputs: Inputs = []
    for info in junco.Model(path).inputs:
        unit = random.random(info.shape)
        if info.dtype.kind in "iu" and info.dtype.itemsize == 1:
            unit = unit * 255 + np.iinfo(info.dtype).min
        inputs.append(unit < 0.2 if info.dtype.kind == "b" else unit.astype(info.dtype))
    return inputs


def expected_inputs(path: Path) -> dict[str, NDArray[Any]]:
    """The inputs in the .expected.npz beside a SavedModel."""
    arrays = np.load(path.with_suffix(".expected.npz"))
    return {name.removeprefix("in/"): arrays[name] for name in arrays if name.startswith("in/")}
