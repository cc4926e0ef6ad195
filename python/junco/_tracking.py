"""Follows detections from frame to frame, and counts them."""

from collections.abc import Iterable
from typing import NamedTuple

from junco import _vision
from junco._results import Detection, Point


class Tracker:
    """Gives each object a stable id, by the ByteTrack method. It looks only at boxes and scores.

    A detection starts a track if its score reaches `threshold`, and may continue one if it reaches `low_threshold`; so
    give the detector that lower threshold. An object that is not seen keeps its id for `lost_frames` frames.
    """

    def __init__(
        self, *, threshold: float = 0.25, low_threshold: float = 0.1, lost_frames: int = 30, trail_length: int = 30
    ) -> None:
        self._native = _vision.Tracker(threshold, low_threshold, lost_frames, trail_length)

    def update(self, detections: Iterable[Detection]) -> list[Detection]:
        """Takes each frame's detections in turn, also if there are none.

        Returns copies of those that belong to a track, with `track` and `trail` set. After the first frame, a new
        object is returned once it has been seen twice in a row.
        """
        given, tracked = list(detections), []
        for position, track, trail in self._native.update(given):
            found = given[position]._replace()
            found.track, found.trail = track, [Point(*point) for point in trail]
            tracked.append(found)
        return tracked


class Counts(NamedTuple):
    entered: int
    left: int
    inside: int
    """In the last frame; always 0 for a line."""


class Counter:
    """Counts tracked objects that cross a line, or that enter and leave a zone, by the centres of their boxes.

    Two (x, y) points are a line, and more are the corners of a zone. Crossing a line to its right side, as seen from
    the first point, is entering: so moving down enters a line that runs from left to right.
    """

    def __init__(self, points: Iterable[tuple[float, float]]) -> None:
        self._native = _vision.Counter([(float(x), float(y)) for x, y in points])

    def update(self, tracked: Iterable[Detection]) -> None:
        """Takes what `Tracker.update` returned for each frame in turn."""
        self._native.update(list(tracked))

    @property
    def by_label(self) -> dict[str, Counts]:
        return {label: Counts(*numbers) for label, *numbers in self._native.by_label()}

    @property
    def total(self) -> Counts:
        return Counts(*map(sum, zip((0, 0, 0), *self.by_label.values(), strict=True)))
