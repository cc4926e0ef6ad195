"""Starts `junco serve`, and speaks its two protocols as their clients do. The tests use it too."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zmq

PATIENCE = 60  # Seconds. Only a fault makes anything wait so long.
DETECTION = "/v1/vision/detection"
FORM = "multipart/form-data; boundary=edge"


class Server:
    """Leaving the context stops it with SIGTERM, which must end it cleanly."""

    def __init__(self, command: Path, *arguments: object, **environment: str) -> None:
        self.errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [command, "serve", "--json", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env={**os.environ, "JUNCO_API_KEY": "", **environment},
        )
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, self.log()
        addresses = json.loads(line)
        self.zmq: str = addresses["zmq"]
        self.port = int(addresses["http"].rsplit(":", 1)[1]) if addresses["http"] else 0

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.log()

    def log(self) -> str:
        self.errors.seek(0)
        return self.errors.read()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def open_socket(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def request(self, method: str, path: str, body: Any = None, headers: Mapping[str, str] = {}) -> tuple[int, bytes]:
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def post(self, **fields: bytes | str) -> tuple[int, Any]:
        status, body = self.request("POST", DETECTION, form(**fields), {"Content-Type": FORM})
        return status, json.loads(body)

    def metrics(self) -> dict[str, float]:
        status, page = self.request("GET", "/metrics")
        assert status == 200
        samples = (line.rsplit(" ", 1) for line in page.decode().splitlines() if not line.startswith("#"))
        return {name: float(value) for name, value in samples}


def form(**fields: bytes | str) -> bytes:
    parts = [
        f'--edge\r\nContent-Disposition: form-data; name="{name}"; filename="../{name}"\r\n\r\n'.encode()
        + (value.encode() if isinstance(value, str) else value)
        + b"\r\n"
        for name, value in fields.items()
    ]
    return b"".join([*parts, b"--edge--\r\n"])


class ZmqClient:
    def __init__(self, address: str, kind: int = zmq.REQ) -> None:
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        for option, milliseconds in [(zmq.LINGER, 0), (zmq.RCVTIMEO, PATIENCE * 1000), (zmq.SNDTIMEO, PATIENCE * 1000)]:
            self.socket.setsockopt(option, milliseconds)
        self.socket.connect(address)
        self.header: dict[str, Any] = {}  # Of the last reply.

    def __enter__(self) -> "ZmqClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def send(self, header: object, *parts: bytes) -> None:
        self.socket.send_multipart([header if isinstance(header, bytes) else json.dumps(header).encode(), *parts])

    def receive(self) -> list[bytes]:
        header, *parts = self.socket.recv_multipart()
        self.header = json.loads(header)
        return parts

    def ask(self, header: object, *parts: bytes) -> dict[str, Any]:
        """For a request whose reply is only a header."""
        self.send(header, *parts)
        assert self.receive() == []
        return self.header

    def shake_hands(self, name: str, content: bytes) -> dict[str, Any]:
        reply = self.ask({"model_request": True, "model_name": name})
        return reply if reply["model_available"] else self.ask({"model_data": True, "model_name": name}, content)

    def send_frame(self, frame: np.ndarray, model_type: str = "ssd") -> None:
        self.send({"shape": frame.shape, "dtype": frame.dtype.name, "model_type": model_type}, frame.tobytes())

    def detect(self, frame: np.ndarray, model_type: str = "ssd") -> np.ndarray:
        """The rows that are not padding. An error of the server's raises RuntimeError."""
        self.send_frame(frame, model_type)
        parts = self.receive()
        if not parts:
            raise RuntimeError(self.header["error"])
        assert (self.header["shape"], self.header["dtype"]) == ([20, 6], "float32")
        rows = np.frombuffer(parts[0], np.float32).reshape(20, 6)
        count = np.count_nonzero(rows[:, 1])
        assert not rows[count:].any()
        return rows[:count]


def as_frigate_sends(pixels: np.ndarray, layout: str = "nhwc", dtype: str = "int") -> np.ndarray:
    """A picture as Frigate's options input_tensor and input_dtype make it."""
    frame = pixels[None].transpose(["nhwc".index(axis) for axis in layout])
    return np.ascontiguousarray(frame if dtype == "int" else frame / np.float32(255 if dtype == "float" else 1))
