"""What `junco serve` adds to a frame's time, and whether it loses requests or gains memory in long use.

build/venv/bin/python bench/serving.py overhead MODEL PICTURE
build/venv/bin/python bench/serving.py endurance MODEL PICTURE --rate 3
"""

import argparse
import io
import json
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zmq
from PIL import Image

from serving_clients import DETECTION, FORM, Server, ZmqClient, as_frigate_sends, form

SIDE = 320
FRIGATE_TIMEOUT = 0.2
LOOPBACK = "127.0.0.1:0"

# It returns the detections, and the milliseconds that the server says inference and decoding took.
Request = Callable[[], tuple[object, float]]


@contextmanager
def zmq_requests(server: Server, frame: np.ndarray, model: Path) -> Iterator[Request]:
    with ZmqClient(server.zmq) as client:
        reply = client.shake_hands(model.name, model.read_bytes())
        assert reply["model_loaded"], reply
        yield lambda: (client.detect(frame).tolist(), client.header["model_ms"])


@contextmanager
def http_requests(server: Server, pixels: np.ndarray) -> Iterator[Request]:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG")
    body = form(image=file.getvalue())

    def request() -> tuple[object, float]:
        connection.request("POST", DETECTION, body, {"Content-Type": FORM})
        reply = json.loads(connection.getresponse().read())
        if not reply["success"]:
            raise RuntimeError(reply["error"])
        return reply["predictions"], reply["model_ms"]

    with closing(server.connect()) as connection:
        yield request


def start(options: argparse.Namespace, address: str) -> Server:
    return Server(options.command, options.model, "--zmq", address, "--http", LOOPBACK, "--threads", options.threads)


def answer_nothing(address: str, bound: Connection) -> None:
    """A server that only keeps a core busy for as many milliseconds as each request's model_type says."""
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.bind(address)
        bound.send(socket.getsockopt_string(zmq.LAST_ENDPOINT))
        while True:
            header = socket.recv_multipart(copy=False)[0]
            end = time.perf_counter() + float(json.loads(header.bytes)["model_type"]) / 1e3
            while time.perf_counter() < end:
                pass
            socket.send_multipart([b'{"shape": [20, 6], "dtype": "float32"}', bytes(20 * 6 * 4)])


@contextmanager
def empty_requests(address: str, frame: np.ndarray) -> Iterator[Callable[[float], object]]:
    """Asks `answer_nothing`, in a process of its own. That costs what the client and ZeroMQ do."""
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=answer_nothing, args=(address, theirs), daemon=True)
    process.start()
    try:
        with ZmqClient(ours.recv()) as client:
            yield lambda milliseconds: client.detect(frame, str(milliseconds)).tolist()
    finally:
        process.terminate()


def print_overhead(
    name: str, server: Server, request: Request, runs: int, empty: Callable[[float], object] | None = None
) -> None:
    def outside_the_model() -> float:
        signs = {"junco_request_seconds_sum": 1, "junco_model_seconds_total": -1}
        return sum(signs.get(metric.split("{")[0], 0) * value for metric, value in server.metrics().items())

    for _ in range(runs // 10):
        request()
    before = outside_the_model()
    times = []
    for _ in range(runs):
        begun = time.perf_counter()
        _, model = request()
        answered = time.perf_counter()
        if empty:
            empty(model)
        times.append((model, (answered - begun) * 1e3 - model, (time.perf_counter() - answered) * 1e3 - model))
    model, added, bare = np.median(times, axis=0)
    inside = (outside_the_model() - before) / runs * 1e3
    print(f"| {name} | {model:.2f} | {added:.2f} | {inside:.2f} | {f'{bare:.2f}' if empty else '-'} |")


def overhead(options: argparse.Namespace, pixels: np.ndarray) -> bool:
    """What is added is a client's whole wait, less inference and decoding. So it includes preprocessing."""
    print("| Request | Model, ms | Added, ms | In the server (mean) | Added by an empty server |")
    print("|---|---:|---:|---:|---:|")
    with TemporaryDirectory() as folder:
        for address in [f"ipc://{folder}/detector", f"tcp://{LOOPBACK}"]:
            for layout, dtype in [("nhwc", "int"), ("nchw", "float")]:
                frame = as_frigate_sends(pixels, layout, dtype)
                with (
                    start(options, address) as server,
                    zmq_requests(server, frame, options.model) as request,
                    empty_requests(address.replace("detector", dtype), frame) as empty,
                ):
                    print_overhead(f"{address[:3]}, {layout}, {dtype}", server, request, options.runs, empty)
    with start(options, LOOPBACK) as server, http_requests(server, pixels) as request:
        print_overhead("HTTP, JPEG", server, request, options.runs)
    return True


def keep_asking(server: Server, number: int, options: argparse.Namespace, pixels: np.ndarray) -> list[float]:
    """The seconds that each request took; infinity for one with an error or another answer than the first."""
    # No two clients send the same picture, so a reply that goes astray is noticed.
    own = np.roll(pixels, 3 * number, axis=1)
    frame = as_frigate_sends(own, "nchw", "float") if number % 2 else as_frigate_sends(own)
    end = time.monotonic() + options.seconds
    due = time.monotonic() + (number / options.clients / options.rate if options.rate else 0)
    expected = None
    times: list[float] = []
    while time.monotonic() < end:
        # Clients also come and go.
        with http_requests(server, own) if number % 4 == 3 else zmq_requests(server, frame, options.model) as request:
            for _ in range(100):
                time.sleep(max(due - time.monotonic(), 0))
                due += 1 / options.rate if options.rate else 0
                if (begun := time.monotonic()) >= end:
                    break
                try:
                    found, _ = request()
                except (RuntimeError, OSError, zmq.ZMQError):
                    times.append(np.inf)
                    break
                expected = found if expected is None else expected
                times.append(time.monotonic() - begun if found == expected else np.inf)
    assert expected, "the model finds nothing in the picture"
    return times


def endurance(options: argparse.Namespace, pixels: np.ndarray) -> bool:
    """Every fourth client uses HTTP."""
    with start(options, LOOPBACK) as server, ThreadPoolExecutor(options.clients) as pool:
        clients = [pool.submit(keep_asking, server, number, options, pixels) for number in range(options.clients)]
        megabytes = []
        for _ in range(10):
            time.sleep(options.seconds / 10)
            megabytes.append(server.metrics()["process_resident_memory_bytes"] / 1e6)
        times = np.concatenate([client.result() for client in clients])
    answered = times[np.isfinite(times)] * 1e3
    print(f"{options.clients} clients, {options.seconds:g} s, {len(times)} requests")
    print(f"lost or wrong: {len(times) - len(answered)}")
    print(f"later than Frigate's {FRIGATE_TIMEOUT * 1e3:g} ms: {np.sum(answered > FRIGATE_TIMEOUT * 1e3)}")
    print("ms: median {:.1f}, 99th percentile {:.1f}, most {:.1f}".format(*np.percentile(answered, [50, 99, 100])))
    print("resident MB after each tenth:", *(f"{each:.1f}" for each in megabytes))
    return len(answered) == len(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["overhead", "endurance"])
    parser.add_argument("model", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--command", type=Path, default=Path(sys.executable).with_name("junco"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=300, help="for overhead")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=0, help="each client's requests a second; 0 for no pauses")
    options = parser.parse_args()
    pixels = np.asarray(Image.open(options.picture).convert("RGB").resize((SIDE, SIDE)))
    return int(not (overhead if options.measure == "overhead" else endurance)(options, pixels))


if __name__ == "__main__":
    sys.exit(main())
