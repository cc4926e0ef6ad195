"""CSV, and folders that several threads share."""

import csv
import io
import json

import numpy as np
import pytest

import junco
from planted import blank, giving, json_lines, run_command, spot_detector


def rows_of(*arguments):
    return list(csv.DictReader(io.StringIO(run_command(*arguments, "--csv").stdout)))


def test_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+x", 'a "b", c', "Größe 猫", "007"]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "m.tflite").write_bytes(giving([np.linspace(0.2, 0.08, 7)]))
    junco.write_image("=cmd.png", blank(8, 8))
    rows = rows_of("classify", "m.tflite", "=cmd.png", "--labels", "labels.json", "--top", 0)
    assert [row["label"] for row in rows] == [*("'" + label for label in labels[:4]), *labels[4:]]
    assert (rows[0]["source"], rows[0]["score"], rows[0]["frame"]) == ("'=cmd.png", "0.2", "")
    run_command("classify", "m.tflite", "=cmd.png", "--csv", "--json", status=2)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_folder_keeps_its_order_and_its_empty_pictures(tmp_path, threads):
    (model := tmp_path / "m.tflite").write_bytes(spot_detector())
    for number in range(40):
        picture = blank(64, 64)
        picture[8:24, number : number + 16] = 255 * (number != 7)
        # Larger pictures take longer, so that later ones finish first.
        junco.write_image(
            tmp_path / f"{number:02}.png", np.kron(picture, np.ones((scale := 8 - number % 8, scale, 1), np.uint8))
        )
    rows = rows_of("detect", model, tmp_path, "--threads", threads)
    assert [row["source"][-6:-4] for row in rows] == [f"{number:02}" for number in range(40)]
    assert rows.pop(7)["label"] == ""
    assert [round(float(row["x"]) / float(row["width"]) * 16) for row in rows] == [n for n in range(40) if n != 7]
    (tmp_path / "05.png").write_bytes(b"damaged")
    assert len(json_lines("detect", model, tmp_path, "--threads", threads, status=1)) == 39


def test_points_have_a_row_each(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(giving(np.full((1, 1, 17, 3), 0.5)))
    junco.write_image(tmp_path / "in.png", blank(64, 64))
    rows = rows_of("pose", model, tmp_path / "in.png")
    assert [(row["object"], row["name"], row["x"]) for row in rows[:2]] == [
        ("1", "nose", "32.0"),
        ("1", "left_eye", "32.0"),
    ]
    assert len(rows) == 17
