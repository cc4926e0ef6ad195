"""Frames as they are displayed. The videos' samples are worked out here, from the formulas of ITU-T H.273."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import junco
from pictures import SRGB, rgb_profile
from planted import json_lines, planted
from videos import ffmpeg, ffmpeg_has, make_clip

COLOR = np.array([40, 170, 90])
WAVES = np.uint8(128 + 90 * np.sin(np.moveaxis(np.mgrid[:48, :64], 0, -1) @ [[0.3, 0.1, -0.2], [0.1, -0.3, 0.2]]))
LUMA_WEIGHTS = {
    "bt709": (0.2126, 0.0722),
    "fcc": (0.30, 0.11),
    "bt470bg": (0.299, 0.114),
    "smpte240m": (0.212, 0.087),
    "bt2020nc": (0.2627, 0.0593),
}
FROM_SRGB_LIGHT = {
    "bt2020": np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]),
    "smpte432": np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shown(signal, matrix, *tags, bits=10, levels="tv", chroma=420, size=(32, 32)):
    """The first frame of a video of one colour, whose red, green and blue signals run from 0 to 1."""
    red, green, blue = signal
    if matrix == "ycgco":
        luma, differences = green / 2 + (red + blue) / 4, [green / 2 - (red + blue) / 4, (red - blue) / 2]
    else:
        of_red, of_blue = LUMA_WEIGHTS[matrix]
        luma = of_red * red + (1 - of_red - of_blue) * green + of_blue * blue
        differences = [(blue - luma) / (2 - 2 * of_blue), (red - luma) / (2 - 2 * of_red)]
    unit, top = 2 ** (bits - 8), 2**bits - 1
    codes = [(16 + 219 * luma) * unit if levels == "tv" else top * luma]
    codes += [128 * unit + difference * (224 * unit if levels == "tv" else top) for difference in differences]
    width, height = size
    chroma_count = {420: -(-width // 2) * -(-height // 2), 422: width * height // 2, 444: width * height}[chroma]
    samples = np.repeat(np.round(codes), [width * height, chroma_count, chroma_count])
    source = ["-f", "rawvideo", "-s", f"{width}x{height}", "-pix_fmt", f"yuv{chroma}p{bits if bits > 8 else ''}"]
    tags = ["-colorspace", matrix, "-color_range", levels, *tags]
    data = samples.astype(np.uint8 if bits == 8 else "<u2").tobytes()
    ffmpeg(*source, *tags, "-i", "-", *tags, "-c:v", "ffv1", "clip.mkv", input=data)
    try:
        return next(junco.read_video("clip.mkv")).image
    except junco.Error as error:
        if "built without libzimg" in str(error) and not ffmpeg_has("filters", "zscale"):
            pytest.skip("this FFmpeg was built without libzimg")
        raise


def assert_color(image, color, slack=3):
    assert np.abs(image.numpy().astype(int) - color).max() <= slack, image.numpy()[0, 0]


@pytest.mark.parametrize("matrix", [*LUMA_WEIGHTS, "ycgco"])
@pytest.mark.parametrize(
    ("bits", "levels", "chroma"), [(8, "tv", 420), (8, "pc", 420), (8, "pc", 422), (10, "tv", 420), (12, "pc", 444)]
)
def test_each_matrix_and_range(matrix, bits, levels, chroma):
    image = shown(COLOR / 255, matrix, bits=bits, levels=levels, chroma=chroma)
    assert_color(image, COLOR)
    is_ordinary = bits == 8 and matrix in ("bt709", "bt470bg")
    assert image.format == ({420: "i420", 422: "yuyv"}[chroma] if is_ordinary else "rgb")


def srgb_light(color):
    return np.where(color <= 10, color / 255 / 12.92, ((color / 255 + 0.055) / 1.055) ** 2.4)


def pq_signal(nits):
    power = (nits / 10000) ** (2610 / 16384)
    return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)


def hlg_signal(nits):
    light = nits / 1000
    scene = light / (light @ [0.2627, 0.678, 0.0593]) ** (0.2 / 1.2)
    return np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(np.abs(12 * scene - 0.28466892)) + 0.55991073
    )


@pytest.mark.parametrize("size", [(32, 32), (33, 31)])
@pytest.mark.parametrize(("transfer", "signal"), [("smpte2084", pq_signal), ("arib-std-b67", hlg_signal)])
def test_hdr_keeps_ordinary_colours_and_rolls_off_highlights(transfer, signal, size):
    def frame(nits):
        return shown(signal(nits), "bt2020nc", "-color_primaries", "bt2020", "-color_trc", transfer, size=size)

    assert_color(frame(203 * FROM_SRGB_LIGHT["bt2020"] @ srgb_light(COLOR)), COLOR, slack=4)
    white, brighter, brightest = (frame(np.full(3, nits)).numpy()[0, 0, 1] for nits in (203, 400, 1000))
    assert 235 <= white < brighter < brightest


def test_dolby_vision_without_ordinary_frames_is_refused():
    make_clip("clip.mp4", 0.2, sound=False)
    content = Path("clip.mp4").read_bytes()
    # Its record takes the place of the bit rate's: a version, and then the profile in 7 bits.
    at = content.rindex(b"btrt")
    Path("clip.mp4").write_bytes(content[:at] + b"dvcC" + bytes([1, 0, 5 << 1]) + content[at + 7 :])
    with pytest.raises(junco.Error, match="Dolby Vision of profile 5"):
        next(junco.read_video("clip.mp4"))


@pytest.mark.parametrize("primaries", FROM_SRGB_LIGHT)
def test_wide_primaries(primaries):
    signal = (FROM_SRGB_LIGHT[primaries] @ (COLOR / 255) ** 2.4) ** (1 / 2.4)
    assert_color(shown(signal, "bt709", "-color_primaries", primaries, "-color_trc", "bt709"), COLOR, slack=4)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("wide.mp4", ["-vf", "setsar=2"], (48, 128)),
        ("narrow.ts", ["-vf", "setsar=3/4", "-c:v", "libx264"], (48, 48)),
        ("container.mkv", ["-c:v", "ffv1", "-aspect", "2"], (48, 96)),
    ],
)
def test_pixels_are_made_square(name, options, shape):
    make_clip(name, 0.2, *options, sound=False)
    assert next(junco.read_video(name)).image.numpy().shape[:2] == shape
    Path("m.tflite").write_bytes(planted(np.zeros((1, 8, 8), int), dtype=np.uint8))
    assert json_lines("segment", "m.tflite", name)[0]["classes"][0]["pixels"] == shape[0] * shape[1]


def test_the_pixel_limit_holds_for_the_displayed_size():
    make_clip("wide.mp4", 0.2, "-vf", "setsar=2", sound=False)
    with pytest.raises(junco.Error, match="128 by 48 pixels, and the limit is 4000"):
        next(junco.read_video("wide.mp4", 4000))


@pytest.mark.parametrize(("ink", "backdrop"), [(0, 255), (255, 0)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("png.mov", ["-c:v", "png"]),
        ("prores.mov", ["-c:v", "prores_ks", "-pix_fmt", "yuva444p10le"]),
        ("vp8.webm", ["-c:v", "libvpx", "-pix_fmt", "yuva420p", "-auto-alt-ref", 0]),
        ("vp9.webm", ["-pix_fmt", "yuva420p"]),
        ("palette.gif", ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse"]),
    ],
)
def test_what_is_clear_is_not_seen(name, options, ink, backdrop):
    pixels = np.full((2, 32, 32, 4), ink, np.uint8)
    pixels[..., 3] = 255
    pixels[:, :, 16:] = (200, 0, 0, 0)
    ffmpeg("-f", "rawvideo", "-s", "32x32", "-pix_fmt", "rgba", "-i", "-", *options, name, input=pixels.tobytes())
    first, second = junco.read_video(name)
    for frame in (first, second):
        np.testing.assert_allclose(frame.image.numpy()[16, [4, 28]], [[ink] * 3, [backdrop] * 3], atol=6)


@pytest.mark.parametrize(("name", "codec", "is_seen"), [("screen.avi", "rawvideo", True), ("clear.mov", "png", False)])
def test_a_bitmap_s_fourth_byte_is_padding_if_it_is_0_throughout(name, codec, is_seen):
    pixels = np.full((8, 8, 4), [*COLOR[::-1], 0], np.uint8)
    ffmpeg("-f", "rawvideo", "-s", "8x8", "-pix_fmt", "bgra", "-i", "-", "-c:v", codec, name, input=pixels.tobytes())
    np.testing.assert_array_equal(next(junco.read_video(name)).image.numpy()[0, 0], COLOR if is_seen else 255)


@pytest.mark.parametrize(("turns", "mirrored"), [(1, False), (3, False), (0, True), (1, True)])
def test_an_orientation_in_the_codec_s_own_headers_holds_for_later_frames(turns, mirrored):
    make_clip("plain.h264", 0.2, sound=False)
    # H.264's display orientation message: cancel, two flips, the anticlockwise angle, a period of 1, and no extension.
    message = int(f"0{mirrored:b}0{turns << 14:016b}01001", 2).to_bytes(3, "big")
    first_slice = b"\0\0\1\x65"
    unit = b"\0\0\1\6" + bytes([47, len(message)]) + message + b"\x80"
    Path("turned.h264").write_bytes(Path("plain.h264").read_bytes().replace(first_slice, unit + first_slice, 1))
    for plain, turned in zip(junco.read_video("plain.h264"), junco.read_video("turned.h264"), strict=True):
        stored = plain.image.numpy()
        shown = np.rot90(np.fliplr(stored) if mirrored else stored, turns)
        np.testing.assert_allclose(turned.image.numpy(), shown, atol=1)


def test_each_jpeg_of_a_video_has_its_own_orientation():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 24), np.uint8))
    names = [f"{orientation}.jpg" for orientation in range(8, -1, -1)]
    for name in names:
        exif = Image.Exif()
        if name != "0.jpg":
            exif[274] = int(name[0])
        picture.save(name, exif=exif)
    Path("all.mjpeg").write_bytes(b"".join(Path(name).read_bytes() for name in names))
    for frame, name in zip(junco.read_video("all.mjpeg"), names, strict=True):
        np.testing.assert_allclose(frame.image.numpy(), junco.read_image(name).numpy(), atol=2)


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_a_frame_s_icc_profile(extension):
    red_for_green = rgb_profile(SRGB[:, [1, 0, 2]])
    Image.new("RGB", (16, 16), tuple(COLOR[[1, 0, 2]])).save(f"one.{extension}", icc_profile=red_for_green)
    ffmpeg("-loop", 1, "-i", f"one.{extension}", "-frames", 2, "-c", "copy", "clip.mov")
    first, second = junco.read_video("clip.mov")
    for frame in (first, second):
        assert_color(frame.image, COLOR, slack=4)


@pytest.mark.parametrize("profile", [None, rgb_profile(SRGB[:, [1, 0, 2]])], ids=["srgb", "icc"])
@pytest.mark.parametrize(("chroma", "width"), [("4:2:0", 64), ("4:2:2", 64), ("4:2:2", 63), ("4:4:4", 64)])
def test_an_mjpeg_frame_is_as_the_same_picture(chroma, width, profile):
    Image.fromarray(WAVES[:, :width]).save("one.jpg", icc_profile=profile, subsampling=chroma, quality=95)
    ffmpeg("-loop", 1, "-i", "one.jpg", "-frames", 2, "-c", "copy", "clip.mov")
    frame, picture = next(junco.read_video("clip.mov")).image.numpy(), junco.read_image("one.jpg").numpy()
    np.testing.assert_allclose(frame, picture, atol=4)


@pytest.mark.parametrize(
    ("stored", "given", "width"),
    [("yuva420p", "rgb", 64), *((stored, "yuyv", width) for stored in ("uyvy422", "yuv422p") for width in (64, 63))],
)
def test_chroma_is_interpolated(stored, given, width):
    Image.fromarray(WAVES).save("one.png")
    ffmpeg("-i", "one.png", "-vf", f"format={stored},crop={width}:48:0:0:exact=1", "-c:v", "rawvideo", "clip.nut")
    frame = next(junco.read_video("clip.nut")).image
    assert (frame.format, frame.size) == (given, (width, 48))
    np.testing.assert_allclose(frame.numpy()[2:-2, 2:-2], WAVES[2:-2, 2 : width - 2], atol=6)


def test_frames_that_are_stored_from_the_bottom_up():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    source = ["-f", "rawvideo", "-s", "8x8", "-pix_fmt", "rgb24", "-i", "-", "-vf", "vflip"]
    ffmpeg(*source, "-c:v", "rawvideo", "-pix_fmt", "bgr24", "-flipped_raw_rgb", 1, "up.avi", input=pixels.tobytes())
    np.testing.assert_array_equal(next(junco.read_video("up.avi")).image.numpy(), pixels)
