"""The options of the GPU back end."""

from typing import NamedTuple

from junco._model import PathLike


class GpuOptions(NamedTuple):
    """How an engine uses a GPU. Other devices ignore it."""

    cache: PathLike = ""
    """A file that caches compiled shaders between processes."""
