"""Draws a street and marks what a COCO detector finds in it: draw_street.py DETECTOR LABELS docs/street.png."""

import math
import sys

from PIL import Image, ImageDraw, ImageFont

import junco

WIDTH, HEIGHT = 640, 300
# Pillow does not antialias, so the scene is drawn larger and then reduced.
SCALE = 4


def around(x: float, y: float, across: float, down: float) -> tuple[float, float, float, float]:
    return (x - across) * SCALE, (y - down) * SCALE, (x + across) * SCALE, (y + down) * SCALE


def on_dial(x: float, y: float, radius: float, hour: float) -> tuple[float, float]:
    angle = hour * math.pi / 6
    return (x + radius * math.sin(angle)) * SCALE, (y - radius * math.cos(angle)) * SCALE


def font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype("DejaVuSans-Bold.ttf", size * SCALE)


def stop_sign(pen: ImageDraw.ImageDraw, x: int, y: int) -> None:
    pen.rectangle(around(x, y + 80, 3, 80), "#8b9096")
    for radius, colour in ((60, "white"), (56, "#c4161c")):
        pen.regular_polygon((x * SCALE, y * SCALE, radius * SCALE), 8, fill=colour)
    pen.text((x * SCALE, y * SCALE), "STOP", "white", font(30), "mm")


def clock_tower(pen: ImageDraw.ImageDraw, x: int, y: int) -> None:
    pen.rectangle(around(x, y + 60, 72, 140), "#b98a63")
    pen.ellipse(around(x, y, 54, 54), "#fbf8ee", "#26221f", 5 * SCALE)
    for hour in range(1, 13):
        pen.text(on_dial(x, y, 39, hour), str(hour), "#26221f", font(11), "mm")
    for length, points_to in ((22, 10.2), (33, 2)):
        pen.line([on_dial(x, y, 0, 0), on_dial(x, y, length, points_to)], "#26221f", 3 * SCALE)


def traffic_light(pen: ImageDraw.ImageDraw, x: int, y: int) -> None:
    pen.rectangle(around(x, y + 80, 4, 80), "#45494d")
    pen.rounded_rectangle(around(x, y, 24, 62), 9 * SCALE, "#1c1d1f")
    for offset, colour in ((-38, "#ff3526"), (0, "#6e5410"), (38, "#14522a")):
        pen.ellipse(around(x, y + offset, 15, 15), colour, "#404347", 2 * SCALE)


def street() -> Image.Image:
    scene = Image.new("RGB", (WIDTH * SCALE, HEIGHT * SCALE), "#b9daf0")
    pen = ImageDraw.Draw(scene)
    stop_sign(pen, 110, 130)
    clock_tower(pen, 320, 105)
    traffic_light(pen, 520, 120)
    pen.rectangle(around(WIDTH / 2, HEIGHT, WIDTH / 2, 28), "#6c7075")
    return scene.reduce(SCALE)


if __name__ == "__main__":
    model, labels, output = sys.argv[1:]
    picture = street()
    junco.write_image(output, junco.draw(picture, junco.Detector(model, labels=labels).run(picture)))
