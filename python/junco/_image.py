"""Pictures and camera frames."""

import copy
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from junco import _vision
from junco._error import Error
from junco._image_encoding import as_png, from_pil
from junco._model import PathLike

if TYPE_CHECKING:
    import PIL.Image

Pixels = NDArray[np.uint8]
Buffer = Pixels | bytes | bytearray | memoryview
PixelFormat = Literal["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "nv21", "i420", "yuyv"]
YuvColors = Literal["bt601", "bt601_full", "bt709", "bt709_full"]

# How the C++ module hands over an image: each plane's bytes and stride, the format, size, colours, rotation, mirroring.
ImageFields = tuple[list[tuple[Pixels, int]], int, tuple[int, int], int, int, bool]

_PIXEL_BYTES = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1, "yuyv": 2}


class Size(NamedTuple):
    width: int
    height: int


class Region(NamedTuple):
    """Whole pixels."""

    x: int
    y: int
    width: int
    height: int


def position_of(choice: str, choices: object) -> int:
    """The index of a string in a `Literal`, which has the order of the C++ enumeration."""
    names = get_args(choices)
    if choice not in names:
        raise Error(f"{choice!r} is not one of {', '.join(names)}")
    return names.index(choice)


def _plane(pixels: Buffer, stride: int) -> tuple[Pixels, int]:
    """All the bytes from the first row to the last, and the stride. Only rows with gaps inside them are copied."""
    array = pixels if isinstance(pixels, np.ndarray) else np.frombuffer(pixels, np.uint8)
    if array.dtype != np.uint8:
        raise Error(f"an image's pixels must be uint8, from 0 to 255, not {array.dtype}")
    if array.ndim < 2 or array.size == 0:
        return np.ascontiguousarray(array).reshape(-1), stride
    if not array[0].flags.c_contiguous or array.strides[0] < array[0].size:
        array = array.copy()
    length = (len(array) - 1) * array.strides[0] + array[0].size
    return np.lib.stride_tricks.as_strided(array, (length,), (1,), writeable=False), stride or array.strides[0]


class Image:
    """A view of pixels, and how they are displayed.

    `pixels` is an array of rows, flat bytes, or a list with an array of rows for each plane. An array tells its own
    stride and, unless its rows are padded, its size; a planar one has half as many rows again as the picture, as in
    OpenCV. Three channels are RGB unless `format` says otherwise. For display the image is turned clockwise by
    `rotation` and then mirrored; `region` is the part of that which a task looks at.

    With `alpha`, a fourth channel is transparency, and a copy is blended onto a background, as for a file. That is the
    default for an array that comes without a `format`, unless its fourth channel is 0 throughout. Pixels with a
    `format` are by default a frame from a camera or a screen, whose fourth byte is padding.
    """

    def __init__(
        self,
        pixels: Buffer | Sequence[Pixels],
        format: PixelFormat | None = None,
        *,
        size: tuple[int, int] | None = None,
        stride: int = 0,
        colors: YuvColors = "bt601",
        rotation: int = 0,
        mirrored: bool = False,
        region: tuple[int, int, int, int] | None = None,
        alpha: bool | None = None,
    ) -> None:
        parts = [pixels] if isinstance(pixels, np.ndarray | bytes | bytearray | memoryview) else list(pixels)
        shape = parts[0].shape if parts and isinstance(parts[0], np.ndarray) else ()
        channels = shape[2] if len(shape) == 3 else 1
        by_channels: dict[int, PixelFormat] = {1: "grey", 3: "rgb", 4: "rgba"}
        is_frame = format is not None
        if format is None and len(shape) in (2, 3):
            format = by_channels.get(channels)
        if format is None or len(shape) > 3 or (len(shape) == 3 and channels != _PIXEL_BYTES.get(format, 1)):
            wanted = f"{format} pixels" if format else "rows of grey, RGB or RGBA pixels"
            raise Error(f"an array of shape {list(shape)} does not hold {wanted}")
        if size is None:
            if len(shape) < 2:
                raise Error("flat bytes need a size")
            is_stacked = format not in _PIXEL_BYTES and len(parts) == 1
            size = (shape[1] * channels // _PIXEL_BYTES.get(format, 1), shape[0] * 2 // 3 if is_stacked else shape[0])
        if format == "i420" and len(parts) == 1 and isinstance(parts[0], np.ndarray):
            # Each row of the array holds two rows of chroma, so the array cannot have padding.
            parts = [np.ascontiguousarray(parts[0])]
        self._planes = [_plane(part, stride if len(parts) == 1 else 0) for part in parts]
        self.format: PixelFormat = format
        self.size = Size(*size)
        self.colors: YuvColors = colors
        self.rotation = rotation
        self.mirrored = mirrored
        self.region = None if region is None else Region(*region)
        _vision.check_image(self)
        if format in ("rgba", "bgra") and (not is_frame if alpha is None else alpha):
            self._flatten(even_if_all_clear=bool(alpha))

    def _flatten(self, even_if_all_clear: bool) -> None:
        (plane, stride), (width, height) = self._planes[0], self.size
        pixels = np.lib.stride_tricks.as_strided(plane, (height, 4 * width), (stride or 4 * width, 1), writeable=False)
        # Comparing 32-bit pixels is much faster than comparing every fourth byte.
        words = pixels.view("<u4")
        if words.min() >> 24 == 255 or (not even_if_all_clear and words.max() >> 24 == 0):
            return
        self._planes = read_image(as_png(pixels.reshape(height, width, 4)), width * height)._planes
        self.format = "rgb" if self.format == "rgba" else "bgr"

    @classmethod
    def _from(cls, fields: ImageFields) -> "Image":
        image = cls.__new__(cls)
        image._planes, format, size, colors, image.rotation, image.mirrored = fields
        image.format, image.colors = get_args(PixelFormat)[format], get_args(YuvColors)[colors]
        image.size, image.region = Size(*size), None
        return image

    def _fields(self) -> tuple[object, ...]:
        format, colors = position_of(self.format, PixelFormat), position_of(self.colors, YuvColors)
        region = None if self.region is None else [int(number) for number in self.region]
        return self._planes, format, [int(side) for side in self.size], colors, self.rotation, self.mirrored, region

    def copy(self) -> "Image":
        """The same image with pixels of its own."""
        image = copy.copy(self)
        image._planes = [(plane.copy(), stride) for plane, stride in self._planes]
        return image

    def numpy(self) -> Pixels:
        """A copy as it is displayed: [height, width, 3], in RGB."""
        return _vision.draw_classes(self, [])


ImageLike: TypeAlias = "Image | Pixels | PIL.Image.Image | PathLike | bytes"


def read_image(source: PathLike | bytes, max_pixels: int = _vision.default_pixel_limit) -> Image:
    """Reads a JPEG, PNG, BMP, WebP, TIFF, HEIC or AVIF file, or its bytes, as a viewer shows it: opaque, in sRGB.

    A larger one than `max_pixels` is refused.
    """
    if isinstance(source, bytes):
        return Image._from(_vision.decode_image(np.frombuffer(source, np.uint8), max_pixels))
    return Image._from(_vision.read_image(source, max_pixels))


def as_image(source: ImageLike) -> Image:
    if isinstance(source, Image):
        return source
    if isinstance(source, str | os.PathLike | bytes):
        return read_image(source)
    if isinstance(source, np.ndarray):
        return Image(source)
    if "PIL.Image" not in sys.modules or not isinstance(source, sys.modules["PIL.Image"].Image):
        raise TypeError(f"expected a junco.Image, an array, a PIL image or a path, not {type(source).__name__}")
    stored = from_pil(source)
    if isinstance(stored, bytes):
        return read_image(stored, source.width * source.height * 4)
    return Image(stored, alpha=False)
