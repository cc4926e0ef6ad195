"""The ready-made vision tasks.

Each task works out its model's layout when it is built, and refuses a model of another kind. Lists of results have the
best first.
"""

import numpy as np
from numpy.typing import NDArray

from junco._image import Image, Pixels
from junco._results import (
    Classification,
    Detection,
    Keypoint,
    Pose,
    Segment,
    Segmentation,
    classification_from,
    detection_from,
)
from junco._task import Transform, VisionTask


class Classifier(VisionTask[list[Classification]]):
    """Image classification: by default the top five classes."""

    _kind = "classify"

    def decode(self, transform: Transform) -> list[Classification]:
        return [classification_from(*fields) for fields in self._runner.decode(transform)]


class Detector(VisionTask[list[Detection]]):
    """Object detection: a class, a score and a box for each object, and any mask, corners or keypoints."""

    _kind = "detect"

    def decode(self, transform: Transform) -> list[Detection]:
        return [detection_from(*fields) for fields in self._runner.decode(transform)]


class Segmenter(VisionTask[Segmentation]):
    """Semantic segmentation: a class for each pixel."""

    _kind = "segment"

    def decode(self, transform: Transform) -> Segmentation:
        mask, (width, height), classes = self._runner.decode(transform)
        return Segmentation(mask.reshape(height, width), [Segment(*fields) for fields in classes])


class PoseEstimator(VisionTask[list[Pose]]):
    """Pose estimation: the keypoints of each person."""

    _kind = "pose"

    def decode(self, transform: Transform) -> list[Pose]:
        return [Pose(score, [Keypoint(*point) for point in points]) for score, points in self._runner.decode(transform)]


class DepthEstimator(VisionTask[NDArray[np.float32]]):
    """Depth estimation: [height, width] values in the model's own unit, with NaN outside the crop."""

    _kind = "depth"

    def decode(self, transform: Transform) -> NDArray[np.float32]:
        values, (width, height) = self._runner.decode(transform)
        depth: NDArray[np.float32] = values.reshape(height, width)
        return depth


class ImageToImage(VisionTask[Pixels]):
    """Style transfer, denoising, super-resolution and the like: another picture, as an array of RGB pixels."""

    _kind = "image-to-image"

    def decode(self, transform: Transform) -> Pixels:
        return Image._from(self._runner.decode(transform)).numpy()


class Embedder(VisionTask[NDArray[np.float32]]):
    """Image embedding: a feature vector for the picture."""

    _kind = "embed"

    def decode(self, transform: Transform) -> NDArray[np.float32]:
        embedding: NDArray[np.float32] = self._runner.decode(transform)
        return embedding
