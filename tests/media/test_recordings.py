"""However the work ends, what was drawn of a video is kept, with its sound."""

import ctypes.util
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import junco
from planted import blank, json_lines, planted, run_command
from support import COMMAND
from videos import ffmpeg, frames_in, make_clip, probe, read_lines, sound_of, start_command

LONG_FRAMES = 1000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Its lines are long, so a job soon waits for whoever reads them.
    Path("m.tflite").write_bytes(planted(np.full((1, 50), 0.02), shape=(1, 8, 8, 3), dtype=np.uint8))
    return tmp_path


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "long.mp4"
    make_clip(path, LONG_FRAMES / 25)
    return path


def job(source, target, **options):
    return start_command("classify", "m.tflite", source, "--top", 0, "--draw", target, "--trace", "t.json", **options)


def assert_sound_fits(path, slack=0.06):
    seconds = frames_in(path) / 25
    length, beeps = sound_of(path)
    assert length == pytest.approx(seconds, abs=slack)
    assert len(beeps) >= int(seconds)
    np.testing.assert_allclose(beeps, np.arange(len(beeps)) + 0.5, atol=slack)


def assert_kept(target, least):
    assert sorted(os.listdir()) == ["m.tflite", target, "t.json"]
    count = frames_in(target)
    assert least <= count < LONG_FRAMES
    assert_sound_fits(target)
    assert sum(event["name"] == "infer" for event in json.loads(Path("t.json").read_text())["traceEvents"]) == count


@pytest.mark.parametrize(
    ("number", "target"), [(signal.SIGINT, "out.mp4"), (signal.SIGTERM, "out.mkv"), (signal.SIGHUP, "out.webm")]
)
def test_a_signal_keeps_the_video_and_the_trace(long_clip, number, target):
    with job(long_clip, target) as process:
        read_lines(process, 60)
        process.send_signal(number)
        rest, errors = process.communicate()
    assert (process.returncode, errors) == (128 + number, b"")
    assert_kept(target, 60 + len([json.loads(line) for line in rest.splitlines()]))


def test_a_signal_ends_a_job_whose_output_nobody_reads(long_clip):
    with job(long_clip, "out.mp4") as process:
        read_lines(process, 30)
        # The job is stuck in a write once this pipe is full.
        with open(f"/proc/{process.pid}/fd/1", "wb", buffering=0) as pipe:
            while select.select([], [pipe], [], 0)[1]:
                time.sleep(0.01)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert_kept("out.mp4", 30)


def test_an_ignored_signal_stays_ignored(long_clip):
    with job(long_clip, "out.mp4", ignoring=[signal.SIGHUP]) as process:
        read_lines(process, 10)
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert (process.returncode, frames_in("out.mp4")) == (0, LONG_FRAMES)


def test_a_closed_pipe_keeps_the_video(long_clip):
    with job(long_clip, "out.mp4") as process:
        read_lines(process, 40)
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (128 + signal.SIGPIPE, b"")
    assert_kept("out.mp4", 40)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_failed_write_to_stdout_is_a_failure_and_keeps_the_video(long_clip, form):
    with open("/dev/full", "w") as full:
        command = [COMMAND, "classify", "m.tflite", long_clip, "--draw", "out.mp4", *form]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "junco: cannot write to standard output: No space left on device\n")
    assert frames_in("out.mp4") == 1


@pytest.mark.parametrize("target", ["out.mp4", "out.mkv", "out.ts"])
def test_a_killed_job_leaves_a_video_that_plays_and_may_be_replaced(long_clip, target):
    with job(long_clip, target) as process:
        read_lines(process, 300)
    assert sorted(os.listdir()) == ["m.tflite", target]
    assert sum(1 for _ in junco.read_video(target)) >= 200
    assert sound_of(target)[0] >= 8
    run_command("classify", "m.tflite", long_clip, "--frames", 1, "--draw", target)


@pytest.mark.parametrize(
    ("source", "options", "target", "codec"),
    [
        ("in.mp4", [], "out.mp4", "aac"),
        ("in.mp4", [], "out.mov", "aac"),
        ("in.mp4", [], "out.mkv", "aac"),
        ("in.mp4", [], "out.webm", "opus"),
        ("in.mp4", [], "out.avi", "mp3"),
        ("in.mp4", [], "out.ts", "mp2"),
        ("in.mp4", [], "out.mxf", "pcm_s16le"),
        ("in.mkv", ["-c:a", "flac", "-frame_size", 1024], "out.mkv", "flac"),
        ("in.mkv", ["-c:a", "ac3", "-ac", 6], "out.mp4", "aac"),
        ("in.mov", ["-c:a", "pcm_mulaw", "-ar", 8000], "out.mp4", "aac"),
        ("in.ts", ["-c:a", "aac", "-c:v", "libx264"], "out.mp4", "aac"),
        ("in.webm", ["-deadline", "realtime"], "out.webm", "opus"),
    ],
)
def test_the_sound_is_cut_to_the_frames_and_stays_in_step(source, options, target, codec):
    make_clip(source, 3, *options)
    run_command("classify", "m.tflite", source, "--frames", 55, "--draw", target)
    assert (frames_in(target), probe(target)["audio"]["codec_name"]) == (55, codec)
    assert_sound_fits(target)


@pytest.mark.parametrize("target", ["out.mp4", "out.mkv", "out.webm"])
def test_sound_that_starts_late_does_so_in_the_drawing(target):
    make_clip("plain.mp4", 3)
    late = ["-itsoffset", 1.25, "-i", "plain.mp4", "-map", "0:v", "-map", "1:a", "-c", "copy"]
    ffmpeg("-i", "plain.mp4", *late, "in.mkv")
    run_command("classify", "m.tflite", "in.mkv", "--draw", target)
    np.testing.assert_allclose(sound_of(target)[1], [1.75, 2.75], atol=0.05)


def test_an_uneven_frame_rate_is_kept():
    seconds = [0, 0.04, 0.05, 0.06, 0.07, 0.5, 0.54, 2.5]
    junco.write_video("out.mp4", [junco.Frame(junco.Image(blank(16, 16)), time) for time in seconds])
    assert [frame.seconds for frame in junco.read_video("out.mp4")] == pytest.approx(seconds)


def test_a_finished_mp4_is_an_ordinary_one_with_its_colours_tagged():
    make_clip("in.mp4", 3, "-vf", "setsar=3/2")
    run_command("classify", "m.tflite", "in.mp4", "--draw", "out.mp4")
    content, boxes = Path("out.mp4").read_bytes(), []
    while content:
        size = int.from_bytes(content[:4], "big")
        boxes.append(content[4:8])
        content = content[int.from_bytes(content[8:16], "big") if size == 1 else size :]
    assert boxes == [b"ftyp", b"mdat", b"moov"]
    keys = ["nb_frames", "duration", "display_aspect_ratio", "color_space", "color_range", "color_primaries"]
    assert [probe("out.mp4")["video"][key] for key in keys] == ["75", "3.000000", "2:1", "smpte170m", "tv", "bt709"]


@pytest.mark.parametrize(
    "extension",
    [
        "mp4",
        "m4v",
        "mov",
        "3gp",
        "mkv",
        "webm",
        "avi",
        "mpg",
        "ts",
        "mts",
        "flv",
        "wmv",
        "ogv",
        "h264",
        "h265",
        "mjpeg",
        "gif",
    ],
)
def test_a_video_is_known_as_an_earlier_output(extension):
    make_clip("in.mp4", 0.4)
    for _ in range(2):
        run_command("classify", "m.tflite", "in.mp4", "--draw", f"out.{extension}")
    assert b"Written by Junco" in Path(f"out.{extension}").read_bytes()
    frames = junco.read_video(f"out.{extension}")
    count = frames_in("out.ogv") if extension == "ogv" and theora_skips_frames() else 10
    assert (len(list(frames)), frames.damaged_packets) == (count, 0)


def theora_skips_frames():
    """From version 1.2 on, it stores no frame where little has changed."""
    version = ctypes.CDLL(ctypes.util.find_library("theoradec")).th_version_string
    version.restype = ctypes.c_char_p
    return b"libtheora 1.1" not in version()


def packets_of(path):
    command = ["ffprobe", "-v", "error", "-select_streams", "v", "-show_packets", "-of", "json", path]
    return [(int(row["pos"]), int(row["size"])) for row in json.loads(subprocess.check_output(command))["packets"]]


@pytest.mark.parametrize(("name", "options"), [("in.mp4", ["-g", 1]), ("in.mov", ["-c:v", "mjpeg", "-strict", -1])])
def test_damaged_packets_are_skipped_and_counted(name, options):
    make_clip(name, 2, *options)
    content, packets = bytearray(Path(name).read_bytes()), packets_of(name)
    for start, size in (packets[7], packets[20], packets[49]):
        content[start : start + size] = b"\x7f" * size
    Path(name).write_bytes(content)
    frames = junco.read_video(name)
    assert [round(frame.seconds * 25) for frame in frames] == [n for n in range(50) if n not in (7, 20, 49)]
    assert frames.damaged_packets == 3
    done = subprocess.run([COMMAND, "classify", "m.tflite", name, "--draw", "out.mp4"], capture_output=True, check=True)
    assert done.stderr.decode() == f"junco: {name}: skipped 3 damaged packets\n"
    assert frames_in("out.mp4") == 47


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("name", ["in.mkv", "in.webm"])
def test_the_frames_that_damage_costs_a_matroska_file_are_counted(name, is_cut):
    make_clip(name, 2, "-g", 10, "-cluster_time_limit", 300, "-deadline", "realtime", sound=False)
    intact = junco.read_video(name)
    assert (len(list(intact)), intact.damaged_packets) == (50, 0)
    content, (start, size) = Path(name).read_bytes(), packets_of(name)[22]
    Path(name).write_bytes(content[:start] + (b"" if is_cut else bytes(size) + content[start + size :]))
    reader = junco.read_video(name)
    lost = 50 - len(list(reader))
    assert 0 < lost <= reader.damaged_packets <= 28


def test_half_a_packet_is_counted_once():
    make_clip("in.avi", 2, sound=False)
    start, size = packets_of("in.avi")[24]
    os.truncate("in.avi", start + size // 2)
    reader = junco.read_video("in.avi")
    assert (len(list(reader)), reader.damaged_packets) == (25, 1)


def test_a_file_that_is_cut_short_is_a_failure_whose_frames_are_kept():
    make_clip("in.mp4", 3, "-movflags", "faststart")
    os.truncate("in.mp4", packets_of("in.mp4")[50][0])
    assert (
        "cannot read in.mp4: it is cut short"
        in run_command("classify", "m.tflite", "in.mp4", "--draw", "out.mp4", status=1).stderr
    )
    assert frames_in("out.mp4") == 50


def test_recordings_that_were_joined_have_rising_times():
    make_clip("part.ts", 2)
    Path("in.ts").write_bytes(Path("part.ts").read_bytes() * 2)
    seconds = [frame.seconds for frame in junco.read_video("in.ts")]
    np.testing.assert_allclose(seconds, np.arange(100) / 25, atol=0.1)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_write_video_keeps_what_came_before_an_exception(long_clip, failure):
    frames = junco.read_video(long_clip)

    def drawn():
        for _ in range(40):
            yield next(frames)
        raise failure

    with pytest.raises(failure):
        junco.write_video("out.mp4", drawn(), sound=frames)
    assert (sorted(os.listdir()), frames_in("out.mp4")) == (["m.tflite", "out.mp4"], 40)
    assert_sound_fits("out.mp4")


def test_sound_cannot_be_had_once_frames_were_read(long_clip):
    frames = junco.read_video(long_clip)
    with pytest.raises(junco.Error, match="before a frame is read"):
        junco.write_video("out.mp4", [next(frames)], sound=frames)


def test_a_video_without_frames_leaves_the_older_file():
    Path("out.mp4").write_text("older")
    with pytest.raises(junco.Error, match="no frames"):
        junco.write_video("out.mp4", [])
    assert (sorted(os.listdir()), Path("out.mp4").read_text()) == (["m.tflite", "out.mp4"], "older")


def test_a_file_that_is_being_read_is_not_replaced():
    make_clip("in.mp4", 0.4)
    os.symlink("in.mp4", "link.mp4")
    before = Path("in.mp4").read_bytes()

    def opened_late():
        yield from junco.read_video("in.mp4")

    for name, frames in (("link.mp4", opened_late), ("in.mp4", lambda: junco.read_video("in.mp4"))):
        with pytest.raises(junco.Error, match="is being read"):
            junco.write_video(name, frames())
    assert Path("in.mp4").read_bytes() == before
    ended = junco.read_video("in.mp4")
    junco.write_video("in.mp4", list(ended)[:3])
    assert len(json_lines("embed", "m.tflite", "in.mp4")) == 3


def test_nor_is_one_that_is_named_by_its_url():
    make_clip("in.mp4", 0.4)
    url, before = f"file://{Path.cwd()}/in.mp4", Path("in.mp4").read_bytes()
    assert "is an input" in run_command("classify", "m.tflite", url, "--draw", "in.mp4", "--force", status=1).stderr
    with pytest.raises(junco.Error, match="is being read"):
        junco.write_video("in.mp4", junco.read_video(url))
    assert Path("in.mp4").read_bytes() == before
    assert len(json_lines("embed", "m.tflite", url)) == 10


def test_the_child_of_a_fork_leaves_its_parent_s_videos_alone(long_clip):
    program = f"""
import os, junco

def frames():
    reader = junco.read_video("{long_clip}")
    for number in range(60):
        if number == 30 and os.fork():
            os.wait()
        yield next(reader)

junco.write_video("out.mp4", frames())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=True)
    assert "long.mp4 was opened before a fork" in done.stderr
    assert frames_in("out.mp4") == 60
