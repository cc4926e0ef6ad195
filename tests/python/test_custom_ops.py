"""Custom ops that LiteRT refuses, against published results and formulas in NumPy."""

import numpy as np
from PIL import Image

import junco


def test_posenet_gives_the_published_poses(corpus):
    engine = junco.Engine(corpus / "special" / "posenet_decoder_u8.tflite")
    _, height, width, _ = engine.input(0).shape
    image = Image.open(corpus / "images" / "couple.bmp").convert("RGB").resize((width, height), Image.BILINEAR)
    points, scores, pose_scores, count = engine.run([np.asarray(image)[None]])
    published = np.loadtxt(corpus / "published" / "posenet_couple.csv", delimiter=",", skiprows=1).reshape(2, 17, 6)
    assert count == 2
    np.testing.assert_allclose(pose_scores[0, :2], published[:, 0, 1], atol=0.03)
    seen = published[..., 3] > 0.5
    np.testing.assert_allclose((points[0, :2] / (height, width))[seen], published[..., [5, 4]][seen], atol=0.01)
    np.testing.assert_allclose(scores[0, :2][seen], published[..., 3][seen], atol=0.1)
    assert not any(output[0, 2:].any() for output in (points, scores, pose_scores))
