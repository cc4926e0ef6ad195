"""The options of the tasks, in the form that the native module takes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from junco._devices import Delegate, device_fields
from junco._engine import Precision
from junco._gpu import GpuOptions
from junco._image import position_of
from junco._model import PathLike

Aspect = Literal["stretch", "fit", "fill"]
PixelRange = Literal["0..1", "-1..1", "0..255", "imagenet", "caffe"]


def _names(given: str | int | Sequence[str | int]) -> list[str]:
    return [str(given)] if isinstance(given, str | int | np.integer) else [str(name) for name in given]


def _label_names(labels: Sequence[str] | Mapping[int, str]) -> list[str]:
    if not isinstance(labels, Mapping):
        return _names(labels)
    return [labels.get(id, "") for id in range(max(labels, default=-1) + 1)]


def option_fields(
    *,
    threshold: float | None = None,
    top: int | None = None,
    aspect: Aspect | None = None,
    labels: PathLike | Sequence[str] | Mapping[int, str] | None = None,
    allow: str | int | Sequence[str | int] = (),
    deny: str | int | Sequence[str | int] = (),
    device: str = "",
    threads: int = 1,
    signature: str = "",
    shapes: Mapping[str, Sequence[int]] | None = None,
    input: str = "",
    outputs: str | Sequence[str] = (),
    layout: str = "",
    pixels: PixelRange | None = None,
    antialias: bool | None = None,
    mean: float | Sequence[float] = (),
    deviation: float | Sequence[float] = (),
    bgr: bool = False,
    overlap: float | None = None,
    normalize: bool = False,
    precision: Precision | None = None,
    anchors: Sequence[float] | Sequence[Sequence[float]] = (),
) -> dict[str, Any]:
    """All but the devices, as plain values. A task's pickle holds them."""
    return {
        "threshold": threshold,
        "top": top,
        "aspect": None if aspect is None else position_of(aspect, Aspect),
        "labels": labels if isinstance(labels, str | os.PathLike) else "",
        "label_names": [] if labels is None or isinstance(labels, str | os.PathLike) else _label_names(labels),
        "allow": _names(allow),
        "deny": _names(deny),
        "device": device,
        "threads": threads,
        "signature": signature,
        "shapes": dict(shapes or {}),
        "input": input,
        "outputs": _names(outputs),
        "layout": layout,
        "pixels": pixels or "",
        "antialias": antialias,
        "mean": np.atleast_1d(mean).tolist(),
        "deviation": np.atleast_1d(deviation).tolist(),
        "bgr": bgr,
        "overlap": overlap,
        "normalize": normalize,
        "precision": precision,
        "anchors": np.ravel(anchors).tolist(),
    }


def native_options(
    *, delegates: Sequence[Delegate] = (), twin: PathLike | None = None, gpu: GpuOptions | None = None, **options: Any
) -> dict[str, object]:
    return {**option_fields(**options), "devices": device_fields(delegates, twin, gpu)}
