"""Models whose outputs are planted, with metadata, and the command that runs them."""

import io
import json
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from support import COMMAND, ROOT
from tflite_writer import Writer, table

SCHEMA = ROOT / "src" / "vision" / "metadata" / "metadata.fbs"


def run_command(*arguments, status=0):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    assert status != 0 or result.stderr == ""
    return result


def json_lines(*arguments, status=0):
    return [json.loads(line) for line in run_command(*arguments, "--json", status=status).stdout.splitlines()]


def flatbuffer(content, root="ModelMetadata"):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "data.json").write_text(json.dumps(content))
        command = ["flatc", "-b", "--root-type", f"junco.vision.fb.{root}", SCHEMA, "data.json"]
        subprocess.run(command, cwd=folder, check=True)
        return (Path(folder) / "data.bin").read_bytes()


def unit(kind, **options):
    return {"options_type": kind, "options": options}


def finish(writer, *outputs, metadata=None, files=None):
    """`metadata` is that of the graph, and `files` go in an appended archive."""
    if metadata:
        writer.metadata("TFLITE_METADATA", flatbuffer({"subgraph_metadata": [metadata]}))
    content = io.BytesIO(writer.finish(*outputs))
    if files:
        with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return content.getvalue()


def planted(*outputs, shape=(1, 64, 64, 3), dtype=np.float32, quantization=None, names=(), int8=None, **extras):
    """A model that gives `outputs` whatever it is shown; as int8, if that holds a scale and a zero point."""
    writer = Writer()
    writer.input(dtype, shape, quantization, name="image")
    tensors = []
    for position, values in enumerate(map(np.asarray, outputs)):
        name = names[position] if names else f"output_{position}"
        if int8:
            values = np.clip(np.round(values / int8[0] + int8[1]), -128, 127).astype(np.int8)
        tensors.append(
            writer.constant(values.astype(np.float32) if values.dtype == float else values, None, int8, name=name)
        )
    return finish(writer, *tensors, **extras)


def giving(*outputs, **options):
    """The same for an input of bytes, which needs no pixel range."""
    return planted(*outputs, **{"dtype": np.uint8, **options})


def mirror(shape, dtype=np.uint8, quantization=None, **extras):
    """A model that gives its input back."""
    writer = Writer()
    image = writer.input(dtype, shape, quantization, name="image")
    copy = writer.tensor(dtype, shape, quantization)
    return finish(
        writer, writer.op("RESHAPE", [image], [copy], table("ReshapeOptions", newShape=list(shape))), **extras
    )


def spot_detector(label="spot"):
    """An end-to-end detector that puts a 16-pixel box around the centre of mass of a white spot of that size."""
    y, x = (np.mgrid[:64, :64] + 0.5) / 256
    weights = np.zeros((6, 64, 64, 3), np.float32)
    weights[:5, ..., 0] = [x, y, x, y, np.full_like(x, 0.9 / 256)]
    writer = Writer()
    image = writer.input(np.float32, (1, 64, 64, 3), name="image")
    operands = [image, writer.constant(weights.reshape(6, -1)), writer.constant([-8, -8, 8, 8, 0, 0], np.float32)]
    row = writer.op("FULLY_CONNECTED", operands, [writer.tensor(np.float32)], table("FullyConnectedOptions"))
    limited = writer.op(
        "MINIMUM", [row, writer.constant([64, 64, 64, 64, 1, 0], np.float32)], [writer.tensor(np.float32)]
    )
    floored = writer.op(
        "MAXIMUM", [limited, writer.constant([0, 0, 0, 0, 0, 0], np.float32)], [writer.tensor(np.float32)]
    )
    rows = writer.op(
        "RESHAPE", [floored], [writer.tensor(np.float32, (1, 1, 6))], table("ReshapeOptions", newShape=[1, 1, 6])
    )
    return finish(writer, rows, files=ultralytics([label], end2end=True))


def ultralytics(names, task="detect", **fields):
    return {"metadata.json": json.dumps({"task": task, "names": dict(enumerate(names)), **fields})}


def blank(width, height):
    return np.zeros((height, width, 3), np.uint8)


def overlap(a, b):
    sides = [max(min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1)]
    return sides[0] * sides[1] / (a[2] * a[3] + b[2] * b[3] - sides[0] * sides[1])
