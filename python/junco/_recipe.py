"""A task's constructor arguments, in a form that can be pickled."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from junco import _devices, _vision
from junco._devices import Delegate, device_fields
from junco._error import Error
from junco._gpu import GpuOptions
from junco._luggage import Deferred, unpacked
from junco._model import Model, PathLike


class Recipe:
    """Builds the native task: first from the files that the options name, and after unpickling from copies of them."""

    refusal = ""
    """Why a task from an old pickle cannot run. It opens all the same, so that its model is not lost."""

    def __init__(
        self, options: dict[str, Any], delegates: Sequence[Delegate], twin: PathLike | None, gpu: GpuOptions | None
    ) -> None:
        self._options, self._delegates, self._twin, self._gpu = options, list(delegates), twin, gpu
        self._files: dict[str, bytes | Deferred] = {}

    def make(self, kind: str, model: Model) -> _vision.Task:
        task = self._build(kind, model, self._options["labels"], self._twin)
        # Labels are small, so they are read now, and their file may go.
        if labels := self._options["labels"]:
            self._files[f"labels/{Path(labels).name}"] = Path(labels).read_bytes()
        if twin := self._twin_of(model):
            self._files[f"twin/{twin.name}"] = Deferred(twin)
        return task

    def remake(self, kind: str, model: Model, findings: Sequence[tuple[str, str, bool]]) -> _vision.Task:
        """`findings` are those of the task that was pickled."""
        self._options.setdefault("anchors", [])
        if "pixels" not in self._options:
            self._migrate_version_1(kind, model, findings)
        return self._build_from_copies("" if self.refusal else kind, model)

    def _migrate_version_1(self, kind: str, model: Model, findings: Sequence[tuple[str, str, bool]]) -> None:
        """Version 1 lacked three options, had `float16`, and guessed the pixel range and the outputs' meaning."""
        self._options = {**self._options, "pixels": "", "antialias": None, "precision": None}
        if isinstance(stored := cast(object, self._gpu), _devices.GpuOptions):
            self._gpu = GpuOptions(stored.cache)
            if stored.float16 and self._options["device"].startswith("gpu"):
                self._options["precision"] = "half"
        try:
            task = self._build_from_copies(kind, model)
        except Error as error:
            if error.category != "invalid_argument":
                raise
            task = self._build_from_copies("", model)
            if kind == "embed" and not self._options["outputs"] and len(model.outputs) == 1:
                self._options["outputs"] = [model.outputs[0].name]
            else:
                self.refusal = str(error)
        if ("pixels", "unknown", False) in task.findings():
            self._keep_guess(next(value for topic, value, _ in findings if topic == "pixels"))

    def _keep_guess(self, guess: str) -> None:
        warnings.warn(
            f"this task was pickled with a guess at its pixels, {guess}, and keeps it; "
            "make it again with the option `pixels`",
            stacklevel=1,
        )
        if numbers := re.fullmatch(r"\(pixel - (\S+)\) / (\S+)", guess):
            self._options |= {"mean": [float(numbers[1])], "deviation": [float(numbers[2])]}
        else:
            self._options["pixels"] = "0..255"

    def _build_from_copies(self, kind: str, model: Model) -> _vision.Task:
        with unpacked(self._files) as folder:
            copies = {name.partition("/")[0]: folder / name for name in self._files}
            return self._build(kind, model, copies.get("labels", ""), copies.get("twin", self._twin))

    def _build(self, kind: str, model: Model, labels: PathLike, twin: PathLike | None) -> _vision.Task:
        devices = device_fields(self._delegates, twin, self._gpu)
        options = {**self._options, "labels": labels, "devices": devices}
        return _vision.Task(kind, model._native, options)

    def _twin_of(self, model: Model) -> Path | None:
        """The file that an engine would try on an Edge TPU, whether or not this machine has one."""
        if self._twin is not None:
            return Path(self._twin) if os.fspath(self._twin) else None
        looks = not self._delegates or self._options["device"].startswith("edgetpu")
        if not looks or model.path is None or model.path.suffix != ".tflite":
            return None
        beside = model.path.with_name(f"{model.path.stem}_edgetpu.tflite")
        return beside if beside.is_file() else None
