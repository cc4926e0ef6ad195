"""Drives an exported language model through `CompiledModel`, whose interface is the same in Junco and in LiteRT."""

import importlib
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modern import PREFILL_TOKENS
from peers import Run
from timing import time_rounds

MODULES = {"junco": "junco.compiled_model", "litert": "ai_edge_litert.compiled_model"}
PREFILL, DECODE = f"prefill_{PREFILL_TOKENS}", "decode"

MASKED = np.float32(-0.7) * np.finfo(np.float32).max
"""What LiteRT-LM adds to the scores of the positions that a token must not see."""

XNNPACK_LATEST = 0x43
"""The flags of XNNPACK's delegate for int8, uint8 and the operators that are not yet on by default."""


class LanguageModel:
    """Each KV cache has one buffer, which is both an input and an output of both signatures, and so is never copied."""

    def __init__(self, engine: str, path: Path, threads: int, xnnpack_flags: int | None = None) -> None:
        api = importlib.import_module(MODULES[engine])
        options = api.Options(cpu_options=api.CpuOptions(num_threads=threads, xnnpack_flags=xnnpack_flags))
        self._model = model = api.CompiledModel.from_file(str(path), options=options)
        inputs = model.get_input_tensor_details(DECODE)
        caches = {name: model.create_input_buffer_by_name(DECODE, name) for name in inputs if "kv_cache" in name}
        for name, buffer in caches.items():
            buffer.write(np.zeros(inputs[name]["shape"], inputs[name]["dtype"]))

        self.cache_length: int = inputs["mask"]["shape"][-1]
        self._vocabulary = model.get_output_tensor_details(DECODE)["logits"]["shape"][-1]
        self._logits = model.create_output_buffer_by_name(DECODE, "logits")
        self._outputs = {PREFILL: caches, DECODE: caches | {"logits": self._logits}}
        self._inputs = {
            key: caches | {name: model.create_input_buffer_by_name(key, name) for name in inputs if name not in caches}
            for key in (PREFILL, DECODE)
        }

    def _run(self, signature: str, tokens: NDArray[Any], start: int) -> None:
        positions = np.arange(start, start + tokens.size, dtype=np.int32)
        inputs = self._inputs[signature]
        inputs["tokens"].write(tokens)
        inputs["input_pos"].write(positions)
        inputs["mask"].write(np.where(np.arange(self.cache_length) <= positions[:, None], np.float32(0), MASKED))
        self._model.run_by_name(signature, inputs, self._outputs[signature])

    def prefill(self, tokens: NDArray[Any], start: int = 0) -> None:
        """Puts the first `PREFILL_TOKENS` of `tokens` in the cache, from position `start` on."""
        self._run(PREFILL, tokens[:PREFILL_TOKENS], start)

    def decode(self, token: int, position: int) -> NDArray[Any]:
        """Puts a token in the cache, and returns the logits of the next one."""
        self._run(DECODE, np.array([token], np.int32), position)
        logits: NDArray[Any] = self._logits.read(self._vocabulary, np.float32)
        return logits


def fastest_runs(path: Path, threads: int, prepare: Callable[[LanguageModel], Run]) -> dict[str, Run]:
    """What `prepare` gives for Junco, and for the faster of LiteRT's two configurations."""
    runs = {str(flags): prepare(LanguageModel("litert", path, threads, flags)) for flags in (None, XNNPACK_LATEST)}
    trial = time_rounds(runs, 3)
    fastest = min(trial, key=lambda name: statistics.median(trial[name]))
    return {"junco": prepare(LanguageModel("junco", path, threads)), "litert": runs[fastest]}
