"""A model compiled for running."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike

from junco import _junco
from junco._devices import Delegate, DeviceInfo, device_fields
from junco._error import Error
from junco._fork import fork_safe_lock
from junco._gpu import GpuOptions
from junco._model import Model, PathLike, Source
from junco._tensor import Array, Shape, Tensor, TensorInfo, info_from, tensor_from

Key = int | str
Precision = Literal["full", "half"]
Inputs = Array | Sequence[ArrayLike] | Mapping[str, ArrayLike] | Mapping[int, ArrayLike]


@dataclass(frozen=True)
class StepProfile:
    """One step of an engine's plan: a node, or several fused ones."""

    ops: str
    kernel: str
    """The algorithm used; "reference" means the unoptimised reference kernel."""
    shape: Shape
    macs: int
    ms: float


class Variables:
    """The resource variables and hash tables of a model, which persist across runs and resizes.

    Engines that share one `Variables`, say for different signatures, see each other's writes and run one at a time.
    """

    def __init__(self, model: Model) -> None:
        self._native = _junco.Variables(model._native)

    def reset(self) -> None:
        """Clears them all, so that the next run initialises them as the first run did."""
        self._native.reset()

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle Variables, which live in this process's engines; pickle the Model instead")


def _sizes(shape: Sequence[int]) -> list[int]:
    return [int(size) for size in shape]


def _array_to_bind(own: Tensor, memory: Tensor | Array) -> Array:
    """A view of `memory`. Raises `Error` unless it can stand for `own` without a copy."""
    if own.info.type_name == "string":
        raise Error(f"tensor '{own.name}' holds strings, which cannot be bound")
    if isinstance(memory, Tensor):
        if memory.quantization not in (None, own.quantization):
            raise Error(f"tensor '{own.name}' cannot be bound to one with another scale or zero point")
        memory = memory.numpy()
    if not isinstance(memory, np.ndarray) or not memory.flags.c_contiguous or not memory.flags.writeable:
        raise Error(f"tensor '{own.name}' can be bound only to a tensor, or to a writable, C-contiguous array")
    return own.checked(memory).view()


class Engine:
    """A model compiled for a device and for concrete shapes, with the memory to run it.

    A tensor's key is its position, or its name in the file or in a signature. `shapes` overrides the file's input
    shapes, as a dict by name or a list of all. `keep` lists the indices of inner tensors to keep for `tensor`, or is
    True for all. Pass `variables` to share them with other engines of the same `Model`; by default each has its own.

    `device` is "cpu", "gpu[:N]", "edgetpu[:NAME]", "nnapi[:NAME]", "accelerator" for the first of those that works, or
    "auto" for the fastest. The default is the CPU, or an Edge TPU if the model or its `twin` (the same model compiled
    for the Edge TPU) can use one. `delegates` get the first choice of ops. See docs/devices.md.

    `precision="half"` lets a GPU use 16-bit floats, and the CPU if that is faster. The default is "full", unless the
    model's metadata asks for half. See docs/numerics.md.
    """

    def __init__(
        self,
        model: Model | Source,
        *,
        device: str = "",
        threads: int = 1,
        signature: str = "",
        shapes: Mapping[str, Sequence[int]] | Sequence[Sequence[int]] = (),
        keep: Sequence[int] | bool = False,
        variables: Variables | None = None,
        delegates: Sequence[Delegate] = (),
        twin: PathLike | None = None,
        gpu: GpuOptions | None = None,
        precision: Precision | None = None,
    ) -> None:
        model = model if isinstance(model, Model) else Model(model)
        by_name = {name: _sizes(shape) for name, shape in shapes.items()} if isinstance(shapes, Mapping) else {}
        in_order = [] if isinstance(shapes, Mapping) else [_sizes(shape) for shape in shapes]
        kept = [] if isinstance(keep, bool) else list(keep)
        shared = None if variables is None else variables._native
        devices = device_fields(delegates, twin, gpu)
        native = _junco.Engine(
            model._native, device, threads, signature, by_name, in_order, kept, keep is True, shared, devices, precision
        )
        self._attach(model, native)

    @classmethod
    def _wrap(cls, model: Model, native: _junco.Engine) -> "Engine":
        engine = cls.__new__(cls)
        engine._attach(model, native)
        return engine

    def _attach(self, model: Model, native: _junco.Engine) -> None:
        running = native.model()
        self.model = model if running.is_same(model._native) else Model._wrap(running)
        """The model that runs: the one passed in, or its Edge TPU twin if that is in use."""
        self._native = native
        self._reshaping_runs = 0
        self._has_bindings = False
        self._lock = fork_safe_lock()
        self._inputs: tuple[Tensor, ...] | None = None
        self._outputs: tuple[Tensor, ...] | None = None
        self._positions: dict[bool, dict[int, int]] = {}  # Of inputs and of outputs, by their index in the file.

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """Views of the engine's own memory, which keep their contents across runs. A resize replaces them."""
        with self._lock:
            if self._inputs is None:
                self._inputs = tuple(map(tensor_from, self._native.inputs()))
            return self._inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """Views of the outputs. A run that changes an output's shape replaces its view, so fetch it after each run."""
        with self._lock:
            if self._outputs is None:
                self._outputs = tuple(map(tensor_from, self._native.outputs()))
            return self._outputs

    def bind_input(self, key: Key, memory: Tensor | Array) -> None:
        """Makes the engine read an input from `memory`, without a copy, from now on.

        `memory` is a tensor of any engine, or a writable, C-contiguous array, with the input's dtype and shape.
        """
        with self._lock:
            position = self._position(key, is_input=True)
            bound = self._bind(self.inputs[position], position, memory, is_input=True)
            self._inputs = tuple(bound if tensor.index == bound.index else tensor for tensor in self.inputs)

    def bind_output(self, key: Key, memory: Tensor | Array) -> None:
        """Makes the engine write an output to `memory`, which is as for `bind_input`, from now on.

        `engine.bind_output(key, engine.input(key))` binds an output to an input, so that each run starts from what the
        last one left. A KV cache is then updated in place.
        """
        with self._lock:
            position = self._position(key, is_input=False)
            bound = self._bind(self.outputs[position], position, memory, is_input=False)
            self._outputs = (*self.outputs[:position], bound, *self.outputs[position + 1 :])

    def _bind(self, own: Tensor, position: int, memory: Tensor | Array, is_input: bool) -> Tensor:
        array = _array_to_bind(own, memory)
        if not self._has_bindings:
            # The first binding gives an output that is also an input a tensor of its own.
            self._has_bindings, self._outputs = True, None
        self._native.bind(is_input, position, array.reshape(-1).view(np.uint8))
        return Tensor(own.info, array)

    def _position(self, key: Key, is_input: bool) -> int:
        tensors = self.inputs if is_input else self.outputs
        if isinstance(key, str):
            index = self._native.index_of(key, is_input)
            if is_input not in self._positions:
                self._positions[is_input] = {tensors[at].index: at for at in reversed(range(len(tensors)))}
            return self._positions[is_input][index]
        if not 0 <= key < len(tensors):
            raise Error(f"there is no {'input' if is_input else 'output'} {key}; the model has {len(tensors)}")
        return key

    def input(self, key: Key) -> Tensor:
        return self.inputs[self._position(key, is_input=True)]

    def output(self, key: Key) -> Tensor:
        return self.outputs[self._position(key, is_input=False)]

    def tensor(self, index: int) -> Tensor:
        """An input, output, state or kept tensor, by its index in the file."""
        return tensor_from(self._native.tensor(index))

    def tensor_infos(self) -> list[TensorInfo]:
        """The file's tensors, with the shapes that follow from the current input shapes, or that the last run gave."""
        return [info_from(fields) for fields in self._native.tensor_infos()]

    def _in_order(self, inputs: Inputs) -> Sequence[ArrayLike]:
        if isinstance(inputs, Mapping):
            given = {self._position(key, is_input=True): values for key, values in inputs.items()}
            for position, tensor in enumerate(self.inputs):
                if position not in given:
                    raise Error(f"input '{tensor.name}' is missing")
            if len(given) < len(inputs):
                raise Error("an input is given twice, under different names")
            return [given[position] for position in range(len(given))]
        ordered = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if len(ordered) != len(self.inputs):
            raise Error(f"the model takes {len(self.inputs)} inputs, not {len(ordered)}")
        return ordered

    def _copy_in(self, inputs: Sequence[ArrayLike]) -> None:
        """Checks every array before it writes any. An array may alias another of the engine's own inputs."""
        own = self.inputs
        arrays = [tensor.checked(values) for tensor, values in zip(own, inputs, strict=True)]
        for position in range(1, len(own)):
            array = arrays[position]
            # One overlap check costs as much as copying a few KiB, and a model may have thousands of inputs.
            is_small = array.nbytes < 4096 * position
            if is_small or any(np.may_share_memory(array, earlier.numpy()) for earlier in own[:position]):
                arrays[position] = array.copy()
        for tensor, array in zip(own, arrays, strict=True):
            tensor.copy_from(array)

    @overload
    def run(self) -> None: ...
    @overload
    def run(self, inputs: Inputs, outputs: Sequence[Key] | None = None) -> list[Array]: ...
    @overload
    def run(self, *, outputs: Sequence[Key]) -> list[Array]: ...
    def run(self, inputs: Inputs | None = None, outputs: Sequence[Key] | None = None) -> list[Array] | None:
        """Runs the model, without holding the GIL.

        With no arguments it reads and writes the engine's own tensors. Otherwise it copies in `inputs` (a list, a
        dict by key, or one array) and returns copies of the `outputs` that you list, or of all outputs.
        """
        if inputs is None and outputs is None:
            self._run()
            return None
        with self._lock:
            keys = [outputs] if isinstance(outputs, str) else outputs
            chosen = None if keys is None else [self._position(key, is_input=False) for key in keys]
            if inputs is not None:
                self._copy_in(self._in_order(inputs))
            self._run()
            results = self.outputs if chosen is None else [self.outputs[position] for position in chosen]
            return [tensor.copy() for tensor in results]

    def _run(self) -> None:
        count = self._native.run()
        if count != self._reshaping_runs:
            with self._lock:
                self._reshaping_runs = count
                self._outputs = None

    def cancel(self) -> None:
        """Stops a run in progress on another thread, which then raises an `Error` of the category "cancelled"."""
        self._native.cancel()

    def profile(self) -> list[StepProfile]:
        """Runs once and times each step."""
        with self._lock:
            self._outputs = None
            return [StepProfile(*fields) for fields in self._native.profile()]

    def resize_input(self, key: Key, shape: Sequence[int]) -> None:
        """Recompiles for a new input shape and resets recurrent state. If that fails, the engine is unchanged."""
        with self._lock:
            shapes: list[Sequence[int]] = [tensor.shape for tensor in self.inputs]
            shapes[self._position(key, is_input=True)] = shape
            self.resize_inputs(shapes)

    def resize_inputs(self, shapes: Sequence[Sequence[int]]) -> None:
        """Resizes all inputs at once, for models whose input shapes depend on each other."""
        with self._lock:
            sizes = [_sizes(shape) for shape in shapes]
            # First, since the child of a fork may get the resized engine without the rest of this call.
            self._inputs = self._outputs = None
            self._native.resize_inputs(sizes)

    def reset_state(self) -> None:
        """Zeroes the recurrent state, which otherwise carries over between runs. It leaves `variables` alone."""
        self._native.reset_state()

    @property
    def variables(self) -> Variables:
        variables = Variables.__new__(Variables)
        variables._native = self._native.variables()
        return variables

    @property
    def last_run_ms(self) -> float:
        return self._native.last_run_ms()

    @property
    def device(self) -> str:
        """The device in use, such as "cpu" or "gpu:0". With delegates and no device, it names the first delegate."""
        return self.device_info.device

    @property
    def device_info(self) -> DeviceInfo:
        return DeviceInfo(*self._native.device_info())

    @property
    def fallback_reason(self) -> str:
        """Why the engine fell back from a device that its `device` option allows; empty if it did not."""
        return self._native.fallback_reason()

    @property
    def isa(self) -> str:
        return self._native.isa()

    @property
    def threads(self) -> int:
        return self._native.threads()

    @property
    def precision(self) -> Precision:
        return self._native.precision()

    @property
    def arena_bytes(self) -> int:
        return self._native.arena_bytes()

    @property
    def placement(self) -> dict[str, int]:
        """The number of nodes that each device runs, counted after graph optimisation."""
        return self._native.placement()

    def close(self) -> None:
        """Waits for any run, then frees memory and threads. Any later use except `close` raises an error."""
        with self._lock:
            self._native.close()
            self._inputs = self._outputs = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle an Engine, which is compiled for this machine; pickle its Model or a task")

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
