"""The landmark pipeline, on planted models and on MediaPipe's own. bench/landmarks.py compares it with MediaPipe."""

import zipfile

import numpy as np
import pytest
from PIL import Image

import junco
from planted import blank, giving, json_lines, run_command


def points_of(found):
    return np.array([point[1:3] for point in found.points])


def palm_detector(*, score=9.0):
    """A palm of 20 pixels at (68, 68), whose fingers point to the right."""
    boxes, scores = np.zeros((1, 896, 18)), np.full((1, 896, 1), -9.0)
    row = 2 * (8 * 16 + 8)
    boxes[0, row, :10], scores[0, row] = [0, 0, 20, 20, -10, 0, 0, 0, 10, 0], score
    return giving(boxes, scores, shape=(1, 128, 128, 3))


def hand_model(presence=0.9):
    """The wrist is at the bottom of the crop, and the other points go up from it."""
    points = np.stack([np.full(21, 32.0), np.linspace(48, 16, 21), np.full(21, 8.0)], axis=1).reshape(1, -1)
    return giving(points / 1000, [[0.95]], [[presence]], points)


def test_the_crop_is_turned_and_the_points_are_turned_back():
    (hand,) = junco.Landmarker(hand_model(), palm_detector()).run(blank(256, 256))
    # The crop is 2.6 palms wide, and its centre is half a palm towards the fingers.
    assert hand.points[0] == ("wrist", pytest.approx(156 - 26), pytest.approx(136), pytest.approx(32.5), 1)
    assert hand.points[20][:3] == ("pinky_tip", pytest.approx(156 + 26), pytest.approx(136))
    assert (hand.score, hand.label) == (pytest.approx(0.9), "right hand")
    assert junco.Landmarker(hand_model(0.4), palm_detector()).run(blank(256, 256)) == []
    assert junco.Landmarker(hand_model(), palm_detector(score=-1)).run(blank(256, 256)) == []


def test_following_crops_by_the_last_points():
    landmarker = junco.Landmarker(palm_detector(), hand_model(), top=1)
    first, second = (points_of(landmarker.follow(blank(256, 256))[0]) for _ in range(2))
    # The crop is twice the span from the wrist to point 18, of which the planted points take half.
    assert np.ptp(second[:, 0]) == pytest.approx(np.ptp(first[:19, 0]))
    landmarker.reset()
    np.testing.assert_allclose(points_of(landmarker.follow(blank(256, 256))[0]), first)


def write_bundle(path, files, padding=b""):
    path.write_bytes(padding)
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_bundles_are_read_by_their_contents(tmp_path):
    files = {"a.tflite": giving([[0.5, 0.5]]), "b.tflite": hand_model(), "c.tflite": palm_detector(), "d.binarypb": "?"}
    inner = write_bundle(tmp_path / "hand.task", files, b"\0\0")
    outer = write_bundle(tmp_path / "gesture.task", {"hand_landmarker.task": inner.read_bytes()})
    junco.write_image(picture := tmp_path / "in.png", blank(256, 256))
    for bundle in (inner, outer):
        (line,) = json_lines("landmarks", bundle, picture, "--draw", tmp_path / "out.png")
        assert line["landmarks"][0]["points"][0] == {"name": "wrist", "x": 130, "y": 136, "z": 32.5}
    assert np.array(Image.open(tmp_path / "out.png"))[136, 130].any()
    (tmp_path / "cut.task").write_bytes(inner.read_bytes()[:-30])
    assert "is damaged" in run_command("landmarks", tmp_path / "cut.task", picture, status=1).stderr


def test_models_that_do_not_go_together():
    with pytest.raises(junco.Error, match="there is no landmark model"):
        junco.Landmarker(palm_detector(), palm_detector())
    with pytest.raises(junco.Error, match="hand landmarks need MediaPipe's detector"):
        junco.Landmarker(hand_model(), giving(np.zeros((1, 896, 16)), np.zeros((1, 896, 1))))


@pytest.fixture(scope="module")
def face(corpus):
    models = (corpus / "tflite" / f"face_{name}_f16.tflite" for name in ("landmark", "detection_short"))
    picture = junco.read_image(corpus / "images" / "grace_hopper.bmp").numpy()[:600, :512]
    landmarker = junco.Landmarker(*models)
    return landmarker, picture, points_of(landmarker.run(picture)[0])


@pytest.mark.parametrize("rotation", [90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_frame_gives_the_same_points(face, rotation, mirrored):
    landmarker, picture, expected = face
    stored = np.ascontiguousarray(np.rot90(picture[:, ::-1] if mirrored else picture, rotation // 90)[..., ::-1])
    (found,) = landmarker.run(junco.Image(stored, "bgr", rotation=rotation, mirrored=mirrored))
    np.testing.assert_allclose(points_of(found), expected, atol=0.3)


def test_a_yuv_frame_gives_the_same_points(face):
    landmarker, picture, expected = face
    luma, *chroma = np.moveaxis(np.array(Image.fromarray(picture).convert("YCbCr")), 2, 0)
    planes = np.concatenate([luma.ravel(), *(plane[::2, ::2].ravel() for plane in chroma)])
    (found,) = landmarker.run(junco.Image(planes, "i420", size=(512, 600), colors="bt601_full"))
    np.testing.assert_allclose(points_of(found), expected, atol=2)


def test_a_face_is_followed_until_it_is_upside_down(face):
    landmarker, picture, expected = face
    landmarker.reset()
    for degrees in range(0, 181, 10):
        found = landmarker.follow(
            Image.fromarray(picture).rotate(degrees, Image.Resampling.BILINEAR, center=(256, 240))
        )
    errors = np.linalg.norm(points_of(found[0]) - ((512, 480) - expected), axis=1)
    assert errors.mean() < 0.02 * np.ptp(expected[:, 1])
    assert landmarker.follow(blank(512, 600)) == []


def test_a_landmark_model_alone_takes_the_picture_as_its_crop(corpus, face):
    _, picture, expected = face
    x, y = (expected.mean(0) - 150).astype(int)
    (found,) = junco.Landmarker(corpus / "tflite" / "face_landmark_f16.tflite").run(
        junco.Image(picture, region=(x, y, 300, 300))
    )
    assert np.linalg.norm(points_of(found) - expected, axis=1).mean() < 4
