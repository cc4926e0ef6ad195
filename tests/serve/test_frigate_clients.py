"""Frigate's handshake, and clients that share the server, send nonsense or leave."""

import contextlib
import json
import socket
import stat

import numpy as np
import onnx
import pytest
import zmq

from onnx_models import Builder
from planted import mirror, run_command
from serve_models import BLACK, HTTP, ZMQ, counted, finding, serve, wait_until
from serving_clients import PATIENCE, ZmqClient

PERSON, CAR, CAT = (finding((0.9, id)) for id in range(3))
FRAME = {"shape": [1, 64, 64, 3], "dtype": "uint8"}


def class_seen_by(client):
    return client.detect(BLACK)[0, 0]


def connections(server):
    return server.metrics()['junco_connections{protocol="zmq"}']


def test_models_of_the_same_name_stay_apart_and_equal_ones_are_shared():
    with serve(*ZMQ, *HTTP) as server, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(ZmqClient(server.zmq)) for _ in range(3)]
        for client, content in zip(clients, [PERSON, CAR, PERSON], strict=True):
            reply = client.shake_hands("model.tflite", content)
            assert (reply["model_saved"], reply["model_loaded"]) == (True, True)
        assert [class_seen_by(client) for client in clients] == [0, 1, 0]
        assert server.metrics()["junco_models"] == 2
        assert clients[1].ask({"model_request": True, "model_name": "model.tflite"})["model_available"]
        assert not clients[1].ask({"model_request": True, "model_name": "other.tflite"})["model_available"]
        with pytest.raises(RuntimeError, match="has not been sent"):
            class_seen_by(clients[1])


def test_a_given_model_answers_only_for_its_bytes(tmp_path):
    (tmp_path / "car.tflite").write_bytes(CAR)
    with serve(tmp_path / "car.tflite", *ZMQ) as server, ZmqClient(server.zmq) as client:
        assert class_seen_by(client) == 1
        assert "only car.tflite" in client.shake_hands("car.tflite", CAT)["error"]
        with pytest.raises(RuntimeError, match=r"only car\.tflite"):
            class_seen_by(client)
        assert client.shake_hands("renamed.tflite", CAR)["model_loaded"]
        assert class_seen_by(client) == 1


def test_a_given_model_that_cannot_be_sent_answers_for_its_name(tmp_path):
    (tmp_path / "car.tflite").write_bytes(CAR)
    with serve(tmp_path / "car.tflite", *ZMQ, "--max-upload", len(CAR) - 1) as server, ZmqClient(server.zmq) as client:
        assert not client.ask({"model_request": True, "model_name": "cat.tflite"})["model_available"]
        assert client.ask({"model_request": True, "model_name": "car.tflite"})["model_loaded"]
        assert class_seen_by(client) == 1


def test_a_client_that_missed_a_restart_is_told_and_then_made_to_time_out():
    with serve(*ZMQ) as server, ZmqClient(server.zmq) as other, ZmqClient(server.zmq, zmq.DEALER) as client:
        other.shake_hands("model.tflite", CAR)
        with pytest.raises(RuntimeError, match="no model has been sent"):
            class_seen_by(client)
        client.send_frame(BLACK)
        # The next reply is to the handshake, so that frame got none.
        assert client.shake_hands("model.tflite", CAT)["model_loaded"]
        assert class_seen_by(client) == 2


def test_only_a_model_that_nobody_uses_makes_room():
    with serve(*ZMQ, *HTTP, "--max-models", 1) as server, ZmqClient(server.zmq) as second:
        with ZmqClient(server.zmq) as first:
            first.shake_hands("a", PERSON)
            assert "--max-models 1" in second.shake_hands("b", CAR)["error"]
            assert class_seen_by(first) == 0
        wait_until(lambda: connections(server) == 1)
        assert second.shake_hands("b", CAR)["model_loaded"]
        assert (class_seen_by(second), server.metrics()["junco_models"]) == (1, 1)


def with_external_weights(folder):
    builder = Builder()
    model = builder.model(builder.Add(builder.input(1, 3, 64, 64), builder.noise(1, 3, 64, 64)))
    onnx.save(model, folder / "outer.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return (folder / "outer.onnx").read_bytes()


def with_a_loop():
    body = Builder(prefix="body")
    body.input(values=np.array(0))
    builder = Builder()
    goes_on, image = body.input(values=np.array(True)), body.input(1, 3, 64, 64)
    graph = body.graph([body.Identity(goes_on), body.Neg(image)])
    return builder.content(builder.Loop(None, np.array(True), builder.input(1, 3, 64, 64), body=graph))


def with_another_input():
    builder = Builder()
    builder.input(1, 3, 64, 64)
    return builder.content(builder.Mul(np.zeros((1, 50, 6), np.float32), builder.input(1)))


def test_names_choose_no_files_and_bad_models_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "car.tflite").write_bytes(CAR)
    refused = [
        (with_external_weights(tmp_path), "weights"),
        (with_a_loop(), "loop"),
        (with_another_input(), "'input1' besides the image"),
        (CAR[:100], "model"),
        (b"", "empty"),
        (mirror((1, 64, 64, 3)), "not a detector"),
        (CAR + bytes(2**16), "--max-upload"),
    ]
    before = sorted(tmp_path.iterdir())
    with serve(*ZMQ, "--max-upload", "64K") as server, ZmqClient(server.zmq) as client:
        for name in ["car.tflite", str(tmp_path / "car.tflite"), "new/../new.tflite", "a\n\x1b[2J"]:
            assert client.shake_hands(name, CAT)["model_saved"]
            assert class_seen_by(client) == 2
        for content, cause in refused:
            reply = client.shake_hands(f"{tmp_path}/outer.onnx\n\x1b", content)
            assert not reply["model_loaded"]
            assert cause in reply["error"]
            with pytest.raises(RuntimeError):
                class_seen_by(client)
        assert "\x1b" not in server.log()
    assert sorted(tmp_path.iterdir()) == before
    assert (tmp_path / "car.tflite").read_bytes() == CAR


def floats(value):
    return {**FRAME, "dtype": "float32"}, np.full(BLACK.shape, value, np.float32).tobytes()


BAD_REQUESTS = [
    ((b"not JSON", b"x"), "JSON object"),
    ((b"[" * 4000, b"x"), "JSON object"),
    ((b"[" * 5000, b"x"), "more than 4096"),
    ((FRAME,), "not followed"),
    (({"model_data": True},), "not followed"),
    ((FRAME, *[b"x"] * 20), "one part or two"),
    ((FRAME, b"x"), "12288 bytes, but 1 came"),
    (({**FRAME, "dtype": "object"}, b"x"), "uint8 or float32"),
    (({**FRAME, "shape": "square"}, b"x"), "four numbers"),
    (({**FRAME, "shape": [1, -64, -64, 3]}, BLACK.tobytes()), "four numbers"),
    (({**FRAME, "shape": [1, 2**32, 2**32, 3]}, b"x"), "four numbers"),
    (({**FRAME, "shape": [2, 32, 64, 3]}, BLACK.tobytes()), "one picture"),
    (({**FRAME, "shape": [1, 256, 256, 3]}, bytes(3 * 2**16)), "--max-request"),
    *((floats(value), "from 0 to 1") for value in (np.nan, -1, 256)),
]


def test_each_bad_request_gets_its_cause():
    with serve(*ZMQ, "--max-request", "100K") as server, ZmqClient(server.zmq) as client:
        client.shake_hands("car", CAR)
        for request, cause in BAD_REQUESTS:
            assert cause in client.ask(*request)["error"]
            assert class_seen_by(client) == 1


def test_a_part_that_is_too_large_ends_only_its_connection():
    with serve(*ZMQ, *HTTP, "--max-request", "64K", "--max-upload", "64K") as server:
        with ZmqClient(server.zmq) as client, ZmqClient(server.zmq) as greedy:
            client.shake_hands("car", CAR)
            greedy.shake_hands("car", CAR)
            with greedy.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as ends:
                greedy.send(FRAME, bytes(2**17))
                assert ends.poll(PATIENCE * 1000)
                greedy.socket.disable_monitor()
            assert class_seen_by(client) == 1
        assert counted(server, "zmq", "invalid") == 0


def raw_connection(server):
    return socket.create_connection(("127.0.0.1", int(server.zmq.rsplit(":", 1)[1])), timeout=PATIENCE)


def test_a_message_that_never_ends_is_cut_off():
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL".ljust(55, b"\0")
    ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
    part_with_more = b"\x03" + (2**16).to_bytes(8, "big") + bytes(2**16)

    def send_parts(connection):
        for _ in range(2**14):
            connection.sendall(part_with_more)

    with serve(*ZMQ, "--max-request", "64K", "--max-upload", "64K") as server, raw_connection(server) as connection:
        connection.sendall(greeting + bytes([4, len(ready)]) + ready)
        with connection.makefile("rb") as replies:
            assert b"READY" in replies.read(len(greeting) + 8)
        with pytest.raises(ConnectionError):
            send_parts(connection)
        assert "unfinished messages" in server.log()
        with ZmqClient(server.zmq) as client:
            assert client.shake_hands("car", CAR)["model_loaded"]


def test_the_oldest_protocol_which_a_web_page_could_speak_is_refused():
    header = json.dumps({"model_request": True}).encode()
    with serve(*ZMQ) as server, raw_connection(server) as connection:
        connection.sendall(b"\x01\x00" + bytes([len(header) + 1, 0]) + header)
        with contextlib.suppress(ConnectionError):
            assert b"model" not in connection.makefile("rb").read()


def test_a_full_queue_refuses_and_leaving_clients_leave_nothing_behind():
    large = np.zeros((1, 1024, 1024, 3), np.float32)
    with serve(*ZMQ, *HTTP, "--max-queue", 1) as server:
        with ZmqClient(server.zmq, zmq.DEALER) as client:
            client.shake_hands("car", CAR)
            errors = []
            for _ in range(20):
                client.send_frame(large)
                for _ in range(9):
                    client.send_frame(BLACK)
                errors += [client.header["error"] for _ in range(10) if not client.receive()]
                if errors:
                    break
            assert {error.split(";")[0] for error in errors} == {"the queue is full"}
            assert counted(server, "zmq", "busy") == len(errors)
        for _ in range(30):
            with ZmqClient(server.zmq) as client:
                client.shake_hands("car", CAR)
                client.send_frame(BLACK)
        wait_until(lambda: connections(server) == 0 and server.metrics()["junco_queued_requests"] == 0)
        with ZmqClient(server.zmq) as client:
            client.shake_hands("car", CAR)
            assert class_seen_by(client) == 1


@pytest.mark.parametrize(("clients", "is_admitted"), [("127.0.0.2,127.0.0.0/31", True), ("127.0.0.2/31,::1", False)])
def test_the_list_of_clients(clients, is_admitted):
    with serve(*ZMQ, *HTTP, "--clients", clients) as server, ZmqClient(server.zmq) as client:
        if is_admitted:
            assert client.shake_hands("car", CAR)["model_loaded"]
            assert server.request("GET", "/health")[0] == 200
            return
        client.send({"model_request": True})
        wait_until(lambda: "zmq client 127.0.0.1: it is not among --clients" in server.log())
        assert not client.socket.poll(0)
        with pytest.raises(ConnectionError):
            server.request("GET", "/health")


def test_an_ipc_socket_is_private_and_replaces_only_a_dead_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path is short.
    path = tmp_path / "detector"
    path.write_text("notes")
    assert "no socket" in run_command("serve", "--zmq", "ipc://detector", status=1).stderr
    assert path.read_text() == "notes"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("detector")
    with serve("--zmq", "ipc://detector") as server, ZmqClient(server.zmq) as client:
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
        assert "in use" in run_command("serve", "--zmq", "ipc://detector", status=1).stderr
        client.shake_hands("car", CAR)
        assert class_seen_by(client) == 1
    assert not path.exists()
