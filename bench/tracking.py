"""From a video to tracked, counted boxes, beside Ultralytics with the same .tflite file and cores.

It needs Junco, ultralytics, lap and ai-edge-litert. Ultralytics' start-up is not timed, and the command's is.
"""

import argparse
import json
import os
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from ultralytics import YOLO
from ultralytics.nn.backends import litert

import junco
import report
from timing import ratio, time_rounds

Line = list[tuple[float, float]]
Totals = tuple[int, int, int]


def with_ultralytics(yolo: YOLO, video: Path, size: int, line: Line) -> Totals:
    """The number of tracks, and the crossings each way. Junco's counter counts them, in next to no time."""
    counter, tracks = junco.Counter(line), set()
    for result in yolo.track(
        video, imgsz=size, conf=0.1, iou=0.45, tracker="bytetrack.yaml", stream=True, verbose=False
    ):
        tracked = []
        for left, top, right, bottom, track, score, id in result.boxes.data.tolist() if result.boxes.is_track else []:
            tracked.append(junco.Detection(int(id), "", score, junco.Box(left, top, right - left, bottom - top)))
            tracked[-1].track = int(track)
            tracks.add(int(track))
        counter.update(tracked)
    return len(tracks), counter.total.entered, counter.total.left


def with_python(detector: junco.Detector, video: Path, line: Line) -> Totals:
    tracker, counter, last = junco.Tracker(), junco.Counter(line), 0
    for frame in junco.read_video(video):
        tracked = tracker.update(detector.run(frame.image))
        counter.update(tracked)
        last = max([last, *(found.track or 0 for found in tracked)])
    return last, counter.total.entered, counter.total.left


def with_command(command: str, model: Path, video: Path, line: Line) -> Totals:
    points = ",".join(str(number) for point in line for number in point)
    printed = subprocess.check_output([command, "detect", model, video, "--line", points, "--json"], text=True)
    frames = [json.loads(each) for each in printed.splitlines()]
    counts = frames[-1]["counts"][0]
    return len({found["track"] for each in frames for found in each["detections"]}), counts["entered"], counts["left"]


def measure(command: str, model: Path, video: Path, rounds: int) -> None:
    frames = sum(1 for _ in junco.read_video(video))
    width, height = next(junco.read_video(video)).image.size
    line: Line = [(0, height / 2), (width, height / 2)]
    detector = junco.Detector(model, threshold=0.1, threads=len(os.sched_getaffinity(0)))
    size, yolo, threaded = detector.image_input.width, YOLO(model, task="detect"), YOLO(model, task="detect")
    # By default it leaves one core out of inference. It makes its interpreter on first use.
    with mock.patch.object(litert, "NUM_THREADS", detector.engine.threads):
        with_ultralytics(threaded, video, size, line)
    runs: dict[str, Callable[[], Totals]] = {
        "Ultralytics": lambda: with_ultralytics(yolo, video, size, line),
        "Ultralytics, every core": lambda: with_ultralytics(threaded, video, size, line),
        "junco detect": lambda: with_command(command, model, video, line),
        "Junco from Python": lambda: with_python(detector, video, line),
    }
    totals = {name: run() for name, run in runs.items()}
    times = time_rounds(runs, rounds)
    report.heading(
        f"{model.stem} on {frames} frames of {width} by {height}",
        ["", "frames a second", "speed-up", "tracks", "entered", "left"],
    )
    for name, own in times.items():
        speed = report.number(1000 * frames / statistics.median(own))
        report.row(name, speed, report.times(ratio(times["Ultralytics"], own)), *map(str, totals[name]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--command", default="junco")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for model in options.models:
        measure(options.command, model, options.video, options.rounds)


if __name__ == "__main__":
    main()
