"""How the time to a first result, and the memory for it, grow from a graph of 1,000 nodes to one of 10,000."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import junco
import report
from footprint import status_megabytes

COUNTS = (1000, 10000)
FLOAT, INT32 = 1, 3
WIDTH = 16


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    """Of a protocol buffer."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def node(name: str, op: str, *inputs: str, **attributes: bytes) -> bytes:
    entries = [field(5, field(1, key.encode()) + field(2, value)) for key, value in attributes.items()]
    names = [field(1, name.encode()), field(2, op.encode()), *(field(3, each.encode()) for each in inputs)]
    return field(1, b"".join(names + entries))


def shape(*sizes: int) -> bytes:
    return b"".join(field(2, field(1, size)) for size in sizes)


def placeholder(name: str, dtype: int, *sizes: int) -> bytes:
    return node(name, "Placeholder", dtype=field(6, dtype), shape=field(7, shape(*sizes)))


def constant(name: str, dtype: int, *sizes: int) -> bytes:
    """Of zeros."""
    return node(name, "Const", dtype=field(6, dtype), value=field(8, field(1, dtype) + field(2, shape(*sizes))))


def layer(name: str, source: str) -> bytes:
    """No pass merges two of these."""
    return node(name, "Softmax", source)


def chain(count: int) -> Iterator[bytes]:
    for i in range(count):
        yield layer(f"v{i + 1}", f"v{i}")


def dense_layers(count: int) -> Iterator[bytes]:
    yield constant("weights", FLOAT, WIDTH, WIDTH)
    for i in range(count // 2):
        yield node(f"m{i}", "MatMul", f"v{i}", "weights")
        yield node(f"v{i + 1}", "Tanh", f"m{i}")


def transposes(count: int) -> Iterator[bytes]:
    """They move nothing, so each becomes a reshape."""
    order = field(1, INT32) + field(2, shape(2)) + field(4, np.array([1, 0], np.int32).tobytes())
    yield node("order", "Const", dtype=field(6, INT32), value=field(8, order))
    for i in range(count):
        yield node(f"v{i + 1}", "Transpose", f"v{i}", "order")


def many_outputs(count: int) -> Iterator[bytes]:
    for i in range(count):
        yield layer(f"v{i + 1}", "v0")


def many_inputs(count: int) -> Iterator[bytes]:
    for i in range(count):
        yield placeholder(f"x{i}", FLOAT, 1, WIDTH)
        yield node(f"v{i + 1}", "Maximum", f"v{i}", f"x{i}")


def wide_fan(count: int) -> Iterator[bytes]:
    yield from many_outputs(count)
    yield constant("axis", INT32)
    yield node("all", "ConcatV2", *(f"v{i + 1}" for i in range(count)), "axis")


def many_live_values(count: int) -> Iterator[bytes]:
    """As in a U-Net, the second half reads each value of the first, from the last to the first."""
    half = count // 2
    yield from chain(half)
    for i in range(half):
        yield node(f"v{half + i + 1}", "Maximum", f"v{half + i}", f"v{half - i - 1}")


def growing_list(count: int) -> Iterator[bytes]:
    yield constant("axis", INT32)
    yield layer("list0", "v0")
    for i in range(count // 2):
        yield layer(f"v{i + 1}", f"v{i}")
        yield node(f"list{i + 1}", "ConcatV2", f"list{i}", f"v{i + 1}", "axis")


def shapes_from_data(count: int) -> Iterator[bytes]:
    yield placeholder("sizes", INT32, 2)
    for i in range(count // 2):
        yield node(f"t{i}", "Tile", f"v{i}", "sizes")
        yield layer(f"v{i + 1}", f"t{i}")


FORMS = (
    chain,
    dense_layers,
    transposes,
    wide_fan,
    many_outputs,
    many_inputs,
    many_live_values,
    growing_list,
    shapes_from_data,
)


def write(form: Callable[[int], Iterator[bytes]], count: int, folder: Path) -> dict[str, Path]:
    """As a frozen graph and, where its shapes are fixed and converting leaves its nodes, as a .tflite file."""
    paths = {"GraphDef": folder / f"{count}.pb"}
    paths["GraphDef"].write_bytes(placeholder("v0", FLOAT, 1, WIDTH) + b"".join(form(count)))
    if form not in (transposes, shapes_from_data):
        paths[".tflite"] = folder / f"{count}.tflite"
        junco.convert(paths["GraphDef"], paths[".tflite"])
    return paths


def first_result(path: str) -> tuple[float, float]:
    """Milliseconds of CPU time, and the growth of the peak in megabytes. Runs in a fresh process."""
    with tempfile.TemporaryDirectory() as folder:
        junco.Model(write(chain, 1, Path(folder))["GraphDef"])  # Loading TensorFlow's module does not count.
    before = status_megabytes("VmRSS")
    start = time.process_time()
    engine = junco.Engine(path)
    engine.run({tensor.name: np.ones(tensor.shape, tensor.dtype) for tensor in engine.inputs})
    return (time.process_time() - start) * 1e3, status_megabytes("VmHWM") - before


def medians(path: Path, rounds: int) -> list[float]:
    command = [sys.executable, __file__, str(path)]
    samples = [json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def compare(rounds: int) -> None:
    columns = [f"{count:,} {unit}" if count else "growth" for unit in ("ms", "MB") for count in (*COUNTS, 0)]
    report.heading("First result by the number of nodes", ["Graph", *columns])
    for form in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (write(form, count, Path(folder)) for count in COUNTS)
            for kind in small:
                cells = []
                for few, many in zip(medians(small[kind], rounds), medians(large[kind], rounds), strict=True):
                    cells += [report.number(few), report.number(many), report.times(many / few)]
                report.row(f"{form.__name__.replace('_', ' ')}, {kind}", *cells)


if __name__ == "__main__":
    print(json.dumps(first_result(sys.argv[1])))
