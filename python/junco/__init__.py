"""Junco runs TensorFlow Lite models, fast.

>>> engine = junco.Engine("model.tflite", threads=2)
>>> (scores,) = engine.run([pixels])

>>> for found in junco.Detector("model.tflite").run("photo.jpg"):
...     print(found.label, found.score, found.box)
"""

import importlib
from typing import TYPE_CHECKING

from junco import _fork, edgetpu
from junco._convert import QuantizationReport, convert
from junco._devices import Delegate, DeviceInfo, devices
from junco._engine import Engine, StepProfile, Variables
from junco._error import Error
from junco._gpu import GpuOptions
from junco._inference import InferenceEngine
from junco._junco import __version__, available_isas
from junco._model import Model, Node, Signature, Subgraph
from junco._tensor import Quantization, SparseAxis, Sparsity, Tensor, TensorInfo

if TYPE_CHECKING:
    from junco._audio import AudioClassifier, SoundWindow, read_audio
    from junco._datasets import add_metadata, evaluate
    from junco._image import Image, Region, Size, read_image
    from junco._landmarks import Landmarker
    from junco._media import Frame, draw, read_video, write_image, write_video
    from junco._results import (
        Box,
        Classification,
        Detection,
        Keypoint,
        Landmark,
        Landmarks,
        Point,
        Pose,
        Segment,
        Segmentation,
    )
    from junco._task import Finding, Future, ImageInput, Timing, Transform, VisionTask, dequantize
    from junco._tasks import Classifier, DepthEstimator, Detector, Embedder, ImageToImage, PoseEstimator, Segmenter
    from junco._tracking import Counter, Counts, Tracker
else:
    # Importing the vision tasks loads the image codecs, so it is put off until their first use.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'junco' has no attribute {name!r}")
        parts = "tasks", "task", "results", "media", "image", "tracking", "landmarks", "audio", "datasets"
        homes = (vars(importlib.import_module(f"junco._{part}")) for part in parts)
        with _fork.deferred_import:
            return globals().setdefault(name, next(home[name] for home in homes if name in home))


__all__ = [
    "AudioClassifier",
    "Box",
    "Classification",
    "Classifier",
    "Counter",
    "Counts",
    "Delegate",
    "DepthEstimator",
    "Detection",
    "Detector",
    "DeviceInfo",
    "Embedder",
    "Engine",
    "Error",
    "Finding",
    "Frame",
    "Future",
    "GpuOptions",
    "Image",
    "ImageInput",
    "ImageToImage",
    "InferenceEngine",
    "Keypoint",
    "Landmark",
    "Landmarker",
    "Landmarks",
    "Model",
    "Node",
    "Point",
    "Pose",
    "PoseEstimator",
    "Quantization",
    "QuantizationReport",
    "Region",
    "Segment",
    "Segmentation",
    "Segmenter",
    "Signature",
    "Size",
    "SoundWindow",
    "SparseAxis",
    "Sparsity",
    "StepProfile",
    "Subgraph",
    "Tensor",
    "TensorInfo",
    "Timing",
    "Tracker",
    "Transform",
    "Variables",
    "VisionTask",
    "__version__",
    "add_metadata",
    "available_isas",
    "convert",
    "dequantize",
    "devices",
    "draw",
    "edgetpu",
    "evaluate",
    "read_audio",
    "read_image",
    "read_video",
    "write_image",
    "write_video",
]
