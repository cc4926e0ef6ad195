"""Colour spaces and HDR come out as sRGB."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

import junco
from junco._image_encoding import as_png
from pictures import (
    BT2020,
    DISPLAY_P3,
    SRGB,
    between_primaries,
    cmyk_profile,
    deep_avif,
    deep_heic,
    grey_profile,
    linear_to_srgb,
    rgb_profile,
    saved,
    shown,
    smooth,
    srgb_to_linear,
    tiff,
    with_png_chunks,
)

FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIC"]
PIXELS = np.asarray(smooth(), int)


def from_p3(pixels, gamma=None):
    light = srgb_to_linear(pixels / 255) if gamma is None else (pixels / 255) ** gamma
    return linear_to_srgb(between_primaries(light, DISPLAY_P3, SRGB))


def assert_shown(content, expected, tolerance=1.6):
    np.testing.assert_allclose(shown(content), expected, atol=tolerance)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("format", FORMATS)
def test_an_rgb_profile(format, mode):
    picture = smooth().convert("RGB" if format == "JPEG" else mode)
    stored = shown(saved(picture, format))
    assert np.abs(from_p3(stored, 1.8) - stored).max() > 20
    assert_shown(saved(picture, format, icc_profile=rgb_profile(DISPLAY_P3, 1.8)), from_p3(stored, 1.8))


def test_a_profile_in_a_bmp():
    plain, profile = saved(smooth(), "BMP"), rgb_profile(DISPLAY_P3)
    rows = plain[54:]
    header = struct.pack("<I36s16x4s52xII4x", 124, plain[18:54], b"DEBM", 124 + len(rows), len(profile))
    content = struct.pack("<2sI4xI", b"BM", 138 + len(rows) + len(profile), 138) + header + rows + profile
    assert_shown(content, from_p3(PIXELS))
    assert_shown(content[:-10], PIXELS, 0)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "AVIF", "HEIC"])
def test_a_grey_profile(format):
    picture = smooth().convert("L")
    expected = linear_to_srgb((shown(saved(picture, format)) / 255) ** 1.4)
    assert_shown(saved(picture, format, icc_profile=grey_profile(1.4)), expected)


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_cmyk_profile(format):
    inks = Image.merge("CMYK", [*smooth().split(), smooth().convert("L")])
    content = saved(inks, format, icc_profile=cmyk_profile())
    opened = Image.open(io.BytesIO(content))
    expected = ImageCms.profileToProfile(opened, io.BytesIO(cmyk_profile()), ImageCms.createProfile("sRGB"), 0, "RGB")
    assert np.abs(np.asarray(expected, int) - np.asarray(opened.convert("RGB"))).max() > 30
    assert_shown(content, np.asarray(expected), 2)
    assert_shown(opened, shown(content), 1)


@pytest.mark.parametrize(
    "profile",
    [
        rgb_profile(SRGB),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        rgb_profile(DISPLAY_P3)[:300],
        rgb_profile(0 * SRGB),
        bytes(range(256)),
        grey_profile(1.4),
        cmyk_profile(),
    ],
    ids=["srgb", "another srgb", "truncated", "all black", "no profile", "for grey", "for cmyk"],
)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_an_srgb_or_unusable_profile_changes_nothing(format, profile):
    content = saved(smooth(), format, icc_profile=profile)
    assert_shown(content, shown(saved(smooth(), format)), 0)
    opened = Image.open(io.BytesIO(content))
    assert_shown(opened, np.asarray(opened), 0)


def test_sixteen_bits_with_a_profile():
    deep = (PIXELS * 257).astype(np.uint16)
    assert_shown(tiff(deep, iccprofile=rgb_profile(DISPLAY_P3, 1.8)), from_p3(PIXELS, 1.8))
    grey = deep[..., :1]
    assert_shown(tiff(grey[..., 0], iccprofile=grey_profile(1)), linear_to_srgb(grey / 65535).repeat(3, axis=2))


def test_linear_sixteen_bits_keep_their_shadows():
    linear = np.round(65535 * srgb_to_linear(PIXELS / 255)).astype(np.uint16)
    assert_shown(tiff(linear, photometric="rgb", iccprofile=rgb_profile(SRGB, 1)), PIXELS, 1)
    assert_shown(with_png_chunks(as_png(linear), gAMA=struct.pack(">I", 100000)), PIXELS, 1)


P3_XY = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
SRGB_XY = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)


@pytest.mark.parametrize(
    ("chunks", "expected", "tolerance"),
    [
        ({"gAMA": struct.pack(">I", 45455)}, PIXELS, 0),
        ({"gAMA": struct.pack(">I", 45455), "cHRM": SRGB_XY}, PIXELS, 0),
        ({"gAMA": struct.pack(">I", 100000)}, linear_to_srgb(PIXELS / 255), 1.6),
        ({"gAMA": struct.pack(">I", 55556), "cHRM": P3_XY}, from_p3(PIXELS, 1.8), 1.6),
        ({"sRGB": b"\0", "gAMA": struct.pack(">I", 100000)}, PIXELS, 0),
        ({"cICP": bytes([12, 13, 0, 1]), "gAMA": struct.pack(">I", 100000)}, from_p3(PIXELS), 1.6),
        ({"cICP": bytes([1, 13, 0, 1])}, PIXELS, 0),
        ({"gAMA": bytes(4)}, PIXELS, 0),
    ],
)
def test_png_s_color_chunks(chunks, expected, tolerance):
    content = with_png_chunks(saved(smooth(), "PNG"), **chunks)
    assert_shown(content, expected, tolerance)
    if "cICP" not in chunks:
        assert_shown(Image.open(io.BytesIO(content)), shown(content), 0)


@pytest.mark.parametrize(
    ("format", "mode"), [("JPEG", "RGB"), ("PNG", "RGBA"), ("PNG", "P"), ("PNG", "L"), ("WEBP", "RGB"), ("TIFF", "RGB")]
)
def test_a_pil_image_is_shown_as_its_file_is(format, mode):
    exif = Image.Exif()
    exif[0x112] = 6
    profile = grey_profile(1.4) if mode == "L" else rgb_profile(DISPLAY_P3, 1.8)
    content = saved(smooth().convert(mode), format, icc_profile=profile, exif=exif.tobytes())
    assert shown(content).shape == (41, 30, 3)
    assert_shown(Image.open(io.BytesIO(content)), shown(content), 0)


def test_a_grey_picture_stays_grey():
    assert junco.read_image(saved(smooth().convert("L"), "PNG", icc_profile=grey_profile(1.4))).format == "grey"


def test_lab():
    lab = ImageCms.profileToProfile(smooth(), ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), 0, "LAB")
    for source in (saved(lab, "TIFF"), lab):
        assert np.abs(shown(source) - PIXELS).mean() < 1.5


def pq(nits):
    power = (nits / 10000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    luminance = (nits / 1000) @ [0.2627, 0.678, 0.0593]
    scene = nits / 1000 / luminance[..., None] ** (0.2 / 1.2)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


@pytest.mark.parametrize(("curve", "number", "name"), [(pq, 16, "smpte2084"), (hlg, 18, "arib-std-b67")])
@pytest.mark.parametrize("format", ["PNG", "AVIF", "HEIC", "profile"])
def test_hdr_keeps_ordinary_colors_and_compresses_highlights(tmp_path, format, curve, number, name):
    ordinary = 60 + PIXELS[:, :40] * 0.6
    nits = 203 * between_primaries(srgb_to_linear(ordinary / 255), SRGB, BT2020)
    nits[0, :3] = [[203], [400], [1000]]
    samples = np.round(65535 * curve(nits)).astype(np.uint16)
    numbers = bytes([9, number, 0, 1])
    content = {
        "PNG": lambda: with_png_chunks(as_png(samples), cICP=numbers),
        "AVIF": lambda: deep_avif(tmp_path, samples, "-color_primaries", "bt2020", "-color_trc", name),
        "HEIC": lambda: deep_heic(samples, color_primaries=9, transfer_characteristics=number, matrix_coefficients=9),
        "profile": lambda: tiff(samples, iccprofile=rgb_profile(BT2020, cicp=b"cicp\0\0\0\0" + numbers)),
    }[format]()
    pixels = shown(content)
    np.testing.assert_allclose(pixels[1:], ordinary[1:], atol=6 if format in ("AVIF", "HEIC") else 1)
    assert 235 < pixels[0, 0, 1] < pixels[0, 1, 1] < pixels[0, 2, 1]


def test_primaries_by_number(tmp_path):
    samples = 257 * (90 + PIXELS[:, :40] // 3)
    assert_shown(deep_heic(samples, color_primaries=12, transfer_characteristics=13), from_p3(samples / 257), 3)
    options = ["-color_primaries", "smpte432", "-color_trc", "iec61966-2-1"]
    assert_shown(deep_avif(tmp_path, samples, *options), from_p3(samples / 257), 3)
