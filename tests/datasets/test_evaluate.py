"""Accuracy on class folders, and mAP against pycocotools."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import junco
from planted import blank, giving, json_lines, run_command, ultralytics
from test_output_meanings import flat, layers

COLORS = {"red": (200, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 200)}
BY_COLOR = layers(4 * np.eye(3), then=["SOFTMAX"], pooled=True)


def class_folders(root, colors):
    for name, own in colors.items():
        (root / name).mkdir(parents=True)
        for number, color in enumerate(own):
            junco.write_image(root / name / f"{number}.png", flat(*color))
    return root


def test_top_1_and_the_worst_classes(tmp_path):
    red, green, blue = COLORS.values()
    class_folders(tmp_path / "val", {"Dark_Red": [red] * 3, "green": [green, blue], "blue": [red], ".hidden": [red]})
    (tmp_path / "train").mkdir()
    fractions = []
    options = {"labels": ["dark red", "green, lime", "blue"], "pixels": "0..1"}
    result = junco.evaluate(BY_COLOR, tmp_path, threads=3, **options)
    assert (result["images"], result["top1"], result["top5"]) == (6, pytest.approx(4 / 6), 1)
    assert [(each["label"], each["count"], each["top1"]) for each in result["classes"]] == [
        ("blue", 1, 0),
        ("green", 2, 0.5),
        ("Dark_Red", 3, 1),
    ]
    junco.evaluate(BY_COLOR, tmp_path, progress=fractions.append, **options)
    assert fractions == pytest.approx(np.arange(1, 7) / 6)


@pytest.mark.parametrize("names", [("a", "b", "c"), ("0", "1", "2"), ("n01440764", "n01443537", "n01484850")])
def test_without_labels_folders_go_by_their_order(tmp_path, names):
    class_folders(tmp_path, {name: [color] for name, color in zip(names, COLORS.values(), strict=True)})
    assert junco.evaluate(BY_COLOR, tmp_path, pixels="0..1")["top1"] == 1


def test_classes_are_never_guessed(tmp_path):
    class_folders(tmp_path, {"red": [COLORS["red"]], "teal": [COLORS["green"]]})
    for options in ({}, {"labels": list(COLORS)}):
        with pytest.raises(junco.Error, match=r"'teal'.*--labels"):
            junco.evaluate(BY_COLOR, tmp_path, pixels="0..1", **options)
    assert junco.evaluate(BY_COLOR, tmp_path, pixels="0..1", labels=list(COLORS), allow="red")["images"] == 1


def test_an_unknown_pixel_range_is_found(tmp_path):
    # Only -1..1 puts the threshold between these two.
    folder = class_folders(tmp_path / "data", {"a": [(150, 0, 0)], "b": [(165, 0, 0)]})
    (model := tmp_path / "m.tflite").write_bytes(layers([[0, 0, 0], [9, 0, 0]], [0, -2.1], ["SOFTMAX"], pooled=True))
    (line,) = json_lines("eval", model, folder)
    assert (line["pixels"], line["top1"]) == ("-1..1", 1)
    assert [trial["top1"] for trial in line["trials"]] == [1, 0.5, 0.5, 0.5, 0.5]
    printed = run_command("eval", model, model, folder, "--precision", "full,half").stdout
    assert [line.split()[0] for line in printed.splitlines()[:5]] == ["top-1", *["100.0%"] * 4]
    assert "--pixels -1..1 fits best" in printed


def test_a_damaged_picture_is_named(tmp_path):
    class_folders(tmp_path, {name: [color] * 4 for name, color in COLORS.items()})
    (tmp_path / "green" / "2.png").write_bytes(b"damaged")
    with pytest.raises(junco.Error, match=r"green/2\.png"):
        junco.evaluate(BY_COLOR, tmp_path, pixels="0..1", threads=2)


def scene(tmp_path, seed, crowds=0.0):
    """A detector with fixed results, and annotations of four pictures that lie near some of them."""
    random = np.random.default_rng(seed)
    corners = random.uniform(4, 36, (300, 2))
    # Coarse scores tie, and most boxes have one class, so that it has more than 100.
    rows = np.c_[
        corners,
        corners + random.uniform(8, 20, (300, 2)),
        random.integers(1, 40, 300) / 40,
        random.choice([0, 0, 0, 1, 2], 300),
    ]
    model = giving([rows], files=ultralytics(["cat", "dog", "traffic light"], end2end=True))
    coco = {
        "info": {},
        "images": [],
        "annotations": [],
        "categories": [{"id": 7, "name": "dog"}, {"id": 3, "name": "Traffic_light"}, {"id": 9, "name": "cat"}],
    }
    (tmp_path / "images" / "val").mkdir(parents=True)
    for id in (8, 2, 5, 1):
        junco.write_image(tmp_path / "images" / "val" / f"{id}.png", blank(128, 128))
        coco["images"].append({"id": id, "file_name": f"{id}.png", "width": 128, "height": 128})
        for row in rows[random.choice(300, 12 * (id != 5))]:
            box = (2 * np.r_[row[:2], row[2:4] - row[:2]] + random.normal(0, 1.5, 4)).tolist()
            own = {"image_id": id, "category_id": [9, 7, 3][int(row[5])], "bbox": box, "area": box[2] * box[3]}
            coco["annotations"].append(
                {**own, "id": len(coco["annotations"]) + 1, "iscrowd": int(random.random() < crowds)}
            )
    return model, coco


def by_pycocotools(model, coco):
    truth = COCO()
    truth.dataset = json.loads(json.dumps(coco))
    truth.createIndex()
    found = junco.Detector(model, threshold=0.001).run(blank(128, 128))
    results = [
        {"image_id": image["id"], "category_id": [9, 7, 3][each.id], "bbox": list(each.box), "score": each.score}
        for image in coco["images"]
        for each in found
    ]
    job = COCOeval(truth, truth.loadRes(results), "bbox")
    job.evaluate()
    job.accumulate()
    job.summarize()
    assert job.stats[0] > 0.01
    return pytest.approx(job.stats[:2], abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_map_on_coco_annotations(tmp_path, seed):
    model, coco = scene(tmp_path, seed, crowds=0.2)
    (tmp_path / "annotations").mkdir()
    (file := tmp_path / "annotations" / "instances_val.json").write_text(json.dumps(coco), "utf-8-sig")
    for dataset in (file, tmp_path):
        result = junco.evaluate(model, dataset, threads=2)
        assert [result["map50_95"], result["map50"]] == by_pycocotools(model, coco)
    coco["images"][0]["width"] = 64
    file.write_text(json.dumps(coco))
    with pytest.raises(junco.Error, match="annotations are for 64 by 128"):
        junco.evaluate(model, file)


def write_yolo(root, coco, *, polygons=False, **encoding):
    (root / "labels" / "val").mkdir(parents=True)
    rows = {}
    for annotation in coco["annotations"]:
        x, y, width, height = np.array(annotation["bbox"]) / 128
        numbers = (
            [x, y, x + width, y, x + width / 2, y + height]
            if polygons
            else [x + width / 2, y + height / 2, width, height]
        )
        rows.setdefault(annotation["image_id"], []).append(
            " ".join(map(str, [[9, 7, 3].index(annotation["category_id"]), *numbers]))
        )
    for id, own in rows.items():
        (root / "labels" / "val" / f"{id}.txt").write_text("\n".join(own) + " \n\n", **encoding)


@pytest.mark.parametrize(
    ("yaml", "options"),
    [
        ("path: /moved/away\nval: images/val\nnames: [cat, dog, traffic light]\n", {}),
        ("val: ../images/val\nnames:\n  0: cat\n  1: dog\n  2: lights\n", {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (None, {"polygons": True}),
    ],
    ids=["moved", "Roboflow on Windows", "polygons without names"],
)
def test_map_on_yolo_annotations(tmp_path, yaml, options):
    model, coco = scene(tmp_path, 0)
    # YOLO's pictures go by name, which is their ids' order here.
    write_yolo(tmp_path, coco, **options)
    if yaml:
        (tmp_path / "data.yaml").write_text(yaml, **options)
    result = junco.evaluate(model, tmp_path)
    assert [result["map50_95"], result["map50"]] == by_pycocotools(model, coco)
    assert result["images"] == 4


@pytest.mark.parametrize(
    ("row", "cause"),
    [("0 0,5 0,5 0,1 0,1", "not a number"), ("0 64 64 10 10", "fractions"), ("0 0.5 0.5", "box or a polygon")],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    model, coco = scene(tmp_path, 0)
    write_yolo(tmp_path, coco)
    (tmp_path / "labels" / "val" / "2.txt").write_text(f"0 0.5 0.5 0.1 0.1\n{row}\n")
    with pytest.raises(junco.Error, match=rf"2\.txt, line 2.*{cause}"):
        junco.evaluate(model, tmp_path)
