"""A drop-in replacement for `ai_edge_litert.tensor_buffer`."""

import math
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from junco._error import Error
from junco._tensor import Array, TensorInfo

__all__ = ["TensorBuffer"]

# The types that LiteRT can read, write and wrap. NumPy knows the last three once ml_dtypes has been imported.
HOST_TYPES = {
    "float32",
    "float16",
    "int64",
    "int32",
    "int8",
    "uint8",
    "bool",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
}
_CACHE_LINE = 64


def byte_size(info: TensorInfo) -> int:
    return math.prod(info.shape) * info.dtype.itemsize


@cache
def _is_host_type(dtype: np.dtype[Any]) -> bool:
    """NumPy takes long over a type's name, which would show in a small language model's time for a token."""
    return dtype.name in HOST_TYPES and dtype.isnative


def _host_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        known = np.dtype(dtype)
    except TypeError as error:
        raise ValueError(f"Unsupported dtype: {dtype}") from error
    if not _is_host_type(known):
        raise ValueError(f"Unsupported dtype: {dtype}")
    return known


def _checked(array: Array) -> Array:
    if not isinstance(array, np.ndarray):
        raise ValueError("data_array must be a NumPy array")
    _host_type(array.dtype)
    return array


def _bytes_of(array: Array) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class TensorBuffer:
    """Memory for one input or output of a `CompiledModel`, which reads and writes it without a copy."""

    destroyed_count: ClassVar[int] = 0
    """A model that is given the buffers of its last run again checks this number instead of each buffer."""

    def __init__(self, memory: NDArray[np.uint8], dtype: str, shape: tuple[int, ...]) -> None:
        self._memory: NDArray[np.uint8] | None = memory
        self._dtype, self._shape = dtype, shape

    @classmethod
    def _for_tensor(cls, info: TensorInfo) -> "TensorBuffer":
        if info.type_name == "string":
            raise Error(
                f"tensor '{info.name}' holds strings, which a TensorBuffer cannot; use an Engine", "unsupported"
            )
        padded = np.zeros(byte_size(info) + _CACHE_LINE, np.uint8)
        start = -padded.ctypes.data % _CACHE_LINE
        return cls(padded[start : start + byte_size(info)], info.type_name, info.shape)

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> "TensorBuffer":
        """A buffer that shares the memory of a C-contiguous array. A read-only or misaligned one is copied."""
        if not _checked(data_array).flags.c_contiguous:
            raise ValueError("data_array must be C-contiguous, since the buffer shares its memory")
        array = np.require(data_array, requirements=["ALIGNED", "WRITEABLE"])
        return cls(_bytes_of(array), array.dtype.name, (array.size,))

    def _first_bytes(self, count: int, purpose: str) -> NDArray[np.uint8]:
        if self._memory is None:
            raise ValueError("TensorBuffer has been destroyed")
        if count > self._memory.size:
            raise Error(f"{purpose} takes {count} bytes, but the buffer has only {self._memory.size}")
        return self._memory[:count]

    def _bytes_for(self, info: TensorInfo) -> NDArray[np.uint8]:
        memory = self._first_bytes(byte_size(info), f"tensor '{info.name}'")
        # A tensor of a type that cannot be wrapped, such as int16, has to be given as another.
        if self._dtype != info.type_name and info.type_name in HOST_TYPES:
            raise Error(f"tensor '{info.name}' holds {info.type_name}, but its buffer holds {self._dtype}")
        return memory

    def write(self, data_array: Array) -> None:
        """Copies the array's bytes to the start of the buffer. Nothing is converted."""
        source = _bytes_of(_checked(data_array))
        self._first_bytes(source.size, "the array")[:] = source

    def read(self, num_elements: int, output_dtype: DTypeLike) -> Array:
        """A flat copy of the start of the buffer, whose bytes are taken as `output_dtype`."""
        result = np.empty(num_elements, _host_type(output_dtype))
        result.view(np.uint8)[:] = self._first_bytes(result.nbytes, f"reading {num_elements} elements")
        return result

    def get_tensor_details(self) -> dict[str, Any]:
        self._first_bytes(0, "")
        return {"dtype": self._dtype, "shape": list(self._shape)}

    def destroy(self) -> None:
        """Any later use raises `ValueError`. A model that ran on this buffer keeps its memory until it gets another."""
        self._memory = None
        TensorBuffer.destroyed_count += 1
