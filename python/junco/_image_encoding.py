"""Wraps pixels that have transparency or a colour profile in an uncompressed PNG or TIFF in memory.

The image decoder then handles a PIL image or an array by the same rules as the file that it came from.
"""

import functools
import io
import struct
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from junco import _vision
from junco._fork import deferred_import

if TYPE_CHECKING:
    import PIL.Image

Samples = NDArray[np.uint8] | NDArray[np.uint16]

_PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def _chunk(name: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(name))
    return b"".join([struct.pack(">I", len(content)), name, content, struct.pack(">I", checksum)])


def as_png(samples: Samples, color_chunks: bytes = b"") -> bytes:
    """`samples` is [height, width, channels]: grey or RGB, and then any alpha."""
    height, width, channels = samples.shape
    header = struct.pack(">IIBB3x", width, height, 8 * samples.itemsize, _PNG_COLOR_TYPES[channels])
    big_endian = np.ascontiguousarray(samples, samples.dtype.newbyteorder(">"))
    # Each row starts with its filter type, 0 for none.
    rows = np.pad(big_endian.reshape(height, -1).view(np.uint8), ((0, 0), (1, 0)))
    pixels = _chunk(b"IDAT", zlib.compress(rows.data, 0))
    return b"".join([b"\x89PNG\r\n\x1a\n", _chunk(b"IHDR", header), color_chunks, pixels, _chunk(b"IEND", b"")])


@functools.lru_cache(maxsize=8)
def _changes_colors(color_chunks: bytes, colors: int) -> bool:
    probe = (15 + 60 * np.indices([4] * colors)).reshape(colors, -1).T[None].astype(np.uint8)
    file = np.frombuffer(as_png(probe, color_chunks), np.uint8)
    return not np.array_equal(_vision.decode_image(file, probe.size)[0][0][0], probe.reshape(-1))


def _color_chunks(info: dict[Any, Any]) -> bytes:
    if profile := info.get("icc_profile"):
        return _chunk(b"iCCP", b"profile\0\0" + zlib.compress(profile, 0))
    if "srgb" in info or "gamma" not in info:
        return b""
    fields = {b"gAMA": [info["gamma"]], b"cHRM": info.get("chromaticity", [])}
    return b"".join(
        _chunk(name, np.round(np.multiply(values, 1e5)).astype(">u4").tobytes())
        for name, values in fields.items()
        if values
    )


def _samples_of(picture: "PIL.Image.Image") -> Samples:
    # PIL would clip 16-bit samples rather than scale them.
    if picture.mode.startswith("I"):
        grey = np.asarray(picture).clip(0, 65535).astype(np.uint16)
        if "transparency" not in picture.info:
            return np.atleast_3d(grey)
        return np.dstack([grey, (grey != picture.info["transparency"]) * np.uint16(65535)])
    # Float pixels range up to 255 in PIL's own images, and up to 1 in TIFF files.
    if picture.mode == "F" and np.nanmax(floats := np.asarray(picture)) <= 1.25:
        levels: Samples = np.atleast_3d(np.round(np.nan_to_num(floats).clip(0, 1) * 65535).astype(np.uint16))
        return levels
    mode = "L" if picture.mode in ("1", "L", "LA", "La", "F") else "RGB"
    if picture.mode.endswith(("A", "a", "P")) or "transparency" in picture.info:
        mode += "A"
    return np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))


def from_pil(picture: "PIL.Image.Image") -> NDArray[np.uint8] | bytes:
    """The upright pixels if they can be used as they are; otherwise an image file that keeps their metadata."""
    with deferred_import:
        from PIL import ImageFile, ImageOps, TiffImagePlugin  # noqa: F401 - PIL would import the others as it goes.

    tiff_info = picture.info if picture.format == "TIFF" else {}
    x_dpi, y_dpi = tiff_info.get("dpi", tiff_info.get("resolution", (1, 1)))
    picture = ImageOps.exif_transpose(picture)
    profile = picture.info.get("icc_profile")
    if (x_dpi != y_dpi and x_dpi > 0 and y_dpi > 0) or picture.mode == "LAB" or (picture.mode == "CMYK" and profile):
        file = io.BytesIO()
        with deferred_import:  # Saving imports more of PIL's plugins.
            picture.save(file, "TIFF", compression="raw", dpi=(x_dpi, y_dpi), icc_profile=profile)
        return file.getvalue()
    samples = _samples_of(picture)
    colors = 1 if samples.shape[2] < 3 else 3
    chunks = _color_chunks(picture.info)
    is_opaque = samples.shape[2] == colors or samples[..., -1].min(initial=255) == 255
    if samples.dtype == np.uint8 and is_opaque and not (chunks and _changes_colors(chunks, colors)):
        return np.asarray(samples[..., :1] if colors == 1 else samples, np.uint8)
    return as_png(samples, chunks)
