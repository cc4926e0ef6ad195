"""How far Junco's and LiteRT's answers are from PyTorch's, on the modern suite."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

import peers
import report
from language_model import LanguageModel
from modern import PREFILL_TOKENS, Case


def answer(engine: str, case: Case, threads: int) -> NDArray[Any]:
    inputs = peers.sample_inputs(case)
    if case.is_language_model:
        model, tokens = LanguageModel(engine, case.tflite, threads), inputs[0].ravel()
        model.prefill(tokens)
        return np.stack([model.decode(tokens[position], position) for position in range(PREFILL_TOKENS, tokens.size)])
    interpreter = importlib.import_module(peers.INTERPRETERS[engine]).Interpreter(str(case.tflite), num_threads=threads)
    peers.prepared(interpreter, inputs)()
    (detail,) = interpreter.get_output_details()
    values: NDArray[Any] = interpreter.get_tensor(detail["index"]).astype(np.float64)
    scale, zero_point = detail["quantization"]
    return (values - zero_point) * scale if scale else values


def compare(cases: list[Case], threads: int) -> None:
    """An error is the norm of the difference from PyTorch's answer, over the norm of that answer."""
    columns = ["Model", "Junco's error", "LiteRT's error", "ratio"]
    report.heading(f"Distance from PyTorch, {report.threads(threads)}", columns)
    ratios = []
    for case in cases:
        expected = np.load(case.sample)["torch"].astype(np.float64)
        ours, theirs = (
            float(np.linalg.norm(answer(engine, case, threads) - expected) / np.linalg.norm(expected))
            for engine in peers.INTERPRETERS
        )
        ratios.append(ours / theirs)
        report.row(case.tflite.stem, report.number(ours), report.number(theirs), report.times(ratios[-1]))
    report.row("**geometric mean**", "", "", report.mean_times(ratios))
