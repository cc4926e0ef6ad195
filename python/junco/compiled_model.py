"""A drop-in replacement for `ai_edge_litert.compiled_model`, the API of LiteRT 2: change only the import."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from junco import _junco
from junco._buffer_runner import BufferRunner, Ports
from junco._engine import Engine, Variables
from junco._error import Error
from junco._model import Model, PathLike, Signature
from junco._tensor import Shape, info_from
from junco.environment import Environment, EnvironmentOptions
from junco.hardware_accelerator import HardwareAccelerator
from junco.options import CpuKernelMode, CpuOptions, GpuOptions, Options
from junco.tensor_buffer import TensorBuffer, byte_size

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "Options",
    "TensorBuffer",
]

_PLACEHOLDER_KEY = "<placeholder signature>"  # LiteRT's key for the main graph of a file that has no signatures.
_HOST_MEMORY = 1  # LiteRT's code for that kind of buffer.


def _options_from(hardware_accel: HardwareAccelerator | None, options: Options | None) -> Options:
    if options is not None and hardware_accel is not None:
        raise ValueError("Pass either options or hardware_accel, not both.")
    return options or Options(HardwareAccelerator.CPU if hardware_accel is None else hardware_accel)


def _main_signature(model: Model) -> Signature:
    inputs, outputs = ({info.name: info.index for info in side} for side in (model.inputs, model.outputs))
    return Signature(_PLACEHOLDER_KEY, inputs, outputs)


def _requirements(ports: Ports, index: int) -> dict[str, Any]:
    return {"buffer_size": byte_size(ports.infos[ports.checked(index)]), "supported_types": [_HOST_MEMORY]}


def _build_engine(
    model: Model, key: str, devices: list[str], threads: int, variables: Variables, shapes: list[Shape]
) -> _junco.Engine:
    """Builds on the first of `devices` that can run the signature."""
    try:
        engine = Engine(model, device=devices[0], threads=threads, signature=key, shapes=shapes, variables=variables)
    except Error:
        if len(devices) == 1:
            raise
        return _build_engine(model, key, devices[1:], threads, variables, shapes)
    return engine._native


class CompiledModel:
    """A model whose signatures run on `TensorBuffer`s. Make one with `from_file` or `from_buffer`.

    A buffer may be both an input and an output of one run, and may be passed to several signatures. A KV cache that is
    passed so is updated in place. Each signature is compiled when it is first used.
    """

    def __init__(self, model: Model, environment: Environment | None = None, options: Options | None = None) -> None:
        self.environment = environment or Environment.create()
        if self.environment.is_closed:
            raise ValueError("the environment is closed")
        options = options or Options()
        known = {HardwareAccelerator.GPU: "gpu", HardwareAccelerator.CPU: "cpu"}
        self._devices = [name for flag, name in known.items() if options.hardware_accelerators & flag]
        if not self._devices:
            raise Error("Junco runs a CompiledModel on the CPU or a GPU; allow one of them", "unsupported")
        if unsupported := model.unsupported_ops:
            raise Error(f"{model.path or 'the model'} has unsupported ops: {', '.join(unsupported)}", "unsupported")
        threads, variables = max(options.cpu_options.num_threads, 1), Variables(model)
        runners = []
        for signature in model.signatures or [_main_signature(model)]:
            key = signature.key if model.signatures else ""
            inputs, outputs = ([*map(info_from, side(key))] for side in (model._native.inputs, model._native.outputs))
            build = partial(_build_engine, model, key, self._devices, threads, variables)
            runners.append(BufferRunner(signature, inputs, outputs, build))
        self._runners: list[BufferRunner] | None = runners
        self._indices = {runner.key: index for index, runner in enumerate(runners)}
        if "cpu" not in self._devices:
            runners[0].engine()  # Reports a missing device now.

    @classmethod
    def from_file(
        cls,
        model_path: PathLike,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> "CompiledModel":
        """`hardware_accel` is short for `options.hardware_accelerators`. The default is one thread of the CPU."""
        options = _options_from(hardware_accel, options)
        return cls(Model(os.fspath(model_path)), environment, options)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> "CompiledModel":
        options = _options_from(hardware_accel, options)
        return cls(Model(memoryview(model_data)), environment, options)

    def _all_runners(self) -> list[BufferRunner]:
        if self._runners is None:
            raise Error("the model is closed", "invalid_state")
        return self._runners

    def _at(self, index: int) -> BufferRunner:
        runners = self._all_runners()
        if not 0 <= index < len(runners):
            raise Error(f"there is no signature {index}; the model has {len(runners)}")
        return runners[index]

    def _named(self, key: str) -> BufferRunner:
        if key not in self._indices:
            raise Error(f"there is no signature '{key}'; the model has {', '.join(self._indices)}")
        return self._at(self._indices[key])

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            runner.key: {"inputs": [*runner.inputs.names], "outputs": [*runner.outputs.names]}
            for runner in self._all_runners()
        }

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        key = self._at(index).key
        return {"key": key, **self.get_signature_list()[key]}

    def get_num_signatures(self) -> int:
        return len(self._all_runners())

    def get_signature_index(self, key: str) -> int:
        """-1 if there is no such signature."""
        return self._indices.get(key, -1)

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return self._named(signature_key).compiled().inputs.details()

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return self._named(signature_key).compiled().outputs.details()

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._at(signature_index).compiled().inputs, input_index)

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._at(signature_index).compiled().outputs, output_index)

    def is_fully_accelerated(self) -> bool:
        """Whether the best device that the options allow runs every op. For the CPU, that is always so."""
        return self._devices == ["cpu"] or all(
            runner.engine().placement()["cpu"] == 0 for runner in self._all_runners()
        )

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        return TensorBuffer._for_tensor(self._named(signature_key).compiled().inputs.info_of(input_name))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        return TensorBuffer._for_tensor(self._named(signature_key).compiled().outputs.info_of(output_name))

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [*map(TensorBuffer._for_tensor, self._at(signature_index).compiled().inputs.infos)]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [*map(TensorBuffer._for_tensor, self._at(signature_index).compiled().outputs.infos)]

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """With `strict`, only the axes that the file marks as dynamic may change. Create new buffers afterwards."""
        self._at(signature_index).resize(input_index, dims, strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        if signature_key not in self._indices:
            raise ValueError(f"Unknown signature: {signature_key}")
        runner = self._named(signature_key)
        if input_name not in runner.inputs.names:
            raise ValueError(f"Unknown input '{input_name}' for signature '{signature_key}'")
        runner.resize(runner.inputs.names.index(input_name), dims, strict)

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        """Runs without holding the GIL. Names that the signature lacks are ignored."""
        runner = self._named(signature_key)
        runner.run(runner.inputs.in_order(input_map), runner.outputs.in_order(output_map))

    def run_by_index(
        self, signature_index: int, input_buffers: Sequence[TensorBuffer], output_buffers: Sequence[TensorBuffer]
    ) -> None:
        """The buffers are in the order of `get_signature_list`."""
        self._at(signature_index).run(list(input_buffers), list(output_buffers))

    def close(self) -> None:
        """Frees the engines. The buffers stay usable."""
        self._runners = None

    def __enter__(self) -> "CompiledModel":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
