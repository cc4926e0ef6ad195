"""Converts a model to a .tflite file, and quantises it."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from junco import _junco
from junco._error import Error
from junco._fork import deferred_import
from junco._model import Model, PathLike, Source
from junco._progress import Progress, progress_bar

PortType = Literal["float32", "int8", "uint8"]
Calibration = PathLike | ArrayLike | Mapping[str, ArrayLike]


class LayerError(NamedTuple):
    name: str
    op: str
    error: float
    added: float
    """How much larger `error` is than that of any of the layer's inputs."""


class QuantizationReport(NamedTuple):
    """Errors are relative L2 distances from the float model, on some of the calibration samples."""

    samples: int
    layers: list[LayerError]
    """Those that add most error first."""
    outputs: dict[str, float]
    float_ops: dict[str, int]
    """The ops that have no integer kernel, and how many of each."""


def _arrays_in(data: Calibration) -> dict[str, NDArray[Any]]:
    """Empty for a folder of pictures."""
    if isinstance(data, str | os.PathLike):
        if not Path(data).is_dir():
            data = np.load(data)
        elif files := sorted(Path(data).glob("[!.]*.npy")):
            data = np.stack([np.load(file) for file in files])
        else:
            return {}
    arrays = {name: np.asarray(each) for name, each in (data if isinstance(data, Mapping) else {"": data}).items()}
    if not arrays:
        raise Error("the calibration data holds no arrays", "invalid_argument")
    return {
        name: np.ascontiguousarray(each, np.float32 if each.dtype.kind == "f" else np.int64)
        for name, each in arrays.items()
    }


def convert(
    model: Model | Source,
    output: PathLike | None = None,
    *,
    signature: str = "",
    shapes: Mapping[str, Sequence[int]] | None = None,
    weights: str = "float32",
    force: bool = False,
    quantize: Literal["int8"] | None = None,
    calibrate: Calibration | None = None,
    input_type: PortType = "float32",
    output_type: PortType = "float32",
    join_outputs: bool = False,
    max_pictures: int = 500,
    report: Callable[[QuantizationReport], object] | None = None,
    progress: Progress | None = None,
    **task_options: Any,
) -> bytes:
    """Returns the model as a standard .tflite file for fixed input shapes, with its metadata, labels and signatures.

    With `signature`, only that signature is written. `weights` is "float32", "float16", "int8" or "int4".

    `quantize="int8"` quantises activations too. `calibrate` then gives typical inputs: a folder of pictures or .npy
    files, an .npz file, an array of samples, or such arrays by input name. `report` is called with what that costs.
    Task options such as `pixels` and `labels` say how pictures are prepared, and are stored in the file's metadata.

    With `output`, the file is also saved there, atomically. It may overwrite the result of an earlier conversion.
    Overwriting any other file needs `force`, and the model's own files are never overwritten.
    """
    if quantize not in (None, "int8") or (quantize is None) != (calibrate is None):
        raise Error('full-integer quantisation needs both quantize="int8" and `calibrate`', "invalid_argument")
    if quantize is None and (join_outputs or {input_type, output_type} != {"float32"}):
        raise Error('`input_type`, `output_type` and `join_outputs` need quantize="int8"', "invalid_argument")
    model = model if isinstance(model, Model) else Model(model)
    if output is not None:
        model._native.check_output(output, bool(force))
    with progress_bar(progress if quantize else lambda _: None) as on_progress:
        options = {
            "signature": signature,
            "shapes": {name: [int(size) for size in shape] for name, shape in (shapes or {}).items()},
            "weights": "int8" if weights == "int4" else weights,
            "int4_block": 32 if weights == "int4" else 0,
            "quantize": quantize is not None,
            "arrays": {} if calibrate is None else _arrays_in(calibrate),
            "input_type": input_type,
            "output_type": output_type,
            "join_outputs": bool(join_outputs),
            "progress": on_progress,
        }
        if isinstance(calibrate, str | os.PathLike) and not options["arrays"]:
            content, losses, findings = _quantize_on_pictures(model, calibrate, options, task_options, max_pictures)
        else:
            content, losses, findings = model._native.to_tflite(options)
            content = _with_task_options(content, task_options) if task_options else content
    for loss in losses:
        warnings.warn(loss, stacklevel=2)
    if output is not None:
        _junco.write_file(output, content)
    if quantize and report is not None:
        samples, layers, outputs, float_ops = findings
        report(QuantizationReport(samples, list(map(LayerError._make, layers)), dict(outputs), dict(float_ops)))
    return content


# These two import the vision module only when they are called, since it loads the image codecs.


def _quantize_on_pictures(
    model: Model, folder: PathLike, options: Mapping[str, object], task_options: Mapping[str, Any], max_pictures: int
) -> "_junco._Converted":
    with deferred_import:
        from junco import _options, _vision

    task = _options.native_options(**task_options)
    return _vision.quantize_on_pictures(model._native, folder, options, task, max_pictures)


def _with_task_options(content: bytes, task_options: Mapping[str, Any]) -> bytes:
    with deferred_import:
        from junco import _datasets

    return _datasets.add_metadata(content, **task_options)
