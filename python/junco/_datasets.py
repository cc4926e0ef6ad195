"""Measures a model's accuracy, and stores what was learnt about the model in its file."""

from typing import Any

from junco import _junco, _vision
from junco._model import Model, PathLike, Source
from junco._options import native_options
from junco._progress import Progress, progress_bar


def evaluate(
    model: Model | Source, dataset: PathLike, *, progress: Progress | None = None, **options: Any
) -> dict[str, Any]:
    """A classifier's accuracy on a folder of class folders, or a detector's on YOLO or COCO annotations.

    The result is what `junco eval --json` prints: "images", then "top1" and "top5" or "map50" and "map50_95", and
    "classes" with the worst first. If the model's pixel range is unknown, the usual ones are tried, and "pixels" is the
    one that fits. The options are those of a task; `threads` pictures are measured at once. `progress` is called with
    the fraction that is done, in place of the bar that a terminal gets.
    """
    model = model if isinstance(model, Model) else Model(model)
    with progress_bar(progress) as report:
        fields = _vision.evaluate(model._native, dataset, native_options(**options), report)
    images, accuracy, milliseconds, threads, size, classes, trials = fields
    result: dict[str, Any] = {"images": images, **accuracy}
    result |= {"milliseconds": milliseconds, "threads": threads, "bytes": size}
    if trials:
        result |= {"pixels": trials[0][0], "trials": [{"pixels": pixels, **own} for pixels, own in trials]}
    return {**result, "classes": [{"label": label, "count": count, **own} for label, count, own in classes]}


def add_metadata(
    model: Model | Source, output: PathLike | None = None, *, force: bool = False, **options: Any
) -> bytes:
    """Returns the model as a .tflite file that holds these options, so that nobody has to give them again.

    The options are `pixels`, `mean`, `deviation`, `bgr`, `labels`, `layout`, `anchors`, `aspect` and `antialias`.
    `output` and `force` are as in `convert`.
    """
    model = model if isinstance(model, Model) else Model(model)
    if output is not None:
        model._native.check_output(output, bool(force))
    content = _vision.add_metadata(model._native, native_options(**options))
    if output is not None:
        _junco.write_file(output, content)
    return content
