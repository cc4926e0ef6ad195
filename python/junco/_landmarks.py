"""Hand, face and body landmarks."""

import os
from typing import Any

from junco import _vision
from junco._image import ImageLike, as_image
from junco._model import Model, Source
from junco._options import native_options
from junco._results import Landmark, Landmarks


class Landmarker:
    """Finds landmarks with MediaPipe's models: a detector, and then a landmark model on a crop of each object.

    `model` is the path of a .task bundle, or a landmark model with its `detector`. The path of a landmark model alone
    takes each whole picture as the crop. The options are those of a task, such as `threshold`, `top` and `threads`.
    Any thread may use it; runs take turns.
    """

    def __init__(self, model: Model | Source, detector: Model | Source | None = None, **options: Any) -> None:
        if detector is not None:
            first, second = (each if isinstance(each, Model) else Model(each) for each in (model, detector))
            self._native = _vision.Landmarker(first._native, second._native, native_options(**options))
        elif isinstance(model, str | os.PathLike):
            self._native = _vision.Landmarker(model, native_options(**options))
        else:
            raise TypeError("give the path of a .task bundle, or a landmark model and its detector")

    def run(self, image: ImageLike) -> list[Landmarks]:
        """For a picture on its own."""
        return self._find(image, follows=False)

    def follow(self, frame: ImageLike) -> list[Landmarks]:
        """For a video's frames in turn. It crops where the last frame's points were, and seldom needs the detector."""
        return self._find(frame, follows=True)

    def reset(self) -> None:
        """Forgets what `follow` was following, as for another video."""
        self._native.reset()

    def _find(self, image: ImageLike, follows: bool) -> list[Landmarks]:
        found = self._native.run(as_image(image), follows)
        return [Landmarks(score, list(map(Landmark._make, points)), label) for score, points, label in found]
