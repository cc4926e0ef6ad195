"""Devices and delegates."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from junco import _gpu, _junco
from junco._model import PathLike


class DeviceInfo(NamedTuple):
    """A device that can run a model, or a part of one."""

    device: str
    """The value of the `device` option that selects it, such as "cpu", "gpu:0" or "edgetpu:usb:0"."""
    name: str
    path: str
    """Its device file, or the library that drives it."""


class GpuOptions(NamedTuple):
    """The options as pickles of version 1 store them, under this name. Today's are in _gpu.py."""

    float16: bool
    cache: PathLike


class Delegate:
    """A TensorFlow Lite delegate from a plug-in library. Any number of engines may share it.

    `library` is a path, or a name for the dynamic loader to find. The options' keys and values are converted with
    `str`. A pickle holds only these arguments, so the library must be installed wherever the pickle is opened.
    """

    def __init__(self, library: PathLike, options: Mapping[str, object] | None = None) -> None:
        texts = {str(key): str(value) for key, value in (options or {}).items()}
        self._arguments = os.fspath(library), texts
        self._native = _junco.Delegate.load(*self._arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=_junco.Delegate.load(*state["_arguments"]))


DeviceFields = tuple[list[_junco.Delegate], PathLike | None, PathLike]


def device_fields(delegates: Sequence[Delegate], twin: PathLike | None, gpu: _gpu.GpuOptions | None) -> DeviceFields:
    """Packs the device options of an engine or a task for the native modules."""
    return [delegate._native for delegate in delegates], twin, gpu.cache if gpu else ""


def devices() -> list[DeviceInfo]:
    """Lists the CPU, and then each GPU, Edge TPU and NNAPI device whose library is installed."""
    return [DeviceInfo(*fields) for fields in _junco.devices()]
