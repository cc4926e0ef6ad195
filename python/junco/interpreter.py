"""Stands in for `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`: change the import and nothing else."""

import enum
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from junco import _devices, _junco
from junco._details import Details, op_details, tensor_details
from junco._engine import Variables
from junco._error import Error
from junco._graph import Graph
from junco._model import Model, PathLike
from junco._tensor import Array

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]

_MAX_THREADS = 1024

# Interpreters of one model share it, and with it the packed weights.
_models: WeakValueDictionary[object, Model] = WeakValueDictionary()


def _model_at(path: str) -> Model:
    status = os.stat(path)
    key = (path, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    model = _models[key] = _models.get(key) or Model(path)
    return model


def _model_of(content: bytes) -> Model:
    model = _models.get(len(content))
    if model is None or not content.startswith(model.data):
        model = _models[len(content)] = Model(content)
    return model


class _NoLibraryError(ValueError, OSError):
    """LiteRT documents the first and raises the second, so programs catch either."""


class Delegate(_devices.Delegate):
    """A delegate from a plug-in library. Raises `ValueError` if that does not load, or makes none."""

    def __init__(self, library: str, options: Mapping[str, object] | None = None) -> None:
        try:
            super().__init__(library, options)
        except Error as error:
            kind = _NoLibraryError if error.category == "io" else ValueError
            raise kind(f"Failed to load delegate from {library}\n{error}") from error

    def _get_native_delegate_pointer(self) -> int:
        return self._native.handle()


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> Delegate:
    """For `Interpreter`'s `experimental_delegates`; see `Delegate`."""
    return Delegate(library, options)


def _hosted(delegate: Any) -> _devices.Delegate:
    """As in LiteRT, any object that gives the address of a `TfLiteDelegate` will do."""
    if isinstance(delegate, _devices.Delegate):
        return delegate
    borrowed = _devices.Delegate.__new__(_devices.Delegate)
    borrowed._native = _junco.Delegate.borrow(delegate._get_native_delegate_pointer() or 0, delegate)
    return borrowed


class OpResolverType(enum.Enum):
    """LiteRT's choice of kernels. Junco accepts each and always uses its fastest."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a .tflite model through LiteRT's interface. Tensors are reached by their index in the file.

    The options that tune LiteRT's own delegates are accepted and change nothing.
    """

    def __init__(
        self,
        model_path: PathLike | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if bool(model_path) == bool(model_content):
            raise ValueError("exactly one of `model_path` and `model_content` must be given, and not be empty")
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"the number of threads must be an integer of at least 1, not {num_threads!r}")
        try:
            self._model = _model_at(os.fsdecode(model_path)) if model_path else _model_of(bytes(model_content or b""))
        except (Error, OSError) as error:
            raise ValueError(str(error)) from error
        self._compress_zero_points = experimental_compress_quantization_zero_points
        self._signatures = {signature.key: signature for signature in self._model.signatures}
        variables, threads = Variables(self._model), min(num_threads or 1, _MAX_THREADS)
        delegates = [_hosted(delegate) for delegate in experimental_delegates or ()]
        self._graphs = [
            Graph(self._model, index, variables, threads, bool(experimental_preserve_all_tensors), delegates)
            for index in range(self._model.subgraph_count)
        ]
        self._main = self._graphs[0]
        if delegates:
            self._apply_delegates()

    def _apply_delegates(self) -> None:
        """Programs expect to learn from the constructor that a delegate fails. Other faults wait for their turn."""
        try:
            self._main.allocate()
        except Error as error:
            if error.category == "runtime":
                raise

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        """Whether details give one zero point for an axis whose zero points are all the same."""
        return self._compress_zero_points

    def allocate_tensors(self) -> None:
        """Compiles the model for the current input shapes. Unsupported ops and bad shapes are reported here."""
        self._main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Sets an input's shape for the next `allocate_tensors`. If `strict`, only axes marked -1 may change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"the new shape must be a list of sizes, not an array of rank {sizes.ndim}")
        self._main.resize(input_index, tuple(sizes.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies an array of the tensor's own type and shape in."""
        self._main.write(tensor_index, value)

    def invoke(self) -> None:
        """Runs the model, without holding the GIL."""
        graph = self._main
        if (reshaping_runs := graph.native.run()) != graph.reshaping_runs:
            graph.note_run(reshaping_runs)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of a tensor."""
        return (self._graph(subgraph_index) if subgraph_index else self._main).read(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a writable view of a tensor, as it is at the time of each call."""
        return lambda: self._main.read(tensor_index, copy=False)

    def reset_all_variables(self) -> None:
        """Sets the main graph's recurrent state back to zero. As in LiteRT, resource variables keep their values."""
        self._main.reset_state()

    def num_subgraphs(self) -> int:
        return len(self._graphs)

    def get_input_details(self) -> list[Details]:
        return [self._get_tensor_details(index, 0) for index in self._main.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._get_tensor_details(index, 0) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        return [tensor_details(info, self._compress_zero_points) for info in self._graph(subgraph_index).infos()]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs."""
        return {
            key: {side: list(indices) for side, indices in sides.items()}
            for key, sides in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if the model has just one signature."""
        if signature_key is None:
            if len(self._signatures) != 1:
                raise ValueError(f"the model has {len(self._signatures)} signatures, so `signature_key` must name one")
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)

    def _graph(self, index: int) -> Graph:
        if not 0 <= operator.index(index) < len(self._graphs):
            raise ValueError(f"there is no subgraph {index}; the model has {len(self._graphs)}")
        return self._graphs[index]

    # LiteRT marks the rest as private, but programs call them.

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int) -> Details:
        info = self._graph(int(subgraph_index)).info(int(tensor_index))
        return tensor_details(info, self._compress_zero_points)

    def _get_op_details(self, op_index: int) -> Details:
        graph = self._main.declared
        if not 0 <= op_index < len(graph.nodes):
            raise ValueError(f"there is no op {op_index}; the model has {len(graph.nodes)}")
        return op_details(int(op_index), graph.nodes[op_index], graph.tensors)

    def _get_ops_details(self) -> list[Details]:
        return [self._get_op_details(index) for index in range(len(self._main.declared.nodes))]

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {"inputs": dict(signature.inputs), "outputs": dict(signature.outputs)}
            for key, signature in self._signatures.items()
        }


class InterpreterWithCustomOps(Interpreter):
    """Registerers are code for LiteRT's C++ resolver, which Junco cannot call: it must have the ops itself."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if custom_op_registerers and (missing := self._model.unsupported_ops):
            raise ValueError(f"Junco cannot call `custom_op_registerers`, and lacks these ops: {', '.join(missing)}")


class SignatureRunner:
    """Calls one signature with arrays by name. It shares tensors and variables with its interpreter."""

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise ValueError("a signature runner needs an interpreter")
        if signature_key is None or signature_key not in interpreter._signatures:
            raise ValueError(f"there is no signature {signature_key!r}; the model has {list(interpreter._signatures)}")
        signature = interpreter._signatures[signature_key]
        self._interpreter = interpreter
        self._subgraph_index = signature.subgraph
        self._inputs = signature.inputs
        self._outputs = signature.outputs

    def __call__(self, /, **kwargs: ArrayLike) -> dict[str, Array]:
        """Resizes the inputs to the arrays' shapes, runs, and returns copies of the outputs."""
        if kwargs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes the inputs {list(self._inputs)}, not {list(kwargs)}")
        graph = self._interpreter._graphs[self._subgraph_index]
        for name, values in kwargs.items():
            graph.resize(self._inputs[name], np.shape(values))
        graph.allocate()
        for name, values in kwargs.items():
            graph.write(self._inputs[name], values)
        graph.note_run(graph.native.run())
        return {name: graph.read(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._outputs)

    def _details(self, indices: dict[str, int]) -> dict[str, Details]:
        details = self._interpreter._get_tensor_details
        return {name: details(index, self._subgraph_index) for name, index in indices.items()}
