"""Who may ask, how much, and for how long; and how the server starts and ends."""

import asyncio
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from bench.common import overload
from bench.common.http_load import post

COUNTDOWN = "/v2/models/countdown/infer"
IN_FLIGHT = 'skiff_requests_in_flight{model="countdown"}'


@pytest.fixture
def count_from(inputs_of):
    """From a negative number, the count never ends."""
    return lambda number: inputs_of(x=np.float32([number]))


def begin_upload(service, length):
    connection = service.connect()
    connection.putrequest("POST", COUNTDOWN)
    connection.putheader("Content-Length", length)
    connection.endheaders()
    return connection


def listeners(service):
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    return [row[1] for row in rows if row[1].endswith(f":{service.port:04X}") and row[3] == "0A"]


def test_it_listens_on_loopback_alone(service):
    assert listeners(service) == [f"0100007F:{service.port:04X}"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:80", "Origin": "http://localhost:80"}, 200),
        ({"Host": "[::1]:80", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:80", "Origin": "http://localhost:81"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
    ],
)
def test_other_sites_are_refused(service, count_from, headers, status):
    assert service.ask(COUNTDOWN, count_from(1), headers).status == status
    assert service.ask("/metrics", headers=headers).status == status


def test_a_token_guards_all_but_the_probes_and_the_page(start, models):
    env = os.environ | {"SKIFF_TOKEN": "secret"}
    with start(models["lookup"], "--allow-host=Models.example", env=env) as service:
        for path in "/v2/models/lookup", "/metrics", "/openapi.json", "/v1":
            for wrong in "", "Bearer", "Bearer secre", "Basic secret", "Bearer sécret":
                assert service.ask(path, headers={"Authorization": wrong}).status == 401
            right = {"Authorization": "Bearer secret", "Host": "models.example:443"}
            assert service.ask(path, headers=right).status == 200
        for path in "/", "/page.js", "/health", "/v2/health/live", "/v2/health/ready":
            assert service.ask(path).status == 200


def test_a_large_body_is_refused_before_it_has_come(service):
    assert service.finish(begin_upload(service, 10**12)).status == 413
    assert service.ask(COUNTDOWN, iter([b" " * 300_000] * 4)).status == 413  # It has no length.
    assert service.metric("skiff_held_bytes") == 0


def test_an_early_refusal_reaches_a_client_that_sends_on_and_closes(service):
    """Python's urllib is such a client, and so is nginx by default."""
    closing = {"Connection": "close"}
    assert service.ask(COUNTDOWN, bytes(32 << 20), closing).status == 413
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert b"connection: close" in connection.makefile("rb").read()


def test_an_offer_of_http2_is_declined_and_the_body_is_read(service, count_from):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    text = json.dumps(count_from(2)).encode()
    for body in text, text + b" " * 900_000, iter([text[:9], text[9:]]):
        assert service.ask(COUNTDOWN, body, offer).json["outputs"][0]["data"] == [0]
    for body, status in (b"", 400), (bytes(32 << 20), 413), (None, 405):
        assert service.ask(COUNTDOWN, body, offer).status == status


def test_a_client_that_never_takes_its_answer_is_dropped(start, models, inputs_of):
    request = inputs_of(x=np.ones((3000, 1), np.float32))
    request["parameters"] = {"binary_data_output": True}  # That is 36 MB.
    with start(models["outer"], "--timeout=3", "--threads=1") as service:
        files = service.metric("process_open_fds")
        connection = service.begin("/v2/models/outer/infer", request)
        response = connection.getresponse()
        assert response.status == 200
        service.wait_for("process_open_fds", files)
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_endless_headers_are_cut_off(service):
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nLong: " + b"a" * 66_000)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_client_that_leaves_frees_its_place_and_its_core(start, models, count_from):
    with start(models["countdown"], "--max-queue=6", "--threads=1") as service:
        endless = [service.begin(COUNTDOWN, count_from(-1)) for _ in range(6)]
        service.wait_for(IN_FLIGHT, 6)
        refused = service.ask(COUNTDOWN, count_from(1))
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        for connection in endless:
            connection.close()
        service.wait_for(IN_FLIGHT, 0)
        assert service.ask(COUNTDOWN, count_from(3)).json["outputs"][0]["data"] == [0]
        labels = 'model="countdown",route="/v2/models/{name}/infer"'
        counts = [
            service.metric(f'skiff_requests_total{{{labels},status="{status}"}}')
            for status in (200, 429, 499)
        ]
        assert counts == [1, 1, 6]


def test_uploads_together_have_a_limit(start, models):
    with start(models["countdown"], "--max-body=1000") as service:
        uploads = [begin_upload(service, 1000) for _ in range(9)]
        for upload in uploads[:8]:
            upload.send(b" " * 999)
        service.wait_for("skiff_held_bytes", 8 * 999)
        uploads[8].send(b" " * 999)
        assert service.finish(uploads[8]).status == 429


def test_time_runs_out_for_work_for_uploads_and_for_silence(start, models, count_from):
    with start(models["countdown"], "--timeout=1", "--threads=1") as service:
        silent = socket.create_connection(("127.0.0.1", service.port), timeout=30)
        upload = begin_upload(service, 10)
        assert service.ask(COUNTDOWN, count_from(-1)).status == 504
        assert service.finish(upload).status == 408
        assert silent.recv(1) == b""
        assert service.ask(COUNTDOWN, count_from(1)).status == 200


def test_sigterm_finishes_what_was_accepted_and_logs_no_content(start, models, count_from):
    body = json.dumps(count_from(5)).encode()
    with start(models["countdown"], "--max-queue=1") as service:
        assert service.ask(COUNTDOWN + "?private", b'{"private": ').status == 400
        upload = begin_upload(service, len(body))
        service.wait_for(IN_FLIGHT, 1)
        service.process.terminate()
        while service.ask("/v2/health/ready").status == 200:
            pass
        assert service.ask(COUNTDOWN, body).status == 503
        upload.send(body)
        assert service.finish(upload).json["outputs"][0]["data"] == [0]
        assert service.process.communicate(timeout=30) == ("", "")
        assert service.process.returncode == 0


def test_at_the_end_open_connections_are_told_and_new_ones_refused(start, models, tmp_path):
    # This server waits for its open connections, however slow the test is.
    (tmp_path / "sitecustomize.py").write_text(
        "from skiff.serve import server\n"
        "server.QUIET_SECONDS = server.LONGEST_FAREWELL_SECONDS = 600\n"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with start(models["countdown"], env=env) as service:
        idle = [service.begin("/health") for _ in range(2)]
        for connection in idle:
            connection.getresponse().read()
        service.process.terminate()
        # The kernel would take a connection to a socket that is open, though nobody accepts it.
        while listeners(service):
            time.sleep(0.01)
        for connection in idle:
            connection.request("GET", "/v2/health/ready")
            assert service.finish(connection).status == 503
        assert service.process.wait(30) == 0


def test_at_the_end_a_silent_connection_gets_a_second_and_is_dropped(start, models):
    with start(models["countdown"]) as service:
        silent = service.begin("/health")
        silent.getresponse().read()
        began = time.monotonic()
        service.process.terminate()
        assert silent.sock.recv(1) == b""
        assert time.monotonic() - began >= 1
        assert service.process.wait(30) == 0


def test_under_overload_each_request_gets_its_answer_or_a_refusal(start, models, inputs_of):
    def case(number, check):
        body = json.dumps(inputs_of(ids=np.full(16, number))).encode()
        return overload.Case(post("/v2/models/rowwise/infer", body), check)

    def echoes(number, body):
        return json.loads(body)["outputs"][1]["data"] == [number] * 16

    good = [case(number, partial(echoes, number)) for number in range(100)]
    with start(models["rowwise"], "--max-queue=8", "--threads=1") as service:
        report = asyncio.run(overload.overload(service.server, good, [case(5000, None)], 200, 1))
    assert report.outcomes[overload.RIGHT] > 0 and report.exit_status == 0
    assert not report.outcomes.keys() & set(overload.FAULTS), report.outcomes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to serve"),
        (["--det", "x"], "both --det and --rec"),
        (["a=x", "a=y"], "the same name"),
        (["missing", "--port=0"], "missing"),
        (["x", "--token-file", os.devnull], "not empty"),
        (["x", "--max-body", "lots"], "invalid size"),
    ],
)
def test_a_bad_command_line_is_named(arguments, message):
    command = [sys.executable, "-m", "skiff", "serve", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr


def test_the_native_command_points_to_the_package(build):
    command = [build / "bin/skiff", "serve", "model", "--port", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "Python package" in result.stderr
