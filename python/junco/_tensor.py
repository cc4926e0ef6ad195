"""Tensors, and what is known of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from junco._error import Error

Array = NDArray[Any]
Shape = tuple[int, ...]

# How the C++ module hands over a TensorInfo, and a tensor with its bytes.
InfoFields = tuple[str, int, str, Shape, Shape, tuple[float, ...], tuple[int, ...], int]
TensorFields = tuple[InfoFields, NDArray[np.uint8]]

_STAND_INS = {"bfloat16": "uint16", "string": "object", "resource": "int32", "unknown": "void"}


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point), with one pair for the tensor or one for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]


@dataclass(frozen=True)
class TensorInfo:
    """All that is known of a tensor apart from its contents."""

    name: str
    index: int
    """Its position in the model file's list of tensors."""
    dtype: np.dtype[Any]
    """`void` for a type that Junco cannot hold."""
    shape: Shape
    shape_signature: Shape
    """The shape, with -1 where the file says that an axis may be resized."""
    quantization: Quantization | None


def info_from(fields: InfoFields) -> TensorInfo:
    name, index, dtype, shape, signature, scales, zero_points, axis = fields
    quantization = Quantization(scales, zero_points, axis) if scales else None
    return TensorInfo(name, index, np.dtype(_STAND_INS.get(dtype, dtype)), shape, signature, quantization)


class Tensor:
    """A view of an engine's memory. It stays safe to touch after the engine is resized or closed."""

    def __init__(self, fields: TensorFields) -> None:
        self.info = info_from(fields[0])
        self.name = self.info.name
        self.index = self.info.index
        self.dtype = self.info.dtype
        self.shape = self.info.shape
        self.quantization = self.info.quantization
        self._array: Array = fields[1].view(self.dtype).reshape(self.shape)

    def numpy(self) -> Array:
        """The elements, writable and without a copy."""
        return self._array.view()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)

    def checked(self, values: ArrayLike) -> Array:
        """`values` as an array; an error unless its type and shape are this tensor's."""
        array = np.asarray(values)
        if array.dtype != self.dtype:
            raise Error(f"tensor '{self.name}' holds {self.dtype}, not {array.dtype}")
        if array.shape != self.shape:
            raise Error(f"tensor '{self.name}' has shape {list(self.shape)}, not {list(array.shape)}")
        return array

    def copy_from(self, values: ArrayLike) -> None:
        """Copies elements in. Nothing is converted or broadcast."""
        self._array[...] = self.checked(values)

    def copy(self) -> Array:
        """The elements in an array of their own."""
        return self._array.copy()

    def __repr__(self) -> str:
        return f"<junco.Tensor {self.name!r} {self.dtype}{list(self.shape)}>"
