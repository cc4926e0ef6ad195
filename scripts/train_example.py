"""Trains the bundled classifier on shapes that it draws itself, and writes examples/shapes.

After `./run test`, run it as: build/venv/bin/python scripts/train_example.py
"""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tflite_writer import Writer, table

Array = NDArray[Any]

LABELS = ("circle", "square", "triangle", "cross")
SIDE = 48
CHANNELS = (3, 12, 24, 32)
STEPS = 2500
BATCH = 32


def draw(random: np.random.Generator, label: str) -> Array:
    """A shape of any size, place and angle, in a colour that stands out from a noisy background."""
    angle = random.uniform(0, 2 * np.pi)
    offsets = np.mgrid[:SIDE, :SIDE] - random.uniform(0.4, 0.6, (2, 1, 1)) * SIDE
    radius = random.uniform(0.22, 0.36) * SIDE

    def along(turn: float) -> Array:
        distances: Array = (offsets[0] * np.cos(angle + turn) + offsets[1] * np.sin(angle + turn)) / radius
        return distances

    u, v = np.abs(along(0)), np.abs(along(np.pi / 2))
    outside = {
        "circle": np.hypot(u, v) - 0.9,
        "square": np.maximum(u, v) - 0.75,
        "triangle": np.max([along(2 * np.pi * side / 3) for side in range(3)], axis=0) - 0.55,
        "cross": np.maximum(np.maximum(u, v) - 1, np.minimum(u, v) - 0.3),
    }[label]
    cover = np.clip(0.5 - outside * radius, 0, 1)[..., None]
    background, colour = random.permutation([random.uniform(0, 0.45, 3), random.uniform(0.55, 1, 3)])
    pixels = cover * colour + (1 - cover) * background + random.normal(0, 0.02, (SIDE, SIDE, 3))
    picture: Array = (np.clip(pixels, 0, 1) * 255).astype(np.uint8)
    return picture


def batch(random: np.random.Generator, size: int) -> tuple[Array, Array]:
    classes = random.integers(len(LABELS), size=size)
    return (np.stack([draw(random, LABELS[number]) for number in classes]).astype(np.float32) - 128) / 64, classes


def taps(side: int) -> list[tuple[slice, slice, slice]]:
    """For each tap of a 3 x 3 filter with a stride of two, the pixels that it reads."""
    return [(slice(None), slice(y, y + side - 2, 2), slice(x, x + side - 2, 2)) for y in range(3) for x in range(3)]


def forward(layers: list[Array], images: Array) -> tuple[Array, list[Array], list[Array]]:
    """Class probabilities, each layer's input, and that input as rows. A layer's last row is its bias."""
    activations, rows = [images], []
    for layer in layers[:-1]:
        rows.append(np.concatenate([activations[-1][tap] for tap in taps(activations[-1].shape[1])], axis=-1))
        activations.append(np.maximum(np.tensordot(rows[-1], layer[:-1], 1) + layer[-1], 0))
    rows.append(activations[-1].mean(axis=(1, 2)))
    logits = rows[-1] @ layers[-1][:-1] + layers[-1][-1]
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True), activations, rows


def gradients(layers: list[Array], images: Array, classes: Array) -> list[Array]:
    """Of the cross-entropy."""
    probabilities, activations, rows = forward(layers, images)
    error = (probabilities - np.eye(len(LABELS), dtype=np.float32)[classes]) / len(classes)
    found = []
    for depth in reversed(range(len(layers))):
        flat = error.reshape(-1, error.shape[-1])
        found.append(np.vstack([rows[depth].reshape(len(flat), -1).T @ flat, flat.sum(axis=0)]))
        if depth == 0:
            break
        back, image = np.tensordot(error, layers[depth][:-1].T, 1), activations[depth]
        error = np.zeros_like(image)
        if back.ndim == 2:
            error += back[:, None, None] / image.shape[1] ** 2
        else:
            for tap, part in zip(taps(image.shape[1]), np.split(back, 9, axis=-1), strict=True):
                error[tap] += part
        error *= image > 0
    return found[::-1]


def train(random: np.random.Generator) -> list[Array]:
    """Adam, with a rate that falls to zero."""
    sizes = [(9 * inputs, outputs) for inputs, outputs in pairwise(CHANNELS)] + [(CHANNELS[-1], len(LABELS))]
    layers = [random.normal(0, np.sqrt(2 / rows), (rows + 1, columns)).astype(np.float32) for rows, columns in sizes]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step in range(1, STEPS + 1):
        rate = 0.01 * (1 - step / STEPS) * min(step / 100, 1)
        for layer, (mean, square), gradient in zip(
            layers, moments, gradients(layers, *batch(random, BATCH)), strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-8)
    return layers


def export(layers: list[Array]) -> bytes:
    writer = Writer()
    image = writer.input(np.uint8, (1, SIDE, SIDE, 3), (1 / 64, 128), name="image", shapeSignature=[-1, -1, -1, 3])
    value = writer.op("DEQUANTIZE", [image], [writer.tensor(np.float32)])
    valid_with_relu = table("Conv2DOptions", padding=1, strideW=2, strideH=2, fusedActivationFunction=1)
    for layer in layers[:-1]:
        weights = [writer.constant(layer[:-1].T.reshape(layer.shape[1], 3, 3, -1)), writer.constant(layer[-1])]
        value = writer.op("CONV_2D", [value, *weights], [writer.tensor(np.float32)], valid_with_relu)
    axes = writer.constant([1, 2], np.int32)
    value = writer.op("MEAN", [value, axes], [writer.tensor(np.float32)], table("ReducerOptions"))
    weights = [writer.constant(layers[-1][:-1].T), writer.constant(layers[-1][-1])]
    value = writer.op("FULLY_CONNECTED", [value, *weights], [writer.tensor(np.float32)], table("FullyConnectedOptions"))
    scores = writer.tensor(np.float32, (1, len(LABELS)), name="scores", shapeSignature=[-1, len(LABELS)])
    return writer.finish(writer.op("SOFTMAX", [value], [scores], table("SoftmaxOptions", beta=1.0)))


def main() -> None:
    random = np.random.default_rng(0)
    layers = train(random)
    images, classes = batch(random, 1000)
    print(f"{np.mean(forward(layers, images)[0].argmax(axis=1) == classes):.1%} right on 1000 new pictures")
    folder = Path(__file__).resolve().parent.parent / "examples" / "shapes"
    (folder / "model.tflite").write_bytes(export(layers))
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    Image.fromarray(draw(random, "triangle")).save(folder / "picture.png")


if __name__ == "__main__":
    main()
