"""Reaching a server in the guest: plain TCP through the CLI, and HTTP and WebSocket at a preview URL."""

import contextlib
import hashlib
import http.client
import json
import os
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import websockets.exceptions
import websockets.sync.client

from support import Sandbox, eventually

SERVERS = """
import hashlib, http.server, json, socket, socketserver, sys, threading
sys.path.append("/srv")
import websockets.sync.server

class Web(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        reply = {"path": self.path, "headers": dict(self.headers), "sha256": hashlib.sha256(body).hexdigest()}
        self.wfile.write(json.dumps(reply).encode())
    do_POST = do_GET

class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"I speak first\\n")
        self.wfile.write(hashlib.sha256(self.rfile.read()).hexdigest().encode())

def echo(connection):
    for message in connection:
        connection.send(message)

socketserver.ThreadingTCPServer.address_family = socket.AF_INET6
digest = socketserver.ThreadingTCPServer(("::1", 7000), Digest)
for server in (digest, http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Web),
               websockets.sync.server.serve(echo, "0.0.0.0", 9000, ping_interval=None)):
    threading.Thread(target=server.serve_forever).start()
print("ready")
threading.Event().wait()
"""


@pytest.fixture(scope="module")
def site(airlock):
    sandbox = Sandbox(airlock, "--copy", f"{Path(websockets.__file__).parent}:/srv/websockets")
    command = airlock("exec", "-d", sandbox.id, "--", "python3", "-uc", SERVERS).strip()
    eventually(lambda: "ready" in airlock("logs", sandbox.id, command), 300)
    return sandbox


def fetch(url, method="GET", body=None, **headers):
    """As a browser does, it takes any name under localhost for this host."""
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", parts.port, timeout=120)) as connection:
        headers = {"Host": parts.netloc} | {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, url.partition(parts.netloc)[2], body, headers)
        reply = connection.getresponse()
        reply.content = json.loads(reply.read() or "null")
        return reply


def websocket(url, **options):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port))
    return websockets.sync.client.connect(url.replace("http", "ws", 1), sock=connection, open_timeout=120, **options)


def preview(sandbox, port, *options):
    return sandbox.airlock("port", sandbox.id, str(port), "--url", *options).strip()


@contextlib.contextmanager
def forwarded(sandbox, port):
    with sandbox.airlock.popen("port", sandbox.id, f"0:{port}") as process:
        host, number = process.stdout.readline().decode().split(":")
        yield (host, int(number)), process
        process.terminate()


def test_plain_tcp_reaches_the_guests_loopback_and_can_be_half_closed(site):
    data = os.urandom(5_000_000)
    with forwarded(site, 7000) as (address, _), socket.create_connection(address) as connection:
        reader = connection.makefile("rb")
        assert reader.readline() == b"I speak first\n"
        site.airlock("pause", site.id)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert reader.read().decode() == hashlib.sha256(data).hexdigest()


def test_a_port_with_no_server_says_so(site):
    with forwarded(site, 1234) as (address, process), socket.create_connection(address) as connection:
        assert connection.recv(1) == b""
        process.stderr.readline()
        assert b"nothing in the sandbox listens on port 1234" in process.stderr.readline()
    assert fetch(preview(site, 1234)).content["code"] == "port_closed"


@pytest.mark.quick
def test_a_private_preview_needs_its_own_unexpired_token(site, box):
    url = preview(site, 8000)
    origin, token = url.split("/?airlock_token=")
    assert urlsplit(url).hostname == f"8000-{site.id}.localhost"
    seen = fetch(f"{origin}/a?x=1&airlock_token={token}&y=2").content
    assert (seen["path"], seen["headers"]["Host"]) == ("/a?x=1&y=2", urlsplit(url).netloc)
    body = os.urandom(3_000_000)
    seen = fetch(origin + "/", "POST", body, X_Airlock_Token=token, Authorization="Bearer the-apps-own").content
    assert (seen["sha256"], seen["headers"]["Authorization"]) == (
        hashlib.sha256(body).hexdigest(),
        "Bearer the-apps-own",
    )
    assert token not in json.dumps(seen)

    brief = preview(site, 8000, "--ttl", "1s").split("=")[1]
    time.sleep(1.1)
    others = [preview(site, 9000).split("=")[1], preview(box, 8000).split("=")[1]]
    for wrong in ["", "x", "9" + token, brief, *others]:
        assert fetch(origin + "/", X_Airlock_Token=wrong).status == 401
    assert fetch(url.replace("8000-", "7000-")).status == 404


def test_a_browser_trades_the_token_for_a_cookie_that_no_other_page_can_use(site):
    origin, token = preview(site, 8000).split("/?airlock_token=")
    reply = fetch(f"{origin}//evil.example.net/?airlock_token={token}", Accept="text/html")
    assert (reply.status, reply.headers["Location"]) == (303, origin + "//evil.example.net/")
    cookie, *attributes = reply.headers["Set-Cookie"].split("; ")
    assert ("HttpOnly" in attributes, "Domain" in str(attributes)) == (True, False)
    assert fetch(origin + "/", Cookie=f"a=1; {cookie}; b=2", Origin=origin).content["headers"]["Cookie"] == "a=1; b=2"
    assert fetch(origin + "/", "POST", Cookie=cookie, Origin=origin.replace("8000-", "9000-")).status == 403
    assert fetch(origin + "/", Cookie=cookie, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="iframe").status == 403
    assert fetch(origin + "/", "POST", Cookie=cookie, Sec_Fetch_Site="same-origin", Origin="null").status == 200


def test_a_preview_is_never_the_api_and_the_api_never_a_preview(airlock, site):
    key = airlock("key", "create").strip()
    url = preview(site, 8000, "--public")
    assert fetch(url + "v1/sandboxes", Authorization="Bearer " + key).content["path"] == "/v1/sandboxes"
    assert fetch(f"http://localhost:{urlsplit(url).port}/").status == 401
    assert {"port": 8000, "public": True, "url": url} in site.inspect()["ports"]
    (child,) = site.fork()
    assert fetch(url.replace(site.id, child.id)).status == 404
    airlock("rm", child.id)
    preview(site, 8000, "--private")
    assert fetch(url).status == 401


def test_a_websocket_lasts_until_its_preview_is_closed(airlock, site):
    url = preview(site, 9000)
    with pytest.raises(websockets.exceptions.InvalidStatus, match="401"), websocket(url.split("?")[0]):
        pass
    with websocket(url) as connection:
        for message in ("text", os.urandom(300_000)):
            connection.send(message)
            assert connection.recv(120) == message
        airlock("port", site.id, "9000", "--close")
        with pytest.raises(websockets.exceptions.ConnectionClosed):
            connection.recv(120)
    preview(site, 9000)
    assert fetch(url).status == 401


def test_a_dev_server_sleeps_and_only_admitted_traffic_wakes_it(airlock, site):
    url = preview(site, 8000)
    with websocket(preview(site, 9000)):
        airlock("update", site.id, "--activity", "traffic", "--idle-timeout", "2s")
        eventually(lambda: site.state == "suspended")
    airlock("update", site.id, "--idle-timeout", "never")
    assert (fetch(url.split("?")[0]).status, site.state) == (401, "suspended")
    assert (fetch(url).status, site.state) == (200, "running")


@pytest.mark.host_only
def test_the_names_can_be_the_operators_and_need_a_listener(fresh):
    sandbox = Sandbox(fresh)
    assert "listen = " in fresh.attempt("port", sandbox.id, "80", "--url").stderr
    assert "is not a port" in fresh.attempt("port", sandbox.id, "http").stderr
    fresh.stop()
    fresh.serve("--listen", "127.0.0.1:0", "--preview-url", "HTTPS://Preview.Example.com/")
    assert preview(sandbox, 80, "--public") == f"https://80-{sandbox.id}.preview.example.com/"


@pytest.mark.host_only
def test_a_closed_port_stays_closed_after_a_restart_and_a_rollback(fresh):
    fresh.serve("--listen", "127.0.0.1:0")
    sandbox = Sandbox(fresh)
    for port in ("80", "81"):
        fresh("port", sandbox.id, port, "--url", "--public")
    snapshot = sandbox.snapshot()
    fresh("port", sandbox.id, "80", "--close")
    fresh.crash()
    fresh.serve("--listen", "127.0.0.1:0")
    fresh("rollback", sandbox.id, snapshot)
    visitor = fresh.with_key()
    # Nothing listens there, so whoever is let in gets 502.
    assert [visitor.request("GET", "/", Host=f"{port}-{sandbox.id}.localhost")[0] for port in (80, 81)] == [404, 502]
