"""Drawing, writing pictures, and video."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from junco import _vision
from junco._error import Error
from junco._fork import fork_safe_lock
from junco._image import Image, ImageLike, Pixels, as_image
from junco._model import PathLike
from junco._results import Classification, Detection, Landmarks, Pose, Segmentation
from junco._tracking import Counter


class Frame(NamedTuple):
    image: Image
    seconds: float
    """Since the first frame."""


def draw(
    image: ImageLike,
    results: Sequence[Classification] | Sequence[Detection] | Sequence[Pose] | Sequence[Landmarks] | Segmentation,
    counters: Counter | Sequence[Counter] = (),
) -> Pixels:
    """An upright RGB copy of the image, with a task's results on it. Detections may come with their counters."""
    source = as_image(image)
    if isinstance(results, Segmentation):
        mask = np.ascontiguousarray(results.mask)
        return _vision.draw_segments(source, mask.reshape(-1), (mask.shape[1], len(mask)), results.classes)
    if results and isinstance(results[0], Pose):
        return _vision.draw_poses(source, [pose.keypoints for pose in cast(Sequence[Pose], results)])
    if results and isinstance(results[0], Landmarks):
        return _vision.draw_landmarks(source, [each.points for each in cast(Sequence[Landmarks], results)])
    if not results or isinstance(results[0], Detection):
        natives = [each._native for each in ([counters] if isinstance(counters, Counter) else counters)]
        return _vision.draw_detections(source, list(cast(Sequence[Detection], results)), natives)
    rows = [(*found, getattr(found, "head", "")) for found in cast(Sequence[Classification], results)]
    return _vision.draw_classes(source, rows)


def write_image(path: PathLike, image: ImageLike) -> None:
    """Writes the image as it is displayed, in the format that the extension names. Grey stays grey in PNG."""
    _vision.write_image(path, as_image(image))


class VideoReader(Iterator[Frame]):
    """Frames as they are displayed. The source is released at their end, by `close`, or on leaving a `with` block."""

    def __init__(self, source: PathLike, max_pixels: int, reconnect_seconds: float) -> None:
        reader = _vision.VideoReader(os.fsencode(source), max_pixels, reconnect_seconds)
        self._reader: _vision.VideoReader | None = reader
        self._lock = fork_safe_lock()
        self.frame_rate = reader.frame_rate()
        self.is_live = reader.is_live()
        self.damaged_packets = 0
        """How many packets or camera frames were damaged so far, and were skipped or patched up."""

    def __next__(self) -> Frame:
        with self._lock:
            reader, found = self._reader, None
            if reader is not None:
                try:
                    found = reader.next()
                finally:
                    self.damaged_packets = reader.damaged_packets()
                    if found is None:
                        self._reader = reader = None
        if found is None:
            raise StopIteration
        return Frame(Image._from(found[0]), found[1])

    def close(self) -> None:
        """Ends the frames, also for another thread that is waiting for one."""
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.interrupt()

    def __enter__(self) -> "VideoReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_video(
    source: PathLike, max_pixels: int = _vision.default_pixel_limit, *, reconnect_seconds: float = math.inf
) -> VideoReader:
    """The frames of a file, a pipe, "-" for standard input, a camera such as /dev/video0, or a stream's URL.

    A live source that is lost is tried again for `reconnect_seconds`, with a warning to the logger "junco". With 0, a
    stream's end is the video's end.
    """
    return VideoReader(source, max_pixels, reconnect_seconds)


def write_video(
    path: PathLike,
    images: Iterable["ImageLike | tuple[ImageLike, float]"],
    frame_rate: float | None = None,
    *,
    sound: VideoReader | None = None,
) -> None:
    """Writes the images in the format that the extension names. Later ones are scaled to the size of the first.

    An (image, seconds) pair, such as a `Frame`, keeps its time. `sound` is a reader that no frame has been taken from;
    its sound is copied, and its frame rate is the default, or else 25. If `images` raises, what came before is kept.
    """
    if frame_rate is None:
        frame_rate = 25 if sound is None else sound.frame_rate
    if sound is not None and sound._reader is None:
        raise Error("the reader whose sound is wanted has ended; open it again, and take no frame from it before")
    writer = _vision.VideoWriter.open(path, frame_rate, None if sound is None else sound._reader)
    try:
        for number, item in enumerate(images):
            image, seconds = item if isinstance(item, tuple) else (item, number / frame_rate)
            writer.write(Image(as_image(image).numpy()), seconds)
    except BaseException:
        # Report the first failure, not this one.
        with contextlib.suppress(Error):
            writer.finish()
        raise
    writer.finish()
