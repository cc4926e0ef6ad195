"""The task commands over folders, videos and streams, and the files that they write."""

import contextlib
import http.server
import io
import json
import os
import pty
import resource
import signal
import struct
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import junco
from planted import json_lines, mirror, planted, run_command
from support import COMMAND
from videos import ffmpeg, jpeg_part

COLORS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]


def flat(color, size=(64, 48)):
    return Image.new("RGB", size, color)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It scores red, green and blue.
    (tmp_path / "colors.tflite").write_bytes(mirror((1, 1, 1, 3)))
    (tmp_path / "halves.tflite").write_bytes(planted(np.kron([[[0, 1]]], np.ones((8, 4), int)), dtype=np.uint8))
    (tmp_path / "in" / "below").mkdir(parents=True)
    for name, color in zip(("a.jpg", "b.PNG", "below/a.bmp"), COLORS, strict=True):
        flat(color).save(tmp_path / "in" / name)
    return tmp_path


def make_video(name, *options):
    frames = b"".join(flat(color).tobytes() for color in COLORS * 2)
    ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x48", "-r", 10, "-i", "-", *options, name, input=frames)


def test_a_folder_in_order_with_one_bad_file(folder):
    (folder / "in" / "ab.jpg").write_text("<html>")
    for skipped in ("notes.txt", "._a.jpg"):
        (folder / "in" / skipped).write_text("no picture")
    result = run_command("classify", "colors.tflite", "in", "absent.png", "--json", "--draw", "out", status=1)
    lines = map(json.loads, result.stdout.splitlines())
    assert [(line["source"], line["classes"][0]["id"]) for line in lines] == [
        ("in/a.jpg", 0),
        ("in/b.PNG", 1),
        ("in/below/a.bmp", 2),
    ]
    assert result.stderr.splitlines() == [
        "junco: in/ab.jpg: it is not a JPEG, PNG, BMP, WebP, TIFF, HEIC or AVIF image",
        "junco: cannot open absent.png: No such file or directory",
    ]
    assert sorted(str(path.relative_to(folder)) for path in folder.glob("out/**/*.*")) == [
        "out/a.jpg",
        "out/b.PNG",
        "out/below/a.bmp",
    ]


def test_the_table_and_a_region():
    picture = flat(COLORS[0])
    picture.paste(COLORS[2], (0, 0, 10, 10))
    picture.save("two.png")
    assert (
        run_command("classify", "colors.tflite", "two.png", "--top", 1, "--region", "0,0,10,10").stdout
        == "two.png\n  0.784     2  2\n"
    )


def test_masks_for_several_inputs(folder):
    run_command("segment", "halves.tflite", "in", "--mask", "masks")
    masks = sorted(folder.glob("masks/**/*.*"))
    assert [path.name for path in masks] == ["a.jpg.png", "b.PNG", "a.bmp.png"]
    np.testing.assert_array_equal(Image.open(masks[0]), np.kron([[0, 1]], np.ones((48, 32))))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in/a.jpg", "--draw", "in/../in/a.jpg"], "is an input"),
        (["in", "--draw", "in"], "is an input"),
        (["in", "--draw", "out.jpg"], "name a folder"),
        (["in", "--draw", "out.mp4"], "name a folder"),
        (["in", "--draw", "out", "--mask", "out"], "would be written to out/b.PNG"),
        (["in/a.jpg", "--trace", "halves.tflite"], "is an input"),
        (["in/a.jpg", "--draw", "out.tiff"], "does not end in"),
        (["in/a.jpg", "--mask", "out.jpg"], "does not end in .png"),
        (["in/a.jpg", "--draw", "absent/out.jpg"], "cannot write absent/out.jpg"),
        (["in/a.jpg", "--draw", "out.jpg", "--trace", "absent/t.json"], "cannot write absent/t.json"),
        (["in", "--draw", "colors.tflite"], "name a folder"),
        (["in/below/a.bmp", "in/below/../below/a.bmp", "--draw", "out"], "would be written to"),
        (["in/a.jpg", "--max-pixels", "1000"], "the limit is 1000"),
        (["in/a.jpg", "--region", "60,0,10,10"], "in/a.jpg: a region"),
        (["in/a.jpg", "--layout", "ssd"], "no layout 'ssd'"),
    ],
)
def test_refusals_change_no_file(folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.glob("**/*.*")}
    assert cause in run_command("segment", "halves.tflite", *arguments, status=1).stderr
    assert {path: path.read_bytes() for path in folder.glob("**/*.*")} == before


@pytest.mark.parametrize(
    ("inputs", "option", "destination"),
    [
        (["in"], "--draw", "in/out"),
        (["in"], "--mask", "in/below/masks"),
        (["in/a.jpg", "in/below", "in/out"], "--draw", "in/out"),
        (["in/below"], "--mask", "in/below"),
    ],
)
def test_a_second_run_ignores_the_outputs_of_the_first(folder, inputs, option, destination):
    make_video("in/below/clip.mp4")
    (folder / destination).mkdir(exist_ok=True)
    first = json_lines("segment", "halves.tflite", *inputs, option, destination)
    files = set(folder.glob("**/*"))
    assert json_lines("segment", "halves.tflite", *inputs, option, destination) == first
    assert set(folder.glob("**/*")) == files


def test_a_picture_that_cannot_be_written_in_its_format_is_drawn_as_png(folder):
    flat(COLORS[0]).save("in/below/scan.tiff")
    run_command("classify", "colors.tflite", "in/below", "--draw", "out")
    assert sorted(os.listdir("out")) == ["a.bmp", "scan.tiff.png"]


def test_outputs_are_inputs_to_a_run_that_writes_elsewhere():
    run_command("classify", "colors.tflite", "in", "--draw", "in/out")
    assert len(json_lines("classify", "colors.tflite", "in/out", "--draw", "again")) == 3


@pytest.mark.parametrize(
    ("earlier", "slip"),
    [
        (["in/a.jpg", "--draw", "first.png"], ["--trace", "first.png", "in/b.PNG"]),
        (["in/a.jpg", "--draw", "first.png"], ["--mask", "first.png", "in/b.PNG"]),
        (["in/a.jpg", "--mask", "first.png"], ["--draw", "first.png", "in/b.PNG"]),
        (["in/a.jpg", "--draw", "first.png"], ["--draw", "first.png", "in.mp4"]),
        (["in/a.jpg", "--draw", "first.png"], ["--draw", "first.png", "in/a.jpg", "in/b.PNG"]),
        (["in.mp4", "--draw", "first.mp4"], ["--trace", "first.mp4", "in.mp4"]),
        (["in.mp4", "--draw", "first.mp4"], ["--draw", "first.mp4", "in/a.jpg"]),
    ],
)
def test_a_slip_does_not_replace_an_output_of_another_kind(folder, earlier, slip):
    make_video("in.mp4")
    run_command("segment", "halves.tflite", *earlier)
    before = (folder / earlier[-1]).read_bytes()
    assert run_command("segment", "halves.tflite", *slip, status=1).stdout == ""
    assert (folder / earlier[-1]).read_bytes() == before


@pytest.mark.parametrize(
    ("option", "destination", "victim"),
    [("--draw", "out.mp4", "out.mp4"), ("--trace", "t.json", "t.json"), ("--mask", "in", "in/in.mp4.000004.png")],
)
def test_a_user_s_file_is_replaced_only_by_force(folder, option, destination, victim):
    make_video("in.mp4")
    (folder / victim).write_text("mine")
    refused = run_command("segment", "halves.tflite", "in.mp4", option, destination, status=1)
    assert ("--force" in refused.stderr, refused.stdout, (folder / victim).read_text()) == (True, "", "mine")
    for force in (["--force"], []):
        run_command("segment", "halves.tflite", "in.mp4", option, destination, *force)


@pytest.mark.parametrize(
    "arguments",
    [[], ["in", "--aspect", "zoom"], ["in", "--top", "-1"], ["in", "--threshold", "high"], ["in", "--mask", "m"]],
)
def test_wrong_usage(arguments):
    assert "junco --help" in run_command("classify", "colors.tflite", *arguments, status=2).stderr


@pytest.mark.parametrize(("source", "target"), [("in/a.jpg", "out.bmp"), ("in.mp4", "out.y4m")])
def test_a_full_disk_leaves_no_part_of_a_file(folder, source, target):
    make_video("in.mp4")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    before = set(folder.iterdir())
    command = [COMMAND, "classify", "colors.tflite", source, "--draw", target]
    result = subprocess.run(command, preexec_fn=limit_files, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, f"junco: cannot write {target}: File too large\n")
    assert set(folder.iterdir()) == before


def test_a_trace_has_the_stages_and_the_steps_inside_them(folder):
    run_command("embed", "colors.tflite", "in", "--trace", "trace.json")
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    stages = [event["name"] for event in events if event["cat"] == "stage"]
    assert sorted(stages) == sorted(["read", "prepare", "infer", "decode"] * 3)
    infer, step = (next(event for event in events if event["name"] == name) for name in ("infer", "RESHAPE"))
    assert infer["ts"] <= step["ts"] <= step["ts"] + step["dur"] <= infer["ts"] + infer["dur"]


def test_a_progress_bar_shows_on_a_terminal():
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "classify", "colors.tflite", "in"], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    # A terminal that has been closed ends in an error.
    with contextlib.suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    assert b"100%  3 done" in shown
    assert shown.endswith(b"\r\x1b[K")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", ["-pix_fmt", "yuv420p"]),
        ("hd.mp4", ["-pix_fmt", "yuv420p", "-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709"]),
        ("deep.mkv", ["-pix_fmt", "yuv444p10le"]),
        ("mjpeg.avi", ["-c:v", "mjpeg", "-pix_fmt", "yuvj420p"]),
        ("yuyv.avi", ["-c:v", "rawvideo", "-pix_fmt", "yuyv422"]),
    ],
)
def test_each_frame_of_a_video(name, options):
    make_video(name, *options)
    lines = json_lines("embed", "colors.tflite", name)
    assert [(line["frame"], line["seconds"]) for line in lines] == [
        (frame, pytest.approx(frame / 10)) for frame in range(6)
    ]
    np.testing.assert_allclose([line["embedding"] for line in lines], COLORS * 2, atol=5)
    assert len(json_lines("embed", "colors.tflite", name, "--frames", 2)) == 2


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_phone_video_is_turned_as_players_show_it(degrees):
    picture = flat(COLORS[0])
    picture.paste(COLORS[2], (0, 0, 32, 16))
    junco.write_video("stored.mp4", [picture])
    # The track header's matrix is written here, since no one option of ffmpeg sets it in every version.
    content = bytearray(Path("stored.mp4").read_bytes())
    cosine, sine = (round(function(np.radians(degrees))) << 16 for function in (np.cos, np.sin))
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, cosine, sine, 0, -sine, cosine)
    Path("turned.mp4").write_bytes(content)
    shown = Image.open(io.BytesIO(ffmpeg("-i", "turned.mp4", "-c:v", "png", "-f", "image2pipe", "-")))
    (frame,) = junco.read_video("turned.mp4")
    assert frame.image.rotation == degrees
    assert np.abs(frame.image.numpy() - np.asarray(shown, int)).mean() < 5


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.avi", "out.webm"])
def test_drawing_on_a_video(name):
    make_video("in.mp4")
    run_command("classify", "colors.tflite", "in.mp4", "--top", 1, "--draw", name)
    frames = np.frombuffer(ffmpeg("-i", name, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), np.uint8).reshape(
        -1, 48, 64, 3
    )
    np.testing.assert_allclose(frames[:, 40, 50], COLORS * 2, atol=12)
    assert frames[:, 0, 0].max() < 90


def test_files_without_extensions_are_known_by_their_contents(folder):
    make_video("video", "-f", "mp4")
    (folder / "in" / "a.jpg").rename("picture")
    assert [line.get("frame") for line in json_lines("embed", "colors.tflite", "picture", "video", "--frames", 1)] == [
        None,
        0,
    ]


def test_a_damaged_video_is_reported(folder):
    make_video("in.mp4")
    (folder / "cut.mp4").write_bytes((folder / "in.mp4").read_bytes()[:600])
    result = run_command("classify", "colors.tflite", "cut.mp4", "in/a.jpg", status=1)
    assert result.stderr.startswith("junco: cannot read cut.mp4")
    assert result.stdout.startswith("in/a.jpg")
    assert "cannot read /dev/null" in run_command("classify", "colors.tflite", "/dev/null", status=1).stderr


class CameraDouble(http.server.BaseHTTPRequestHandler):
    """Sends JPEG frames without end, as a network camera does."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(OSError):
            while True:
                self.wfile.write(jpeg_part(COLORS[1]))
                time.sleep(0.002)

    def log_message(self, *_):
        pass


def test_a_live_stream_runs_until_ctrl_c_and_its_recording_is_whole():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), CameraDouble) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        command = [
            COMMAND,
            "classify",
            "colors.tflite",
            f"http://127.0.0.1:{server.server_port}/",
            "--json",
            "--draw",
            "out.mp4",
        ]
        direct = {name: value for name, value in os.environ.items() if name.lower() != "http_proxy"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=direct) as process:
            lines = [process.stdout.readline() for _ in range(3)]
            process.send_signal(signal.SIGINT)
            lines += process.stdout.readlines()
    assert process.returncode == 0
    assert {json.loads(line)["classes"][0]["id"] for line in lines} == {1}
    assert len(list(junco.read_video("out.mp4"))) == len(lines)
