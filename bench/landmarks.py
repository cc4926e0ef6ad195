"""Hand, face and body landmarks beside MediaPipe's: how far apart the points are, and the whole pipeline's speed.

It needs Junco and mediapipe==0.10.21, whose models both use.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import mediapipe
import numpy as np
from numpy.typing import NDArray

import junco
import report
from timing import ratio, time_rounds

MODULES = Path(mediapipe.__file__).parent / "modules"
FRAMES = 30

Pixels = NDArray[np.uint8]
Find = Callable[[Pixels], list[NDArray[np.float64]]]

MODELS = {
    "hand": ("hand_landmark/hand_landmark_full", "palm_detection/palm_detection_full"),
    "face": ("face_landmark/face_landmark", "face_detection/face_detection_short_range"),
    "body": ("pose_landmark/pose_landmark_full", "pose_detection/pose_detection"),
}


def points_of(found: Any, picture: Pixels) -> NDArray[np.float64]:
    return np.array([(point.x * picture.shape[1], point.y * picture.shape[0]) for point in found])


def with_mediapipe(subject: str, is_video: bool) -> Find:
    """Each looks for one object, so that neither side runs its detector while it follows that."""
    solutions = mediapipe.solutions
    solution, field = {
        "hand": (partial(solutions.hands.Hands, max_num_hands=1), "multi_hand_landmarks"),
        "face": (solutions.face_mesh.FaceMesh, "multi_face_landmarks"),
        "body": (partial(solutions.pose.Pose, smooth_landmarks=False), "pose_landmarks"),
    }[subject]
    graph = solution(static_image_mode=not is_video)

    def find(picture: Pixels) -> list[NDArray[np.float64]]:
        found = getattr(graph.process(picture), field) or []
        return [points_of(each.landmark, picture) for each in (found if isinstance(found, list) else [found])]

    return find


def with_bundle(bundle: Path) -> Find:
    tasks = mediapipe.tasks
    landmarker = tasks.vision.FaceLandmarker.create_from_model_path(str(bundle))

    def find(picture: Pixels) -> list[NDArray[np.float64]]:
        found = landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, picture))
        return [points_of(each, picture) for each in found.face_landmarks]

    return find


def as_points(run: Callable[[Pixels], list[junco.Landmarks]]) -> Find:
    return lambda picture: [np.array([point[1:3] for point in each.points]) for each in run(picture)]


def swaying(picture: Pixels) -> list[Pixels]:
    """A video in which the picture turns and drifts a little, and comes back."""
    height, width = picture.shape[:2]
    turns = [cv2.getRotationMatrix2D((width / 2, height), 4 * np.sin(phase), 1) for phase in np.linspace(0, 6, FRAMES)]
    return [np.asarray(cv2.warpAffine(picture, turn, (width, height)), np.uint8) for turn in turns]


def compare(
    title: str, theirs: Find, ours: Find, timed: Callable[[Pixels], object], frames: list[Pixels], rounds: int
) -> None:
    errors, disputed, shown = [], 0, []
    for frame in frames:
        wanted, found = theirs(frame), ours(frame)
        disputed += len(wanted) != len(found)
        if wanted and found:
            errors.append(np.linalg.norm(found[0] - wanted[0], axis=1).mean() / np.ptp(wanted[0], axis=0).max())
            shown.append(frame)
    runs = {"junco": timed, "peer": theirs}
    times = time_rounds({name: partial(run_on_all, run, shown[:FRAMES]) for name, run in runs.items()}, rounds)
    medians = [report.number(statistics.median(each) / len(shown[:FRAMES])) for each in times.values()]
    spread = [f"{value:.2%}" for value in (*np.percentile(errors, [50, 90]), max(errors))]
    report.row(
        title, str(len(errors)), str(disputed), *spread, *medians, report.times(ratio(times["peer"], times["junco"]))
    )


def run_on_all(run: Callable[[Pixels], object], frames: list[Pixels]) -> None:
    for frame in frames:
        run(frame)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--face-bundle", type=Path, help="also compare on a face_landmarker.task")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    pictures = [junco.read_image(path).numpy() for path in options.pictures]
    columns = [
        "",
        "found by both",
        "by only one",
        "median error",
        "90%",
        "worst",
        "Junco ms",
        "MediaPipe ms",
        "speed-up",
    ]
    report.heading(f"Landmarks, {report.threads(options.threads)}", columns)
    for subject, names in MODELS.items():
        model, detector = (MODULES / f"{name}.tflite" for name in names)
        ours = junco.Landmarker(model, detector, top=1, threads=options.threads)
        compare(
            f"{subject}, pictures",
            with_mediapipe(subject, False),
            as_points(ours.run),
            ours.run,
            pictures,
            options.rounds,
        )
        clearest = max(
            pictures,
            key=lambda picture: sum(
                each.score * np.ptp([point.x for point in each.points]) for each in ours.run(picture)
            ),
        )
        compare(
            f"{subject}, video",
            with_mediapipe(subject, True),
            as_points(ours.follow),
            ours.follow,
            swaying(clearest),
            options.rounds,
        )
    if options.face_bundle:
        ours = junco.Landmarker(options.face_bundle, top=1, threads=options.threads)
        compare(
            "face bundle, pictures",
            with_bundle(options.face_bundle),
            as_points(ours.run),
            ours.run,
            pictures,
            options.rounds,
        )


if __name__ == "__main__":
    main()
