"""Junco runs TensorFlow Lite models, fast.

>>> engine = junco.Engine("model.tflite", threads=2)
>>> (scores,) = engine.run([pixels])
"""

from junco._engine import Engine, StepProfile
from junco._error import Error
from junco._junco import __version__, available_isas
from junco._model import Model, Signature
from junco._tensor import Quantization, Tensor, TensorInfo

__all__ = [
    "Engine",
    "Error",
    "Model",
    "Quantization",
    "Signature",
    "StepProfile",
    "Tensor",
    "TensorInfo",
    "__version__",
    "available_isas",
]
