"""From a photo on disk, or a camera's frame, to an SSD's detections, beside OpenCV with LiteRT."""

import itertools
import statistics
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

import junco
import report
from peers import Run
from timing import ratio, time_rounds

THRESHOLD = 0.5


def opencv_with_litert(model: Path, photo: Path, threads: int) -> Run:
    """The usual program, which saves time by converting colours only after it has scaled the picture."""
    cv2.setNumThreads(threads)
    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    (image,) = interpreter.get_input_details()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    _, height, width, _ = image["shape"]

    def run() -> object:
        pixels = np.asarray(cv2.imread(str(photo)))
        small = cv2.cvtColor(cv2.resize(pixels, (width, height)), cv2.COLOR_BGR2RGB)
        interpreter.set_tensor(image["index"], small[None])
        interpreter.invoke()
        boxes, classes, scores, count = (interpreter.get_tensor(index)[0] for index in outputs)
        kept = scores[: int(count)] >= THRESHOLD
        return classes[: int(count)][kept], boxes[: int(count)][kept] * np.tile(pixels.shape[:2], 2)

    return run


def camera_frames(photo: Path) -> list[junco.Image]:
    """The photo as NV12, in more buffers than the caches hold, since a camera's frame is never in them."""
    planar = cv2.cvtColor(cv2.imread(str(photo)), cv2.COLOR_BGR2YUV_I420)
    luma = len(planar) * 2 // 3
    frame = np.vstack([planar[:luma], planar[luma:].reshape(2, -1).T.reshape(-1, planar.shape[1])])
    return [junco.Image(frame.copy(), "nv12") for _ in range(32)]


def measure(model: Path, photo: Path, threads: int, rounds: int) -> list[str]:
    detector = junco.Detector(model, threshold=THRESHOLD, threads=threads)
    runs = {"junco": lambda: detector.run(photo), "peer": opencv_with_litert(model, photo, threads)}
    times = time_rounds(runs, rounds)
    stages = []
    for frame in itertools.islice(itertools.cycle(camera_frames(photo)), 20 * rounds):
        detector.run(frame)
        assert detector.last_timing is not None
        stages.append(detector.last_timing[:3])
    medians = [report.number(statistics.median(values)) for values in (*times.values(), *zip(*stages, strict=True))]
    return [*medians[:2], report.times(ratio(times["peer"], times["junco"])), *medians[2:]]


def compare(model: Path, photo: Path, thread_counts: list[int], rounds: int) -> None:
    print(f"- OpenCV {version('opencv-python-headless')}")
    columns = ["Threads", "Junco ms", "OpenCV + LiteRT ms", "speed-up", "NV12 prepare ms", "infer ms", "decode ms"]
    report.heading(f"{photo.name} with {model.stem}", columns)
    for threads in thread_counts:
        report.row(str(threads), *measure(model, photo, threads, rounds))
