"""Small detectors and pictures for the server's tests."""

import io
import time

import numpy as np
from PIL import Image

from planted import giving, ultralytics
from serving_clients import PATIENCE, Server
from support import COMMAND

ANY_PORT = "127.0.0.1:0"
ZMQ = ("--zmq", f"tcp://{ANY_PORT}")
HTTP = ("--http", ANY_PORT)
BLACK = np.zeros((1, 64, 64, 3), np.uint8)


def serve(*arguments, **environment):
    return Server(COMMAND, "--threads", 1, *arguments, **environment)


def finding(*scored_ids):
    """A detector that always finds these pairs of a score and a class, side by side."""
    rows = np.zeros((1, 50, 6))
    for at, (score, id) in enumerate(scored_ids):
        rows[0, at] = [at, 16, at + 8, 48, score, id]
    return giving(rows, files=ultralytics(["person", "car", "cat", 'a "dog"'], end2end=True))


def spot(width=64, height=64):
    """Black, but for a red square that a 64-pixel model sees from x = 8 to 24 and from y = 32 to 48."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[height // 2 : 3 * height // 4, width // 8 : 3 * width // 8] = (255, 100, 0)
    return pixels


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def counted(server, protocol, outcome):
    return server.metrics()[f'junco_requests_total{{protocol="{protocol}",outcome="{outcome}"}}']
