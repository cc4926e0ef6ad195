"""Drawing, writing pictures, and video. A file that is written appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from junco import _vision
from junco._image import Image, ImageLike, Pixels, as_image, rgb_array
from junco._model import PathLike
from junco._results import Classification, Detection, Pose, Segmentation


class Frame(NamedTuple):
    image: Image
    seconds: float
    """Since the first frame."""


def draw(
    image: ImageLike, results: Sequence[Classification] | Sequence[Detection] | Sequence[Pose] | Segmentation
) -> Pixels:
    """An upright RGB copy of the image, with a task's results on it."""
    source = as_image(image)
    if isinstance(results, Segmentation):
        mask = np.ascontiguousarray(results.mask)
        return rgb_array(_vision.draw_segments(source, mask.reshape(-1), (mask.shape[1], len(mask)), results.classes))
    if results and isinstance(results[0], Pose):
        return rgb_array(_vision.draw_poses(source, [pose.keypoints for pose in cast(Sequence[Pose], results)]))
    if results and isinstance(results[0], Detection):
        return rgb_array(_vision.draw_detections(source, cast(Sequence[Detection], results)))
    return rgb_array(_vision.draw_classes(source, cast(Sequence[Classification], results)))


def write_image(path: PathLike, image: ImageLike) -> None:
    """Writes the image as it is displayed, in the format that the extension names. Grey stays grey in PNG."""
    _vision.write_image(path, as_image(image))


def read_video(source: PathLike, max_pixels: int = _vision.default_pixel_limit) -> Iterator[Frame]:
    """The frames of a file, a camera such as /dev/video0, or a URL such as rtsp://camera/stream."""
    reader = _vision.VideoReader.open(os.fsencode(source), max_pixels)
    return (Frame(Image._from(fields), seconds) for fields, seconds in iter(reader.next, None))


def write_video(path: PathLike, images: Iterable[ImageLike], frame_rate: float = 25) -> None:
    """Writes the images in the format that the extension names. Later ones are scaled to the size of the first."""
    writer = _vision.VideoWriter.open(path, frame_rate)
    try:
        for number, image in enumerate(images):
            writer.write(Image(as_image(image).numpy()), number / frame_rate)
        writer.finish()
    finally:
        # An exception's traceback would keep the writer, and so its unfinished file.
        del writer
