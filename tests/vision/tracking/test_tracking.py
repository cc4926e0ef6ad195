"""Tracks and counts, on scripted detections and through the command."""

import itertools

import numpy as np
import pytest

import junco
from planted import blank, json_lines, run_command, spot_detector


def at(x, y=0, score=0.9, label="person", size=40):
    return junco.Detection(0, label, score, junco.Box(x - size / 2, y - size / 2, size, size))


def ids_for(frames, **options):
    tracker = junco.Tracker(**options)
    return [[found.track for found in tracker.update(frame)] for frame in frames]


def test_an_id_outlasts_a_short_occlusion_but_not_a_long_one():
    frames = [[] if 20 <= step < 35 else [at(5 * step)] for step in range(40)]
    assert ids_for(frames)[-5:] == [[1]] * 5
    assert ids_for(frames, lost_frames=10)[-5:] == [[], [2], [2], [2], [2]]


def test_weak_detections_continue_a_track_and_start_none():
    assert ids_for([[at(0)], [at(1, score=0.15), at(200, score=0.15)], [at(2, score=0.05)]]) == [[1], [1], []]


def test_a_flicker_gets_no_id():
    assert ids_for([[], [at(0)], [], [at(300)], [at(300)]]) == [[], [], [], [], [1]]


def test_objects_that_pass_each_other_keep_their_ids():
    assert ids_for([[at(6 * step), at(300 - 6 * step, 5)] for step in range(50)]) == [[1, 2]] * 50


@pytest.mark.parametrize("seed", range(20))
def test_the_pairing_is_the_best_of_all(seed):
    before, after = np.random.default_rng(seed).uniform(0, 70, (2, 5))
    shared = np.maximum(40 - abs(before[:, None] - after), 0)
    gains = np.maximum(0.9 * shared / (80 - shared) - 0.2, 0)
    best = max(gains[range(5), order].sum() for order in itertools.permutations(range(5)))
    tracker = junco.Tracker()
    tracker.update(map(at, before))
    tracked = tracker.update([at(x)._replace(id=position) for position, x in enumerate(after)])
    assert sum(gains[found.track - 1, found.id] for found in tracked) == pytest.approx(best, abs=1e-5)


def test_trails_are_bounded_and_drawn():
    tracker, given = junco.Tracker(trail_length=12), [at(30 + 5 * step, 70) for step in range(20)]
    (last,) = [tracker.update([found]) for found in given][-1]
    assert last.trail == [(30 + 5 * step, 70) for step in range(8, 20)]
    assert given[-1].track is None
    drawing = junco.draw(blank(200, 100), [last], junco.Counter([(10, 40), (10, 99)]))
    assert drawing[70, 80].any()
    assert drawing[90, 10].any()


def counted(points, path, **options):
    counter = junco.Counter(points)
    for x, y in path:
        found = at(x, y, **options)
        found.track = 1
        counter.update([found])
    return counter


LINE, ZONE = [(0, 100), (200, 100)], [(0, 0), (200, 0), (200, 200), (100, 100), (0, 200)]


@pytest.mark.parametrize(
    ("points", "path", "expected"),
    [
        (LINE, [(50, 80), (50, 120)], (1, 0, 0)),
        (LINE, [(50, 120), (50, 100), (50, 80)], (0, 1, 0)),
        (LINE, [(50, 80), *[(50, 98), (50, 102)] * 9, (50, 120)], (1, 0, 0)),
        (LINE, [(250, 80), (250, 120), (50, 120)], (0, 0, 0)),
        (ZONE, [(-30, 50), (30, 50)], (1, 0, 1)),
        (ZONE[::-1], [(50, 50), (100, 180)], (1, 1, 0)),
        (ZONE, [(-30, 50), *[(-2, 50), (2, 50)] * 9], (0, 0, 0)),
    ],
    ids=["down", "up", "jitter", "beside", "into", "into a notch", "on the edge"],
)
def test_counts(points, path, expected):
    counter = counted(points, path)
    assert counter.total == expected
    assert counter.by_label == ({"person": expected} if any(expected) else {})


def test_a_small_zone_counts_a_large_object():
    assert counted([(0, 0), (10, 0), (10, 10), (0, 10)], [(5, 5)], size=500).total.inside == 1


def test_what_cannot_be_counted():
    for points in ([(1, 1)], [(1, 1), (1, 1)], [(0, 0), (1, 1), (2, 2)], [(0, 0), (np.nan, 1)]):
        with pytest.raises(junco.Error, match="two different points"):
            junco.Counter(points)
    with pytest.raises(junco.Error, match="through a Tracker"):
        junco.Counter(LINE).update([at(0)])


@pytest.mark.parametrize("threads", [1, 3])
def test_the_command_tracks_each_video_afresh(tmp_path, threads):
    (model := tmp_path / "m.tflite").write_bytes(spot_detector())
    frames = [blank(64, 64) for _ in range(14)]
    for step, frame in enumerate(frames):
        frame[4 + 3 * step : 20 + 3 * step, 24:40] = 255
    junco.write_video(video := tmp_path / "in.mkv", frames)
    options = ["--line", "0,32,64,32", "--zone", "0,0,64,0,64,24,0,24", "--threads", threads, "--pixels", "0..1"]
    lines = json_lines("detect", model, video, video, *options)
    assert [line["frame"] for line in lines] == [*range(14)] * 2
    assert [found["track"] for line in lines for found in line["detections"]] == [1] * 28
    zone = {"entered": 1, "left": 1, "inside": 0}
    assert lines[13]["counts"] == lines[-1]["counts"]
    assert {each["name"]: each["labels"]["spot"] for each in lines[-1]["counts"]} == {
        "line 1": {"entered": 1, "left": 0},
        "zone 1": zone,
    }
    assert (
        "line 1: 1 entered, 0 left"
        in run_command("detect", model, video, *options, "--draw", tmp_path / "o.mkv").stdout
    )
    assert "X1,Y1,X2,Y2" in run_command("detect", model, video, "--line", "1,2,3", status=2).stderr
