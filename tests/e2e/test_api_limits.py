"""What a client can make the daemon hold has bounds, and costs other projects nothing."""

import contextlib
import http.client
import json
import os
import resource
import select
import socket

import pytest

from support import eventually, proc_field

pytestmark = pytest.mark.fake_guests

MIB = 1 << 20


@pytest.fixture
def daemon(fresh):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    fresh.serve("--listen", "127.0.0.1:0", "--max-project-connections", "40")
    fresh("project", "create", "other")
    fresh.client, fresh.other = fresh.with_key(), fresh.with_key("--project", "other")
    return fresh


@pytest.fixture
def send(daemon):
    """Opens a connection, and sends as much as the daemon takes."""
    with contextlib.ExitStack() as stack:

        def open_and_send(data):
            stream = stack.enter_context(
                socket.create_connection(("127.0.0.1", int(daemon.client.url.rpartition(":")[2])), 60)
            )
            with contextlib.suppress(OSError):
                stream.sendall(data)
            return stream

        yield open_and_send


def head(daemon, *headers, line="POST /v1/sandboxes"):
    key = daemon.client.env["AIRLOCK_API_KEY"]
    return "\r\n".join([f"{line} HTTP/1.1", "Host: a", f"Authorization: Bearer {key}", *headers, "", ""]).encode()


def refusal(stream):
    reply = http.client.HTTPResponse(stream)
    reply.begin()
    return reply.status, json.load(reply)["message"]


def peak_mib(daemon):
    return proc_field(daemon.daemon.pid, "status", "VmHWM") / 1024


def test_what_is_too_large_or_too_deep_is_refused_before_it_is_held(daemon, send):
    def with_body(body, line="POST /v1/sandboxes"):
        return head(daemon, f"Content-Length: {len(body)}", line=line) + body

    def policy_file(text):
        return with_body(text, "POST /v1/policy-files")

    chunk = b"100000\r\n" + b" " * MIB + b"\r\n"
    before = peak_mib(daemon)
    for data, status, cause in [
        (head(daemon, f"Content-Length: {2**40}"), 413, "longer than 16777216"),
        (head(daemon, "Transfer-Encoding: chunked") + chunk * 17, 413, "longer than 16777216"),
        (with_body(b'{"env":' + b"[" * 33), 400, "too deep"),
        (with_body(b"[" + b"0," * (7 * MIB) + b"0]"), 413, "more than 100000 values"),
        (head(daemon, "X: " + "x" * 65536), 413, "headers are longer"),
        (head(daemon, *["X: x"] * 256), 413, "256 fields"),
        (with_body(json.dumps({"name": '",[' * MIB}).encode()), 400, "cannot name a sandbox"),
        (with_body(json.dumps({"deny": [f"h{n}.test" for n in range(99_000)]}).encode()), 400, "4096 rules"),
        (policy_file(b"a." * 500_000 + b"a = 1"), 400, "at most 20000 dots"),
        (policy_file(b"a." * 20_000 + b"a = 1"), 400, "needs 'version"),
        (policy_file(b"k" * 500_000 + b" = [" + b"0," * 250_000 + b"]"), 413, "100000 values"),
        (policy_file(b'{"' + b"k" * 500_000 + b'": [' + b"0," * 250_000 + b"0]}"), 413, "100000 values"),
    ]:
        actual, message = refusal(send(data))
        assert (actual, cause in message) == (status, True), message
    assert peak_mib(daemon) - before < 150


def test_a_page_of_large_items_is_shorter_and_leaves_none_out(daemon):
    policy = {"deny": [f"{'x' * 50}.h{n}.test" for n in range(3500)]}
    names = [f"p{n}" for n in range(25)]
    assert {daemon.client.request("PUT", f"/v1/policies/{name}", policy)[0] for name in names} == {200}
    assert len(daemon.client.request("GET", "/v1/policies")[1]["items"]) < len(names)
    assert daemon.client("policy", "ls", "-q").split() == names


def test_strangers_who_hold_connections_lock_nobody_out(daemon, send):
    before = peak_mib(daemon)
    streams = [send(b"GET / HTTP/1.1\r\nX: " + b"x" * 60_000) for _ in range(2000)]
    assert daemon.client.request("GET", "/v1/sandboxes")[0] == 200
    eventually(lambda: len(os.listdir(f"/proc/{daemon.daemon.pid}/fd")) < 550)
    with contextlib.suppress(ConnectionResetError):
        assert streams[0].recv(1) == b""
    assert peak_mib(daemon) - before < 100


def test_a_project_that_holds_too_much_starves_only_itself(daemon, send):
    before = peak_mib(daemon)
    nearly_whole = head(daemon, f"Content-Length: {16 * MIB}") + b" " * (15 * MIB)
    streams = [send(nearly_whole) for _ in range(20)]
    status, message = refusal(select.select(streams, [], [], 15)[0][0])
    assert (status, "256M of memory" in message) == (429, True)
    assert peak_mib(daemon) - before < 350
    assert daemon.other.request("POST", "/v1/policy-files", b"version = 1" + b" " * 100_000)[0] == 200

    for _ in range(40):
        send(head(daemon, line="GET /v1/events?follow=true")).recv(1)
    status, error = daemon.client.request("GET", "/v1/sandboxes")
    assert (status, error["code"], error["retry_after_ms"]) == (429, "too_many_requests", 1000)
    assert [client.request("GET", "/v1/sandboxes")[0] for client in (daemon, daemon.other)] == [200, 200]


@pytest.mark.slow
def test_a_client_that_stalls_is_dropped_and_one_that_waits_for_a_stream_is_not(daemon, send):
    waiting = send(head(daemon, line="GET /v1/events?follow=true"))
    assert waiting.recv(4096).startswith(b"HTTP/1.1 200")
    silent, half_head = send(b""), send(b"GET /v1/sandboxes HTTP/1.1\r\n")
    assert refusal(send(head(daemon, "Content-Length: 2") + b"{")) == (408, "nothing more of the body came for 20 s")
    assert [silent.recv(1), half_head.recv(1)] == [b"", b""]
    daemon.client("create")
    assert b"sandbox.created" in waiting.recv(4096)
