"""Stands in for `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`: change the import and nothing else."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from junco._engine import Engine
from junco._error import Error
from junco._model import Model, PathLike
from junco._tensor import Array, Quantization, Shape, Tensor, TensorInfo

__all__ = ["Interpreter", "OpResolverType"]

Details = dict[str, Any]


class OpResolverType(enum.Enum):
    """LiteRT's choice of kernels. Junco accepts each and always uses its fastest."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def _details(info: TensorInfo) -> Details:
    quantization = info.quantization or Quantization((), ())
    resizable = -1 in info.shape_signature
    return {
        "name": info.name,
        "index": info.index,
        "shape": np.array(info.shape, np.int32),
        "shape_signature": np.array(info.shape_signature if resizable else info.shape, np.int32),
        "dtype": info.dtype.type,
        "quantization": (quantization.scale, quantization.zero_point) if len(quantization.scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(quantization.scales, np.float32),
            "zero_points": np.array(quantization.zero_points, np.int32),
            "quantized_dimension": quantization.axis,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


class Interpreter:
    """Runs a .tflite model through LiteRT's interface. Tensors are reached by their index in the file."""

    def __init__(
        self,
        model_path: PathLike | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
    ) -> None:
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise ValueError("exactly one of `model_path` and `model_content` must be given, and not be empty")
        if experimental_delegates:
            raise ValueError("Junco does not load delegates; leave out `experimental_delegates`")
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"the number of threads must be an integer of at least 1, not {num_threads!r}")
        try:
            self._model = Model(source)
        except Error as error:
            raise ValueError(str(error)) from error
        self._threads = num_threads or 1
        self._keep_all = experimental_preserve_all_tensors
        self._inputs = self._model.inputs
        self._engine: Engine | None = None
        self._allocated: Engine | None = None
        """The engine, unless a resize is pending."""
        self._tensors: dict[int, Tensor] = {}

    def allocate_tensors(self) -> None:
        """Compiles the model for the current input shapes. Unsupported ops and bad shapes are reported here."""
        if self._allocated is not None:
            return
        shapes = [info.shape for info in self._inputs]
        if self._engine is None:
            self._engine = Engine(self._model, threads=self._threads, shapes=shapes, keep=bool(self._keep_all))
        else:
            self._engine.resize_inputs(shapes)
        self._allocated = self._engine
        self._tensors = {}

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Sets an input's shape for the next `allocate_tensors`. If `strict`, only axes marked -1 may change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"the new shape must be a list of sizes, not an array of rank {sizes.ndim}")
        shape: Shape = tuple(sizes.tolist())
        positions = [position for position, info in enumerate(self._inputs) if info.index == input_index]
        if not positions:
            raise ValueError(f"tensor {input_index} is not an input")
        info = self._inputs[positions[0]]
        signature = info.shape_signature
        fits = len(shape) == len(signature) and all(old in (-1, new) for old, new in zip(signature, shape, strict=True))
        if strict and not fits:
            raise RuntimeError(f"input '{info.name}' can be resized only as {list(signature)}, not to {list(shape)}")
        if shape != info.shape:
            self._inputs[positions[0]] = replace(info, shape=shape)
            self._allocated = None
            self._tensors = {}

    def get_input_details(self) -> list[Details]:
        return [_details(info) for info in self._inputs]

    def get_output_details(self) -> list[Details]:
        infos = self._model.outputs if self._engine is None else [tensor.info for tensor in self._engine.outputs]
        return [_details(info) for info in infos]

    def get_tensor_details(self) -> list[Details]:
        infos = self._model.tensors if self._engine is None else self._engine.tensor_infos()
        inputs = {info.index: info for info in self._inputs}
        return [_details(inputs.get(info.index, info)) for info in infos]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            signature.key: {"inputs": list(signature.inputs), "outputs": list(signature.outputs)}
            for signature in self._model.signatures
        }

    def _tensor(self, index: int) -> Tensor:
        tensor = self._tensors.get(index)
        if tensor is None:
            if self._allocated is None:
                raise ValueError(f"tensor {index} has no memory; call allocate_tensors() first")
            try:
                tensor = self._tensors[index] = self._allocated.tensor(int(index))
            except Error as error:
                raise ValueError(f"{error}; experimental_preserve_all_tensors=True keeps inner tensors") from error
        return tensor

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies an array of the tensor's own type and shape in."""
        try:
            self._tensor(tensor_index).copy_from(value)
        except Error as error:
            raise ValueError(f"Cannot set tensor: {error}") from None

    def get_tensor(self, tensor_index: int) -> Array:
        """A copy of a tensor."""
        if tensor_index not in self._tensors:
            try:
                constant = self._model.constant(int(tensor_index))
            except Error as error:
                raise ValueError(str(error)) from error
            if constant is not None:
                return constant
        return self._tensor(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a writable view of a tensor, as it is at the time of each call."""
        return lambda: self._tensor(tensor_index).numpy()

    def invoke(self) -> None:
        """Runs the model, without holding the GIL."""
        if self._allocated is None:
            raise RuntimeError("the model is not ready; call allocate_tensors() before invoke()")
        self._allocated._native.run()

    def reset_all_variables(self) -> None:
        """Sets recurrent state back to zero."""
        if self._engine is not None:
            self._engine.reset_state()
