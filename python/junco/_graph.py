"""One graph of a model, in LiteRT's life cycle: resize, allocate, fill, run, read."""

import operator
from collections.abc import Sequence
from dataclasses import replace

from numpy import ndarray
from numpy.typing import ArrayLike

from junco import _junco
from junco._details import scalar_type, shape_signature
from junco._devices import Delegate
from junco._engine import Engine, Variables
from junco._error import Error
from junco._model import Model, Subgraph
from junco._tensor import Array, Shape, Tensor, TensorInfo, info_from


class _NotReady:
    def run(self) -> int:
        raise RuntimeError("the model is not ready; call allocate_tensors() before invoke()")


class Graph:
    """Raises what LiteRT does: `ValueError` for a bad index or value, `RuntimeError` for a bad shape or run."""

    def __init__(
        self,
        model: Model,
        index: int,
        variables: Variables,
        threads: int,
        keep_all: bool,
        delegates: Sequence[Delegate],
    ) -> None:
        self._model = model
        self._index = index
        self._variables = variables
        self._threads = threads
        self._keep_all = keep_all
        self._delegates = delegates
        self._tensor_count, self.inputs, self.outputs = model._native.outline(index)
        self._declared: Subgraph | None = None
        self._engine: Engine | None = None
        self._resized: dict[int, Shape] = {}
        """The inputs that wait for `allocate`, by tensor index."""
        self._tensors: dict[int, Tensor] = {}
        self._views: dict[int, Array] = {}
        """Of those of `_tensors` that are plain arrays. Small models spend most of their time in `write` and `read`."""
        self.native: _junco.Engine | _NotReady = _NotReady()
        """For `Interpreter.invoke` to run in a single call. What `run` returns goes to `note_run`."""
        self.reshaping_runs = 0

    @property
    def declared(self) -> Subgraph:
        """Loading and running do without this: with a scale for each channel, it takes megabytes."""
        # `cached_property` would give the object a real dict, which slows every attribute that `invoke` reads.
        self._declared = self._declared or self._model.subgraph(self._index)
        return self._declared

    def _declared_info(self, index: int) -> TensorInfo:
        return info_from(self._model._native.tensor_info(index, self._index))

    def _checked(self, index: int) -> int:
        if not 0 <= operator.index(index) < self._tensor_count:
            raise ValueError(f"there is no tensor {index}; subgraph {self._index} has {self._tensor_count}")
        return int(index)

    def info(self, index: int) -> TensorInfo:
        """With the shape that the tensor has now."""
        index = self._checked(index)
        if index in self._resized:
            return replace(self._declared_info(index), shape=self._resized[index])
        if self._engine is None:
            return self._declared_info(index)
        if index in self.inputs or index in self.outputs:
            return self.tensor(index).info
        return self._engine.tensor_infos()[index]

    def infos(self) -> list[TensorInfo]:
        infos = self.declared.tensors if self._engine is None else self._engine.tensor_infos()
        return [self.info(info.index) if info.index in self._resized else info for info in infos]

    def resize(self, index: int, shape: Shape, strict: bool = False) -> None:
        if index in self._tensors and self._tensors[index].shape == shape:
            return
        if not 0 <= operator.index(index) < self._tensor_count:
            raise RuntimeError(f"there is no tensor {index} to resize")
        info = self.info(index)
        allowed = shape_signature(info)
        fits = len(shape) == len(allowed) and all(old in (-1, new) for old, new in zip(allowed, shape, strict=True))
        if strict and not fits:
            raise RuntimeError(f"input '{info.name}' can be resized only as {list(allowed)}, not to {list(shape)}")
        if min(shape, default=0) < 0:
            raise RuntimeError(f"input '{info.name}' cannot be resized to {list(shape)}, which has a negative size")
        # Many programs resize the outputs too, whose shapes follow from the inputs' in any case.
        if shape != info.shape and index in self.inputs:
            self._resized[info.index] = shape
            self._tensors.pop(info.index, None)
            self._views.pop(info.index, None)
            self.native = _NotReady()

    def allocate(self) -> None:
        if not isinstance(self.native, _NotReady):
            return
        shapes = [self.info(index).shape for index in self.inputs]
        if self._engine is None:
            keys = {signature.subgraph: signature.key for signature in self._model.signatures}
            self._engine = Engine(
                self._model,
                device="cpu",
                threads=self._threads,
                signature=keys[self._index] if self._index else "",
                shapes=shapes,
                keep=self._keep_all,
                variables=self._variables,
                delegates=self._delegates,
            )
        else:
            self._engine.resize_inputs(shapes)
            self._engine.reset_state()
        self._resized, self._tensors, self._views = {}, {}, {}
        self.native = self._engine._native

    def note_run(self, reshaping_runs: int) -> None:
        """Forgets the tensors if the run replaced any."""
        if reshaping_runs != self.reshaping_runs:
            self.reshaping_runs = reshaping_runs
            self._tensors, self._views = {}, {}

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
        if tensor.shape and tensor.info.type_name != "string":
            self._views[index] = tensor.numpy()
        return tensor

    def write(self, index: int, values: ArrayLike) -> None:
        view = self._views.get(index)
        if view is not None and type(values) is ndarray and values.dtype is view.dtype and values.shape == view.shape:
            view[...] = values
            return
        try:
            self.tensor(index).copy_from(values)
        except Error as error:
            raise ValueError(f"Cannot set tensor: {error}") from None

    def read(self, index: int, copy: bool = True) -> Array:
        """A constant is always copied. A single number comes as a NumPy scalar."""
        if (view := self._views.get(index)) is not None:
            return view.copy() if copy else view.view()
        array = None if index in self._tensors else self._constant(self._checked(index))
        if array is None:
            tensor = self.tensor(index)
            array = tensor.copy() if copy else tensor.numpy()
        return array if array.ndim or array.dtype == object else array[()]

    def _constant(self, index: int) -> Array | None:
        values = self._model.constant(index, self._index)
        if values is None:
            return None
        info = self._declared_info(index)
        return values.view(scalar_type(info)) if info.type_name == "bfloat16" else values
