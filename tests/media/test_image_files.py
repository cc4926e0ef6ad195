"""Image files as users save them, against Pillow."""

import io
import os
import struct
import subprocess
import sys
import threading
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import junco
from pictures import deep_avif, deep_heic, saved, shown, smooth
from planted import mirror

# Ubuntu 22.04's libavif 0.9 is a level further from Pillow's than the later ones are.
AVIF_LEVELS = 3 if subprocess.call(["pkg-config", "--max-version=0.10", "libavif"]) == 0 else 2


def as_pillow_shows(content):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA"))[..., :3]


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[("AVIF", mode, {"subsampling": "4:0:0" if mode == "L" else "4:2:0"}) for mode in ("RGB", "RGBA", "L")],
        ("AVIF", "RGB", {"range": "limited"}),
        ("AVIF", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (41, 30))]}),
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
        *[("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)],
        ("WEBP", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (41, 30))], "lossless": True}),
    ],
)
def test_formats_and_modes(format, mode, options):
    content = saved(smooth().convert(mode), format, **options)
    np.testing.assert_allclose(
        junco.read_image(content).numpy(),
        as_pillow_shows(content).astype(int),
        atol=AVIF_LEVELS if format == "AVIF" else 1,
    )


def test_sixteen_bits_are_scaled():
    grey = np.asarray(smooth().convert("L"))
    picture = Image.fromarray(grey.astype(np.uint16) * 257)
    np.testing.assert_array_equal(junco.read_image(saved(picture, "PNG")).numpy()[..., 0], grey)
    np.testing.assert_array_equal(junco.Embedder(mirror((1, 30, 41, 1))).run(picture), grey.flat)


def test_a_bmp_with_its_top_row_first():
    content = bytearray(saved(smooth(), "BMP"))
    struct.pack_into("<i", content, 22, -30)
    np.testing.assert_array_equal(junco.read_image(bytes(content)).numpy(), np.asarray(smooth())[::-1])


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation(format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    content = saved(smooth(), format, exif=exif.tobytes())
    np.testing.assert_allclose(junco.read_image(content).numpy(), as_pillow_shows(content).astype(int), atol=1)


def upright(orientation):
    picture = smooth()
    picture.getexif()[0x112] = orientation
    return np.asarray(ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["AVIF", "HEIC", "10-bit HEIC"])
def test_heif_s_own_orientation_is_applied_once(format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    samples = np.asarray(smooth(), int) * 257
    content = (
        saved(smooth(), format, exif=exif.tobytes()) if format == "AVIF" else deep_heic(samples, exif=exif.tobytes())
    )
    if format == "HEIC":
        file = io.BytesIO()
        pillow_heif.encode("RGB", (41, 30), smooth().tobytes(), file, quality=-1, chroma=444, exif=exif.tobytes())
        content = file.getvalue()
    assert (b"irot" in content or b"imir" in content) == (orientation > 1)
    np.testing.assert_allclose(shown(content), upright(orientation), atol=3)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("L", {}), ("RGB", {"chroma": 420}), ("RGB", {"matrix_coefficients": 1, "full_range_flag": 0})],
)
def test_heic(mode, options):
    picture = smooth().convert(mode)
    tolerance = 8 if "chroma" in options else 3
    np.testing.assert_allclose(shown(saved(picture, "HEIC", **options)), shown(picture), atol=tolerance)


def test_a_heic_in_tiles_as_phones_write_it():
    picture = smooth().resize((150, 100), Image.BILINEAR)
    content = saved(picture, "HEIC", tile_size=64)
    assert b"grid" in content
    np.testing.assert_allclose(shown(content), np.asarray(picture), atol=3)


def test_ten_bits(tmp_path):
    pixels = np.asarray(smooth(), int)
    np.testing.assert_allclose(shown(deep_heic(pixels * 257)), pixels, atol=2)
    np.testing.assert_allclose(shown(deep_avif(tmp_path, pixels * 257)), pixels, atol=2)


def test_a_video_of_the_same_family_is_no_picture():
    with pytest.raises(junco.Error, match="not a JPEG, PNG, BMP, WebP, TIFF, HEIC or AVIF image"):
        junco.read_image(b"\0\0\0\x18ftypisom\0\0\2\0av01mp41\0\0\0\x08avif")


def test_large_libraries_are_loaded_on_first_use(tmp_path):
    (tmp_path / "a").write_bytes(saved(smooth(), "PNG"))
    (tmp_path / "b").write_bytes(saved(smooth(), "TIFF"))
    script = """if True:
        import junco, re
        for name in "ab":
            junco.read_image(name)
            print(set(re.findall("lib(tiff|avif|heif)", open("/proc/self/maps").read())))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n{'tiff'}\n"


@pytest.mark.parametrize("format", ["BMP", "TIFF"])
def test_a_pipe(tmp_path, format):
    picture = smooth().resize((900, 700))
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[saved(picture, format)], daemon=True).start()
    np.testing.assert_array_equal(shown(tmp_path / "pipe"), np.asarray(picture))


def test_a_pipe_without_end_is_refused():
    with subprocess.Popen(["yes", "BM"], stdout=subprocess.PIPE) as feed:
        with pytest.raises(junco.Error, match="too long for a picture of 1000 pixels"):
            junco.read_image(f"/dev/fd/{feed.stdout.fileno()}", max_pixels=1000)
        feed.kill()


def test_a_task_takes_a_path_bytes_an_array_and_a_pil_image(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    path = tmp_path / "turned.png"
    smooth().save(path, exif=exif)
    pixels = as_pillow_shows(path.read_bytes())
    embedder = junco.Embedder(mirror((1, 41, 30, 3)))
    for source in (path, str(path), path.read_bytes(), pixels, Image.open(path), junco.read_image(path)):
        np.testing.assert_array_equal(embedder.run(source), pixels.flat)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF", "HEIC"])
def test_a_truncated_file_is_an_error_and_so_is_one_past_the_limit(format):
    content = saved(smooth(), format)
    for end in range(0, len(content) - 16, 37):
        with pytest.raises(junco.Error):
            junco.read_image(content[:end])
    assert junco.read_image(content, max_pixels=41 * 30).size == (41, 30)
    with pytest.raises(junco.Error, match="41 by 30 pixels, and the limit is 1229"):
        junco.read_image(content, max_pixels=41 * 30 - 1)


@pytest.mark.parametrize(("format", "end_marker"), [("JPEG", 2), ("PNG", 12)])
def test_a_file_that_lacks_only_its_end_marker(format, end_marker):
    content = saved(smooth(), format)
    np.testing.assert_array_equal(junco.read_image(content[:-end_marker]).numpy(), junco.read_image(content).numpy())


def test_a_huge_header_is_refused_by_default():
    content = bytearray(saved(smooth(), "PNG"))
    struct.pack_into(">II", content, 16, 900_000, 900_000)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    with pytest.raises(junco.Error, match="900000 by 900000 pixels, and the limit is 120000000"):
        junco.read_image(bytes(content))


@pytest.mark.parametrize(
    ("name", "format", "tolerance"),
    [("a.png", "PNG", 0), ("a.BMP", "BMP", 0), ("a.jpg", "JPEG", 12), ("a.webp", "WEBP", 12)],
)
def test_writing(tmp_path, name, format, tolerance):
    junco.write_image(tmp_path / name, junco.Image(np.asarray(smooth()), rotation=180))
    written = Image.open(tmp_path / name)
    assert (written.format, [path.name for path in tmp_path.iterdir()]) == (format, [name])
    np.testing.assert_allclose(np.asarray(written), np.asarray(smooth(), int)[::-1, ::-1], atol=tolerance)
    assert b"Written by Junco" in (tmp_path / name).read_bytes()
    np.testing.assert_allclose(junco.read_image(tmp_path / name).numpy(), np.asarray(written, int), atol=1)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "wide.webp").write_text("old")
    with pytest.raises(junco.Error, match="WebP cannot hold 20000 by 1"):
        junco.write_image(tmp_path / "wide.webp", np.zeros((1, 20000), np.uint8))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_drawings_and_arrays_are_writable_copies():
    black = np.zeros((5, 7, 3), np.uint8)
    for copy in (junco.draw(black, []), junco.Image(black).numpy()):
        assert (copy.shape, copy.dtype, copy.flags.c_contiguous) == (black.shape, black.dtype, True)
        copy[:] = 1
    assert not black.any()


def test_drawing_marks_the_results_and_leaves_the_rest():
    black = np.zeros((200, 200, 3), np.uint8)
    box = junco.draw(black, [junco.Detection(1, "é", 0.5, junco.Box(50, 60, 80, 90))]).any(axis=2)
    assert [box[100, 50], box[150, 90], box[52, 60], box[100, 90], box[10, 10]] == [True, True, True, False, False]
    points = [
        junco.Keypoint("left_hip", 20, 20, 1),
        junco.Keypoint("left_knee", 20, 100, 1),
        junco.Keypoint("left_ankle", 20, 180, 0),
    ]
    pose = junco.draw(black, [junco.Pose(1, points)]).any(axis=2)
    assert [pose[60, 20], pose[140, 20]] == [True, False]
    mask = np.tri(200, k=-50, dtype=np.uint8)
    np.testing.assert_array_equal(junco.draw(black, junco.Segmentation(mask, [])).any(axis=2), mask)
    assert not black.any()
