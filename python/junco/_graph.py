"""One graph of a model, in LiteRT's life cycle: resize, allocate, fill, run, read."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from numpy.typing import ArrayLike

from junco._details import scalar_type, shape_signature
from junco._engine import Engine, Variables
from junco._error import Error
from junco._model import Model, Subgraph
from junco._tensor import Array, Shape, Tensor, TensorInfo


def _not_ready() -> int:
    raise RuntimeError("the model is not ready; call allocate_tensors() before invoke()")


class Graph:
    """Raises what LiteRT does: `ValueError` for a bad index or value, `RuntimeError` for a bad shape or run."""

    def __init__(self, model: Model, index: int, variables: Variables, threads: int, keep_all: bool) -> None:
        self._model = model
        self._index = index
        self._variables = variables
        self._threads = threads
        self._keep_all = keep_all
        self._engine: Engine | None = None
        self._resized: dict[int, Shape] = {}
        """The inputs that wait for `allocate`, by tensor index."""
        self._tensors: dict[int, Tensor] = {}
        self.run: Callable[[], int] = _not_ready
        """The engine's native method, so that `Interpreter.invoke` costs one call. Give its result to `note_run`."""
        self.reshaping_runs = 0

    @cached_property
    def declared(self) -> Subgraph:
        return self._model.subgraph(self._index)

    def _checked(self, index: int) -> int:
        if not 0 <= operator.index(index) < len(self.declared.tensors):
            raise ValueError(f"there is no tensor {index}; subgraph {self._index} has {len(self.declared.tensors)}")
        return int(index)

    def info(self, index: int) -> TensorInfo:
        """With the shape that the tensor has now."""
        index = self._checked(index)
        if index in self._resized:
            return replace(self.declared.tensors[index], shape=self._resized[index])
        if self._engine is None:
            return self.declared.tensors[index]
        if index in self.declared.inputs or index in self.declared.outputs:
            return self.tensor(index).info
        return self._engine.tensor_infos()[index]

    def infos(self) -> list[TensorInfo]:
        infos = self.declared.tensors if self._engine is None else self._engine.tensor_infos()
        return [self.info(info.index) if info.index in self._resized else info for info in infos]

    def resize(self, index: int, shape: Shape, strict: bool = False) -> None:
        if operator.index(index) not in self.declared.inputs:
            raise RuntimeError(f"tensor {index} is not an input, so it cannot be resized")
        info = self.info(index)
        if shape == info.shape and not strict:
            return
        allowed = shape_signature(info)
        fits = len(shape) == len(allowed) and all(old in (-1, new) for old, new in zip(allowed, shape, strict=True))
        if strict and not fits:
            raise RuntimeError(f"input '{info.name}' can be resized only as {list(allowed)}, not to {list(shape)}")
        if min(shape, default=0) < 0:
            raise RuntimeError(f"input '{info.name}' cannot be resized to {list(shape)}, which has a negative size")
        if shape != info.shape:
            self._resized[info.index] = shape
            self._tensors.pop(info.index, None)
            self.run = _not_ready

    def allocate(self) -> None:
        if self.run is not _not_ready:
            return
        shapes = [self.info(index).shape for index in self.declared.inputs]
        if self._engine is None:
            keys = {signature.subgraph: signature.key for signature in self._model.signatures}
            self._engine = Engine(
                self._model,
                threads=self._threads,
                signature=keys[self._index] if self._index else "",
                shapes=shapes,
                keep=self._keep_all,
                variables=self._variables,
            )
        else:
            self._engine.resize_inputs(shapes)
            self._engine.reset_state()
        self._resized, self._tensors = {}, {}
        self.run = self._engine._native.run

    def note_run(self, reshaping_runs: int) -> None:
        """Forgets the tensors if the run replaced any."""
        if reshaping_runs != self.reshaping_runs:
            self.reshaping_runs = reshaping_runs
            self._tensors = {}

    def reset_state(self) -> None:
        if self._engine is not None:
            self._engine.reset_state()

    def tensor(self, index: int) -> Tensor:
        """An input, output, state or kept tensor."""
        return self._tensors.get(index) or self._fetch(self._checked(index))

    def _fetch(self, index: int) -> Tensor:
        if self._engine is None or index in self._resized:
            raise ValueError(f"tensor {index} has no memory; call allocate_tensors() first")
        try:
            tensor = self._engine.tensor(index)
        except Error as error:
            raise ValueError(f"{error}; experimental_preserve_all_tensors=True keeps inner tensors") from error
        if tensor.info.type_name == "bfloat16":
            elements = tensor.numpy().view(scalar_type(tensor.info))
            tensor = Tensor(replace(tensor.info, dtype=elements.dtype), elements)
        self._tensors[index] = tensor
        return tensor

    def write(self, index: int, values: ArrayLike) -> None:
        try:
            (self._tensors.get(index) or self.tensor(index)).copy_from(values)
        except Error as error:
            raise ValueError(f"Cannot set tensor: {error}") from None

    def read(self, index: int, copy: bool = True) -> Array:
        """A constant is always copied. A single number comes as a NumPy scalar."""
        tensor = self._tensors.get(index)
        array = None if tensor else self._constant(self._checked(index))
        if array is None:
            tensor = tensor or self.tensor(index)
            array = tensor.copy() if copy else tensor.numpy()
        return array if array.ndim or array.dtype == object else array[()]

    def _constant(self, index: int) -> Array | None:
        values = self._model.constant(index, self._index)
        info = self.declared.tensors[index]
        return values.view(scalar_type(info)) if values is not None and info.type_name == "bfloat16" else values
