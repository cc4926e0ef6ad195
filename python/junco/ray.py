"""Runs a vision task over many images, on a Ray cluster. It needs the extra: `pip install junco[ray]`.

>>> junco.ray.write(junco.Detector("model.tflite"), "photos/", "results/")
"""

import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

try:
    import pyarrow as pa
    import pyarrow.fs
    import ray
    from ray.data.datasource import BlockBasedFileDatasink
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; junco.ray needs `pip install 'ray[data]'`", name=error.name) from None

from junco._error import Error
from junco._image import Image, read_image
from junco._luggage import files_under
from junco._model import PathLike
from junco._task import VisionTask

__all__ = ["run", "write"]

_Task = VisionTask[Any] | Callable[[], VisionTask[Any]]
_Images: TypeAlias = PathLike | Sequence[PathLike] | ray.data.Dataset

_EXTENSIONS = ["jpg", "jpeg", "png", "bmp", "webp", "heic", "heif", "avif", "tif", "tiff"]

# A batch of files' bytes must fit in memory, whatever their size.
_BATCH_SIZE = 32


def _structs(**fields: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(fields.items()))


_FLOAT = pa.float32()
_CLASS = {"id": pa.int32(), "label": pa.string()}
_KEYPOINTS = _structs(name=pa.string(), x=_FLOAT, y=_FLOAT, score=_FLOAT)

# The columns match the CLI's JSON. Arrow fills a struct from a tuple, so fields are in the order of junco._results.
_COLUMNS = {
    "classify": pa.field("classes", _structs(**_CLASS, score=_FLOAT)),
    "detect": pa.field("detections", _structs(**_CLASS, score=_FLOAT, box=pa.list_(_FLOAT))),
    "segment": pa.field("classes", _structs(**_CLASS, pixels=pa.int64())),
    "pose": pa.field("poses", _structs(score=_FLOAT, keypoints=_KEYPOINTS)),
    "embed": pa.field("embedding", pa.list_(_FLOAT)),
}


# What some models add to each result, by the topic of the finding that says so.
_EXTRAS = {
    "heads": pa.field("head", pa.string()),
    "keypoints": pa.field("keypoints", _KEYPOINTS),
    "boxes": pa.field("corners", pa.list_(pa.list_(_FLOAT))),
    "masks": pa.field("polygon", pa.list_(pa.list_(_FLOAT))),
}


def _extras_of(task: VisionTask[Any]) -> list[pa.Field]:
    return [_EXTRAS[finding.topic] for finding in task.findings if finding.topic in _EXTRAS]


def _default_column(task: VisionTask[Any]) -> pa.Field:
    if task._kind not in _COLUMNS:
        raise Error(f"give `column`, a pyarrow field with the name and type of what {type(task).__name__} decodes")
    column, extras = _COLUMNS[task._kind], _extras_of(task)
    return column.with_type(pa.list_(pa.struct([*column.type.value_type, *extras]))) if extras else column


def _read(source: str | bytes | None, storage: pyarrow.fs.FileSystem | None) -> Image:
    if source is None:
        raise Error("the row has no image", "io")
    if storage is None:
        return read_image(source)
    try:
        with storage.open_input_file(source) as file:
            return read_image(file.read())
    except OSError as error:
        raise Error(str(error), "io") from None


class _Actor:
    """Holds one task, and so one engine, for all the batches that it is sent."""

    def __init__(self, pickled: bytes, column: pa.Field | None, storage: pyarrow.fs.FileSystem | None) -> None:
        task = ray.cloudpickle.loads(pickled)
        self._task = task if isinstance(task, VisionTask) else task()
        self._column = _default_column(self._task) if column is None else column
        self._storage = storage
        self._drops_mask = column is None and self._task._kind == "segment"
        self._extras = [field.name for field in _extras_of(self._task)] if column is None else []

    def __call__(self, batch: pa.Table) -> pa.Table:
        if "path" not in batch.column_names:
            raise Error(f"the dataset needs a column 'path', and has only {', '.join(batch.column_names)}")
        sources = batch["bytes" if "bytes" in batch.column_names else "path"].to_pylist()
        results, errors = zip(*map(self._result_and_error, sources), strict=True)
        # Every type is given, as a batch of bad or empty images would leave Arrow nothing to infer it from.
        columns = {
            "source": batch["path"].cast(pa.string()),
            self._column.name: self._array_of(results),
            "error": pa.array(errors, pa.string()),
        }
        others = {name: batch[name] for name in batch.column_names if name not in ("path", "bytes")}
        if taken := others.keys() & columns.keys():
            raise Error(f"the dataset has a column {min(taken)!r}, which is also a result column; rename it")
        return pa.table(columns | others)

    def _array_of(self, results: Sequence[object]) -> pa.Array:
        try:
            return pa.array(results, self._column.type)
        except (pa.ArrowException, TypeError) as error:
            name = type(self._task).__name__
            raise Error(f"what {name} decodes is not of the type {self._column.type} ({error}); set `column`") from None

    def _result_and_error(self, source: str | bytes | None) -> tuple[object, str | None]:
        """An unreadable image gives an error row. A failure of the model or the device ends the job."""
        try:
            image = _read(source, self._storage)
        except Error as error:
            return None, str(error)
        result = self._task.run(image)
        if self._drops_mask:
            return result.classes, None
        if self._extras:
            return [(*found, *(getattr(found, name) for name in self._extras)) for found in result], None
        return result.tolist() if isinstance(result, np.ndarray) else result, None


def _is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location


def _remote_files(storage: pyarrow.fs.FileSystem, folder: str) -> list[str]:
    """All files under `folder`, recursively, except hidden ones."""
    entries = storage.get_file_info(pyarrow.fs.FileSelector(folder, allow_not_found=True, recursive=True))
    return [each.path for each in entries if each.is_file and "/." not in each.path.removeprefix(folder.rstrip("/"))]


def _dataset(images: _Images) -> tuple[ray.data.Dataset, pyarrow.fs.FileSystem | None]:
    """The input rows and, if `images` is a URL, the file system that their paths refer to.

    The actors open the files, so that an unreadable file still gets a row. Ray's own reader would also wait forever
    for a CPU if the actors had taken them all.
    """
    if isinstance(images, ray.data.Dataset):
        return images, None
    storage = None
    if _is_url(images):
        storage, folder = pyarrow.fs.FileSystem.from_uri(images)
        paths = _remote_files(storage, folder)
    else:
        files = files_under(Path(images)) if isinstance(images, str | os.PathLike) else images
        # The actors' working folder is not the caller's.
        paths = [os.path.abspath(file) for file in files]
    if isinstance(images, str | os.PathLike):
        paths = sorted(path for path in paths if Path(path).suffix[1:].lower() in _EXTENSIONS)
        if not paths:
            raise Error(f"{images} is not a folder with images", "io")
    return ray.data.from_items([{"path": path} for path in paths]), storage


def run(
    task: _Task, images: _Images, *, actors: int | None = None, column: pa.Field | None = None, **resources: Any
) -> ray.data.Dataset:
    """Returns a lazy dataset with a row for each image: `source`, the task's results, and `error` (null on success).

    `task` is copied to each actor. It may also be a function that makes one, for a device that only the workers have.
    `images` is a folder or its URL, a list of files that the workers can open, or a dataset with a `path` column and
    optionally a `bytes` column; its other columns are kept. `column` gives the name and type of a custom task's result.
    `resources`, such as `num_gpus`, apply to each actor and are passed to Ray's `map_batches`.
    """
    if isinstance(task, VisionTask):
        resources.setdefault("num_cpus", task.engine.threads)
        if column is None:
            _default_column(task)
    elif not callable(task):
        raise TypeError(f"expected a task, such as junco.Detector(model), not {type(task).__name__}")
    # As bytes, so that Ray builds no engine when it copies the arguments.
    pickled = ray.cloudpickle.dumps(task)
    rows, storage = _dataset(images)
    return rows.map_batches(
        _Actor,
        fn_constructor_args=(pickled, column, storage),
        compute=ray.data.ActorPoolStrategy(size=actors),
        batch_format="pyarrow",
        **{"batch_size": _BATCH_SIZE, **resources},
    )


def _finite(value: object) -> object:
    """JSON has neither NaN nor infinities."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _JsonLines(BlockBasedFileDatasink):  # type: ignore[misc]
    """Ray's own writer goes through pandas, which keeps ten decimals and makes floats of integers beside a null."""

    def write_block_to_file(self, block: Any, file: pa.NativeFile) -> None:
        for row in block.to_arrow().to_pylist():
            file.write(json.dumps(_finite(row), ensure_ascii=False, default=str).encode() + b"\n")


def write(
    task: _Task, images: _Images, folder: PathLike, format: Literal["parquet", "jsonl"] = "parquet", **options: Any
) -> None:
    """Writes the rows of `run` to a new or empty folder, which may be a URL. `options` are passed to `run`."""
    if format not in ("parquet", "jsonl"):
        raise Error(f"the format {format!r} is not one of parquet, jsonl")
    target = folder if _is_url(folder) else os.path.abspath(folder)
    lines = _JsonLines(target, file_format="jsonl")
    # Ray would mix the new files with those of an earlier job.
    if lines.filesystem.get_file_info(pyarrow.fs.FileSelector(lines.path, allow_not_found=True)):
        raise Error(f"{target} is not empty; remove it or name another folder", "io")
    rows = run(task, images, **options)
    if format == "parquet":
        rows.write_parquet(target)
    else:
        rows.write_datasink(lines)
