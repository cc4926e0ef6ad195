"""The results of the vision tasks. Positions are pixels of the source image as it is displayed."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from junco._image import Pixels

Extended = TypeVar("Extended", bound="_WithExtras")


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Point(NamedTuple):
    x: float
    y: float


class Keypoint(NamedTuple):
    name: str
    x: float
    y: float
    score: float


class _WithExtras:
    """For a named tuple with further attributes, which are not among the items that it unpacks into."""

    def _replace(self: Extended, **changes: Any) -> Extended:
        copy: Extended = super()._replace(**changes)  # type: ignore[misc]
        vars(copy).update(vars(self))
        return copy

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if name in ("head", "track", "corners")}
        return super().__repr__()[:-1] + "".join(f", {name}={value!r}" for name, value in shown.items()) + ")"


class _Classification(NamedTuple):
    id: int
    label: str
    score: float


class Classification(_WithExtras, _Classification):
    head: str = ""
    """The name of the output, if the model has several classification heads."""


class _Detection(NamedTuple):
    id: int
    label: str
    score: float
    box: Box


class Detection(_WithExtras, _Detection):
    keypoints: Sequence[Keypoint] = ()
    """From a face, palm or body detector."""
    corners: Sequence[Point] = ()
    """The four corners of an oriented box, which `box` encloses."""
    polygon: Sequence[Point] = ()
    """The outline of `mask`, without its holes."""
    track: int | None = None
    """From a `Tracker`, which counts objects from 1."""
    trail: Sequence[Point] = ()
    """A tracked box's recent centres, the oldest first."""
    _mask: tuple[tuple[int, int], tuple[int, int, int, int], Pixels] | None = None

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """[height, width] of the picture: the object's pixels, from an instance segmentation model."""
        if self._mask is None:
            return None
        size, (x, y, width, height), pixels = self._mask
        mask = np.zeros(size[::-1], np.bool_)
        mask[y : y + height, x : x + width] = pixels.reshape(height, width)
        return mask


def classification_from(id: int, label: str, score: float, head: str) -> Classification:
    found = Classification(id, label, score)
    if head:
        found.head = head
    return found


def detection_from(
    id: int, label: str, score: float, box: Any, keypoints: Any, corners: Any, polygon: Any, mask: Any
) -> Detection:
    found = Detection(id, label, score, Box(*box))
    if keypoints:
        found.keypoints = [Keypoint(*point) for point in keypoints]
    if corners:
        found.corners = [Point(*point) for point in corners]
    if mask:
        found.polygon, found._mask = [Point(*point) for point in polygon], mask
    return found


class Segment(NamedTuple):
    id: int
    label: str
    pixels: int


class Segmentation(NamedTuple):
    mask: Pixels
    """[height, width]: each pixel's class; 0 if filtered out or outside the crop."""
    classes: list[Segment]
    """The largest first."""


class Pose(NamedTuple):
    score: float
    keypoints: list[Keypoint]


class Landmark(NamedTuple):
    name: str
    x: float
    y: float
    z: float
    """A relative depth, on the scale of `x`. Smaller is nearer."""
    visibility: float
    """Only body models estimate it; for others it is 1."""


class Landmarks(NamedTuple):
    """One hand, face or body."""

    score: float
    points: list[Landmark]
    label: str
    """One of "left hand", "right hand", "face" and "body"."""
