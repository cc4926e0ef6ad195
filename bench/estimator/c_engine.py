"""Junco through its C interface, which needs no build of the Python package for the emulated CPU."""

import ctypes
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

TFLITE_TYPES = {1: "float32", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8", 10: "float16"}


class CEngine:
    def __init__(self, library: str, model: str, threads: int = 1) -> None:
        self._library, self._model = ctypes.CDLL(library), model
        options = self._handle("InterpreterOptionsCreate")
        self._library.TfLiteInterpreterOptionsSetNumThreads(options, threads)
        self._engine = self._handle("InterpreterCreate", self._handle("ModelCreateFromFile", model.encode()), options)
        if not self._engine or self._library.TfLiteInterpreterAllocateTensors(self._engine) != 0:
            raise RuntimeError(f"Junco cannot load {model}")

    def _handle(self, name: str, *arguments: object) -> ctypes.c_void_p:
        function = getattr(self._library, f"TfLite{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def tensors(self, side: Literal["Input", "Output"]) -> list[NDArray[Any]]:
        """Flat views of the tensors' memory."""
        views = []
        for position in range(getattr(self._library, f"TfLiteInterpreterGet{side}TensorCount")(self._engine)):
            tensor = self._handle(f"InterpreterGet{side}Tensor", self._engine, position)
            array = ctypes.c_char * self._library.TfLiteTensorByteSize(tensor)
            memory = array.from_address(self._handle("TensorData", tensor).value or 0)
            views.append(np.frombuffer(memory, TFLITE_TYPES[self._library.TfLiteTensorType(tensor)]))
        return views

    def run(self) -> None:
        if self._library.TfLiteInterpreterInvoke(self._engine) != 0:
            raise RuntimeError(f"Junco cannot run {self._model}")
