"""DeepStack's detection call, the pages for monitoring, and the bounds on HTTP clients."""

import contextlib
import gzip
import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from planted import giving, spot_detector
from serve_models import BLACK, HTTP, ZMQ, counted, finding, png, serve, spot, wait_until
from serving_clients import DETECTION, FORM, ZmqClient, form

PICTURE = png(spot(128, 128))
SPOT = {"label": "spot", "confidence": pytest.approx(0.9, abs=1e-4), "x_min": 16, "y_min": 64, "x_max": 48, "y_max": 96}
POST = f"POST {DETECTION} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {FORM}\r\n".encode()
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "spot.tflite"
    path.write_bytes(spot_detector())
    return path


@pytest.fixture(scope="module")
def server(model):
    with serve(model, *HTTP, "--max-request", "256K", "--max-pixels", 100_000) as running:
        yield running


def assert_works(server, **fields):
    status, reply = server.post(image=PICTURE, **fields)
    assert (status, reply["success"], reply["predictions"]) == (200, True, [SPOT])


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def test_boxes_are_in_the_pictures_pixels(server):
    assert_works(server, api_key="", min_confidence="")
    assert server.post(image=png(BLACK[0]))[1]["predictions"] == []


def test_there_are_no_custom_models(server):
    status, body = server.request("POST", "/v1/vision/custom/list")
    assert (status, json.loads(body)) == (200, {"success": True, "models": []})
    assert server.request("POST", "/v1/vision/custom/cars")[0] == 404


def test_min_confidence_and_frigates_twenty_rows(tmp_path):
    (tmp_path / "many.tflite").write_bytes(finding((0.05, 0), (0.3, 1), *[(0.6, 2)] * 25, (0.9, 3)))
    with serve(tmp_path / "many.tflite", *HTTP, *ZMQ) as server, ZmqClient(server.zmq) as client:
        for confidence, count in [("", 20), ("0.4", 26), ("0,25", 27), ("0", 28), ("0.7", 1), ("1", 0)]:
            labels = [each["label"] for each in server.post(image=PICTURE, min_confidence=confidence)[1]["predictions"]]
            assert labels == ['a "dog"', *["cat"] * 25, "car", "person"][:count]
        assert client.detect(BLACK)[:, 0].tolist() == [3, *[2] * 19]
    with serve(tmp_path / "many.tflite", *HTTP, *ZMQ, "--threshold", 0.2, "--deny", "cat") as server:
        assert [each["label"] for each in server.post(image=PICTURE)[1]["predictions"]] == ['a "dog"', "car"]
        with ZmqClient(server.zmq) as client:
            assert client.detect(BLACK)[:, 0].tolist() == [3, 1]


def test_weak_cells_join_objects_only_for_a_request_that_asks_for_them(tmp_path):
    scores = np.tile([0.98, 0.02], (1, 8, 8, 1))
    scores[0, 1, 1], scores[0, 6, 6] = [0.1, 0.9], [0.2, 0.8]
    (tmp_path / "fomo.tflite").write_bytes(giving(scores))
    apart, joined = [(16, 32), (96, 112)], [(0, 128)]
    with serve(tmp_path / "fomo.tflite", *HTTP, *ZMQ, "--layout", "fomo") as server, ZmqClient(server.zmq) as client:
        for confidence, expected in [("0.4", apart), ("", apart), ("0.01", joined)]:
            found = server.post(image=PICTURE, min_confidence=confidence)[1]["predictions"]
            assert [(each["x_min"], each["x_max"]) for each in found] == expected
        assert client.detect(BLACK)[:, 1].tolist() == pytest.approx([0.9, 0.8])


def test_a_form_as_dot_net_writes_it_in_chunks_after_a_continue(server):
    body = b"--a b\r\nContent-Type: image/png\r\ncontent-disposition: form-data; filename=x; name=image\r\n\r\n"
    body += PICTURE + b"\r\n--a b--"
    with server.open_socket() as connection:
        head = CHUNKED.replace(b"boundary=edge", b'boundary="a b"\r\nExpect: 100-continue')
        connection.sendall(head)
        with connection.makefile("rb") as lines:
            assert (lines.readline(), lines.readline()) == (b"HTTP/1.1 100 Continue\r\n", b"\r\n")
        chunks = [body[at : at + 7] for at in range(0, len(body), 7)]
        connection.sendall(b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""]))
        assert reply_on(connection)[1]["predictions"] == [SPOT]


def test_one_connection_serves_many_requests_and_outlives_bad_forms(server):
    bad = [
        (form(picture=PICTURE), "no picture"),
        (form(image=b"text"), "cannot read the picture"),
        (form(image=PICTURE[:90]), "cannot read the picture"),
        (form(image=png(np.zeros((400, 400, 3), np.uint8))), "pixels"),
        *((form(image=PICTURE, min_confidence=each), "from 0 to 1") for each in ["40", "nan", "-1", "0.5x"]),
        (form(image=PICTURE)[:-12], "cut short"),
        (form(**{"n" * 100_000: "x"}), "bytes of them"),
        (form(**{f"field{at}": "x" for at in range(99)}), "fields"),
        (PICTURE, "boundary"),
    ]
    with server.open_socket() as connection:
        for body, cause in bad:
            connection.sendall(POST + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            status, reply = reply_on(connection)
            assert (status, reply["success"]) == (400, False)
            assert cause in reply["error"]
    assert_works(server)


def test_damaged_requests_never_end_the_server(server):
    random = np.random.default_rng(0)
    body = form(min_confidence="0.5", image=PICTURE)
    whole = np.frombuffer(CHUNKED + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body), np.uint8)
    for _ in range(300):
        request = whole.copy()
        request[random.integers(len(whole), size=2)] = random.choice(list(b'\0\r\n-;"=:f \xff'), 2)
        with server.open_socket() as connection, connection.makefile("rb") as reply:
            connection.sendall(request.tobytes())
            connection.shutdown(socket.SHUT_WR)
            assert reply.read(10) in (b"HTTP/1.1 2", b"HTTP/1.1 4", b"")
    assert_works(server)


ZEROS = gzip.compress(bytes(2**24))
BAD_REQUESTS = {
    "another page": (b"GET /v1/vision/face HTTP/1.1\r\n\r\n", 404),
    "another method": (f"GET {DETECTION} HTTP/1.1\r\n\r\n".encode(), 405),
    "no HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "no form": (POST.replace(FORM.encode(), b"image/png") + b"Content-Length: 1\r\n\r\nx", 400),
    "no length": (POST + b"\r\n", 411),
    "two lengths": (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
    "a negative length": (POST + b"Content-Length: -1\r\n\r\n", 400),
    "a large length": (POST + b"Content-Length: 999999999999\r\n\r\n", 413),
    "a long header": (POST + b"Name: " + b"x" * 100_000, 400),
    "many headers": (POST + b"Name: x\r\n" * 10_000, 400),
    "many chunks": (CHUNKED + (b"1000\r\n" + bytes(4096) + b"\r\n") * 100, 413),
    "a long chunk size": (CHUNKED + b"0" * 100_000, 400),
    "many trailers": (CHUNKED + b"0\r\n" + b"Name: x\r\n" * 10_000, 400),
    "compression": (POST + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(ZEROS) + ZEROS, 415),
    "a web page": (POST + b"Origin: null\r\nContent-Length: 0\r\n\r\n", 403),
    "a public name": (b"GET /metrics HTTP/1.1\r\nHost: page.example:80\r\n\r\n", 403),
}


@pytest.mark.parametrize("kind", BAD_REQUESTS)
def test_a_bad_request_is_answered_without_its_end(server, kind):
    request, expected = BAD_REQUESTS[kind]
    with server.open_socket() as connection:
        connection.sendall(request)
        status, reply = reply_on(connection)
    assert (status, reply["success"]) == (expected, False)
    assert_works(server)


def test_a_long_range_does_not_overflow_the_stack(server):
    with server.open_socket() as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nRange: bytes=" + b"0-1," * 2030 + b"0-1\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 ")
    assert_works(server)


def test_an_unread_body_is_not_taken_for_a_request(server):
    inner = b"GET /health HTTP/1.1\r\n\r\n"
    with server.open_socket() as connection:
        connection.sendall(POST + b"Origin: null\r\nContent-Length: %d\r\n\r\n" % len(inner) + inner)
        assert connection.makefile("rb").read().count(b"HTTP/1.1 ") == 1


def test_idle_and_stalled_clients_do_not_lock_others_out_or_delay_a_stop(model):
    with contextlib.ExitStack() as stack, serve(model, *HTTP) as server:
        for at in range(90):
            stack.enter_context(server.open_socket()).sendall([b"", b"POST /", CHUNKED + b"ff\r\nx"][at % 3])
        assert_works(server)
        assert server.metrics()['junco_connections{protocol="http"}'] <= 64


@pytest.mark.slow
def test_a_client_that_stalls_is_dropped(server):
    with server.open_socket() as connection:
        connection.sendall(POST)
        assert "too slowly" in reply_on(connection)[1]["error"]


def test_unfinished_bodies_share_one_budget(model):
    with serve(model, *HTTP, "--max-request", "64K") as server:
        with contextlib.ExitStack() as stack:
            for _ in range(5):
                stack.enter_context(server.open_socket()).sendall(
                    POST + b"Content-Length: 65000\r\n\r\n" + bytes(60_000)
                )
            wait_until(lambda: counted(server, "http", "busy") > 0)
        wait_until(lambda: server.post(image=PICTURE)[0] == 200)


def test_concurrent_clients_get_their_own_answers(server):
    def right_edge(step):
        side = 64 + 8 * (step % 20)
        return server.post(image=png(spot(side, side)))[1]["predictions"][0]["x_max"] / side

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(right_edge, range(80))) == pytest.approx([3 / 8] * 80, abs=0.01)


@pytest.mark.parametrize("is_in_file", [False, True])
def test_the_key(model, tmp_path, is_in_file):
    key = "open-sesame"
    (tmp_path / "key").write_text(f"\ufeff{key}\r\n")
    options, variable = (("--key-file", tmp_path / "key"), "unused") if is_in_file else ((), key)
    with serve(model, *HTTP, *options, JUNCO_API_KEY=variable) as server:
        for wrong in ["", key[:-1], key * 2, "unused"]:
            assert server.post(image=PICTURE, api_key=wrong)[0] == 401
        assert_works(server, api_key=key)
        assert server.request("GET", "/health")[0] == 200
        assert server.request("GET", f"/{key}?api_key={key}")[0] == 404
        assert server.request("GET", "/metrics")[0] == 401
        headers = {"Authorization": f"Bearer {key}", "Host": "cameras.example"}
        assert server.request("GET", "/metrics", headers=headers)[0] == 200
        assert "api_key is missing or wrong" in server.log()
        assert key[:-1] not in server.log()


def test_metrics_count_requests_and_the_log_stays_short(model):
    with serve(model, *HTTP) as server:
        assert_works(server)
        for step in range(200):
            server.request("GET", [DETECTION, "/nothing"][step % 2])
        metrics = server.metrics()
        assert (counted(server, "http", "ok"), counted(server, "http", "invalid")) == (1, 200)
        assert metrics['junco_request_seconds_bucket{protocol="http",le="+Inf"}'] == metrics["junco_models"] == 1
        model_seconds = metrics['junco_model_seconds_total{protocol="http"}']
        assert 0 < model_seconds < metrics['junco_request_seconds_sum{protocol="http"}']
        assert metrics["process_resident_memory_bytes"] > 2**20
        assert len(server.log().splitlines()) < 150
