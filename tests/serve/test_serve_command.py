"""What `junco serve` needs before it listens."""

import shlex

import numpy as np
import pytest

from planted import planted, run_command, spot_detector
from serve_models import HTTP, ZMQ, serve
from support import EXAMPLE, ROOT


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("JUNCO_API_KEY", raising=False)


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        ("missing.tflite", "--zmq or --http", 2),
        ("--http 0", "MODEL", 2),
        ("missing.tflite --zmq 0 --key-file key", "--http", 2),
        ("missing.tflite --zmq 0 --max-queue 0", "--max-queue", 2),
        ("missing.tflite --http 0.0.0.0:0", "--key-file or JUNCO_API_KEY", 1),
        ("missing.tflite --http [::]:0", "--key-file or JUNCO_API_KEY", 1),
        ("missing.tflite --http 0 --key-file /dev/null", "has no key", 1),
        ("missing.tflite --http 0 --key-file missing", "cannot read", 1),
        ("missing.tflite --http localhost", "HOST:PORT", 1),
        ("missing.tflite --http 127.0.0.1:65536", "HOST:PORT", 1),
        ("missing.tflite --zmq tcp://*:0", "--clients", 1),
        ("missing.tflite --zmq ipc://@junco", "needs a path", 1),
        ("missing.tflite --zmq inproc://junco", "tcp://HOST:PORT or ipc://PATH", 1),
        *((f"missing.tflite --zmq 0 --clients {each}", "networks", 1) for each in ["nas", "127.0.0.1/33", "::1/"]),
        ("missing.tflite --zmq 0", "missing.tflite", 1),
        (f"{EXAMPLE} --http 0", "not a detector", 1),
    ],
)
def test_it_does_not_start(arguments, cause, status):
    assert cause in run_command("serve", *shlex.split(arguments), status=status).stderr


def test_a_key_does_not_open_zeromq_to_other_machines(monkeypatch):
    monkeypatch.setenv("JUNCO_API_KEY", "secret")
    assert "cannot send a key" in run_command("serve", "missing.tflite", "--zmq", "tcp://*:0", status=1).stderr


def test_pictures_need_a_known_range_of_pixels(tmp_path):
    logits, boxes = np.full((1, 300, 5), -9.0), np.tile([0.5, 0.5, 0.25, 0.5], (1, 300, 1))
    (tmp_path / "model.tflite").write_bytes(planted(logits, boxes))
    assert "--pixels" in run_command("serve", tmp_path / "model.tflite", *HTTP, status=1).stderr
    with serve(tmp_path / "model.tflite", *HTTP, "--pixels", "0..1") as server:
        assert "give --labels" in server.log()


def test_a_port_alone_means_loopback_and_cannot_be_shared(tmp_path):
    (tmp_path / "model.tflite").write_bytes(spot_detector())
    with serve("--zmq", 0, "--http", "localhost:0") as server:
        assert server.zmq.startswith("tcp://127.0.0.1:")
        assert "without a model" in server.post(image=b"x")[1]["error"]
        for option, address in [("--http", server.port), ("--zmq", server.zmq)]:
            assert "in use" in run_command("serve", tmp_path / "model.tflite", option, address, status=1).stderr
    with serve(*ZMQ, "--http", server.port) as again:
        assert again.request("GET", "/health")[0] == 200


def test_the_systemd_units_options_start_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unit = (ROOT / "src" / "serve" / "junco.service").read_text()
    (line,) = [each for each in unit.splitlines() if each.startswith("Environment=")]
    options = shlex.split(line)[0].split("=", 2)[2].replace("/run/junco/", "")
    with serve(*options.split()):
        assert (tmp_path / "detector").is_socket()
