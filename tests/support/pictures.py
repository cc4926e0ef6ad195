"""Pictures, ICC profiles and file formats for tests."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import junco
from videos import ffmpeg_has

# From linear RGB to XYZ under D50, as in ICC profiles.
SRGB = np.array([[0.43607, 0.38515, 0.14307], [0.22249, 0.71687, 0.06061], [0.01392, 0.09708, 0.71410]])
DISPLAY_P3 = np.array([[0.51512, 0.29198, 0.15710], [0.24120, 0.69225, 0.06657], [-0.00105, 0.04189, 0.78407]])
BT2020 = np.array([[0.67346, 0.16566, 0.12510], [0.27903, 0.67534, 0.04563], [-0.00194, 0.02998, 0.79716]])


def smooth():
    y, x = np.mgrid[:30, :41]
    return Image.fromarray(np.dstack([6 * x, 8 * y, 250 - 3 * x - 4 * y]).astype(np.uint8))


def saved(picture, format, **options):
    file = io.BytesIO()
    if format == "HEIC":
        picture = picture.copy()
        picture.info.update({key: options.pop(key) for key in ("icc_profile", "exif") if key in options})
        pillow_heif.from_pillow(picture).save(file, **{"quality": -1, "chroma": 444, **options})
    else:
        exact = {"AVIF": {"quality": 100, "subsampling": "4:4:4", "speed": 10}}
        picture.save(file, format, **{**exact.get(format, {}), **options})
    return file.getvalue()


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def deep_heic(samples, **options):
    """10 bits of 16-bit RGB."""
    file = io.BytesIO()
    picture = pillow_heif.from_bytes("RGB;16", samples.shape[1::-1], samples.astype("<u2").tobytes())
    picture.save(file, quality=-1, chroma=444, **options)
    return file.getvalue()


def deep_avif(folder, samples, *options):
    """10 bits of 16-bit RGB, with BT.2020's matrix and limited range."""
    if not ffmpeg_has("muxers", "avif"):
        pytest.skip("FFmpeg writes AVIF from version 5.1 on")
    height, width, _ = samples.shape
    # From version 7.1 on, ffmpeg takes the colour tags from the input.
    tags = " ".join(options)
    command = f"""ffmpeg -v error -y -f rawvideo -pix_fmt rgb48le -s {width}x{height} {tags} -i - -c:v libaom-av1
        -cpu-used 8 -aom-params lossless=1 -vf scale=out_color_matrix=bt2020 -pix_fmt yuv444p10le
        -colorspace bt2020nc"""
    subprocess.run(
        [*command.split(), *options, folder / "deep.avif"], input=samples.astype("<u2").tobytes(), check=True
    )
    return (folder / "deep.avif").read_bytes()


def with_png_chunks(content, **chunks):
    after_header = 33
    packed = [
        struct.pack(">I", len(data)) + name.encode() + data + struct.pack(">I", zlib.crc32(name.encode() + data))
        for name, data in chunks.items()
    ]
    return b"".join([content[:after_header], *packed, content[after_header:]])


def shown(source):
    """What a task sees of a file, an array or a PIL image."""
    return junco.draw(source, []).astype(int)


def srgb_to_linear(signal):
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(light):
    """From 0 to 255."""
    light = np.clip(light, 0, 1)
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def between_primaries(light, source, target):
    return light @ (np.linalg.inv(target) @ source).T


def _fixed(numbers):
    return np.round(np.multiply(numbers, 65536)).astype(">i4").tobytes()


def _curve(gamma):
    levels = np.linspace(0, 1, 1024)
    light = srgb_to_linear(levels) if gamma is None else levels**gamma
    return b"curv" + struct.pack(">4xI", len(levels)) + np.round(light * 65535).astype(">u2").tobytes()


def _profile(kind, model, connection, tags):
    white = _fixed([0.9642, 1, 0.8249])
    tags = {"wtpt": b"XYZ \0\0\0\0" + white, **tags}
    table, data = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += name.encode() + struct.pack(">II", 132 + 12 * len(tags) + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    size = 128 + len(table) + len(data)
    header = struct.pack(">I4xI4s4s4s12x4s28x12s48x", size, 0x2400000, kind, model, connection, b"acsp", white)
    return header + table + data


def rgb_profile(primaries, gamma=None, **tags):
    """Without a gamma it has sRGB's curve."""
    for color, column in zip("rgb", primaries.T, strict=True):
        tags |= {f"{color}XYZ": b"XYZ \0\0\0\0" + _fixed(column), f"{color}TRC": _curve(gamma)}
    return _profile(b"mntr", b"RGB ", b"XYZ ", tags)


def grey_profile(gamma=None):
    return _profile(b"mntr", b"GRAY", b"XYZ ", {"kTRC": _curve(gamma)})


def cmyk_profile():
    """An imagined press, with duller inks than the plain formula assumes."""
    c, m, y, k = np.indices((2, 2, 2, 2))
    lightness = 255 * (1 - 0.35 * c) * (1 - 0.45 * m) * (1 - 0.1 * y) * (1 - 0.9 * k)
    lab = np.stack([lightness, 128 + (45 * m - 25 * c) * (1 - k), 128 + (55 * y - 35 * c) * (1 - k)], -1)
    ramp = bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + _fixed(np.eye(3)) + 4 * ramp + lab.astype(np.uint8).tobytes() + 3 * ramp
    return _profile(b"prtr", b"CMYK", b"Lab ", {"A2B0": table})
