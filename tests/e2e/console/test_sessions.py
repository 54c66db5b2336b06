"""Signing in to the console, as the daemon sees it."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from support import Sandbox, Terminal, eventually

pytestmark = [pytest.mark.fake_guests, pytest.mark.host_only]


class Visitor:
    """What a browser would send."""

    def __init__(self, url):
        self.address, self.link, self.headers = urlsplit(url).netloc, url.strip().partition("#link=")[2], {}

    def open(self, method, path, body=None, **changes):
        connection = http.client.HTTPConnection(self.address, timeout=60)
        headers = self.headers | {name.replace("_", "-"): value for name, value in changes.items()}
        connection.request(
            method, path, body and json.dumps(body), {name: value for name, value in headers.items() if value}
        )
        return connection.getresponse()

    def status(self, method="GET", path="/v1/sandboxes", body=None, **changes):
        return self.open(method, path, body, **changes).status

    def sign_in(self, **proof):
        reply = self.open("POST", "/v1/session", proof or {"link": self.link})
        self.session = json.load(reply)
        assert reply.status == 201, self.session
        self.cookie = reply.getheader("Set-Cookie")
        self.headers = {"Cookie": self.cookie.partition(";")[0], "Airlock-Session": self.session["token"]}
        return self


def test_a_link_works_once_and_a_session_needs_both_its_secrets(airlock):
    url = airlock("console")
    stranger = Visitor(url)
    assert stranger.status("POST", "/v1/session", {"link": stranger.link[:-1] + "!"}) == 401
    assert stranger.status(Airlock_Session=stranger.link, Cookie=f"airlock_{stranger.link.split('.')[0]}=") == 401
    visitor = Visitor(url).sign_in()
    assert stranger.status("POST", "/v1/session", {"link": stranger.link}) == 401
    assert stranger.status("POST", "/v1/session", {"link": visitor.session["token"]}) == 401
    assert {"HttpOnly", "SameSite=Strict", "Path=/v1"} <= set(visitor.cookie.split("; "))
    assert [visitor.status(), visitor.status(Cookie=None), visitor.status(Airlock_Session=None)] == [200, 401, 401]
    planted = visitor.headers["Cookie"].partition("=")[0] + "=planted"
    assert [visitor.status(Cookie=planted), visitor.status(Cookie=f"{planted}; {visitor.headers['Cookie']}")] == [
        401,
        200,
    ]
    stored = (
        b"".join(file.read_bytes() for file in airlock.home.glob("catalog.db*"))
        + (airlock.home / "daemon.log").read_bytes()
    )
    assert not any(secret[-32:].encode() in stored for secret in (visitor.link, *visitor.headers.values()))

    assert visitor.status("DELETE", "/v1/session") == 204
    assert visitor.status() == 401
    records = [json.loads(line) for line in airlock("audit", "--json").splitlines()][-3:]
    assert [(record["kind"], record["action"], record["actor"]) for record in records] == [
        ("session", action, "operator:console") for action in ("create_link", "sign_in", "sign_out")
    ]


def test_only_the_consoles_own_page_may_use_a_session(airlock):
    visitor = Visitor(airlock("console")).sign_in()
    port = visitor.address.rpartition(":")[2]
    assert visitor.status(Origin=f"http://{visitor.address}", Sec_Fetch_Site="same-origin") == 200
    for origin in ("http://127.0.0.1:1", f"http://80-sb.localhost:{port}", "null"):
        assert (visitor.status(Origin=origin), visitor.status("POST", "/v1/session", {"key": "k"}, Origin=origin)) == (
            403,
            403,
        )
    assert [visitor.status(Sec_Fetch_Site=site) for site in ("same-site", "cross-site")] == [403, 403]
    assert visitor.status(Host=f"rebound.test:{port}", Origin=f"http://rebound.test:{port}") == 401
    assert (
        visitor.open("OPTIONS", "/v1/sandboxes", Origin="http://a.test").getheader("Access-Control-Allow-Origin")
        is None
    )


def test_the_operators_browser_cannot_touch_the_host_or_prolong_itself(airlock):
    visitor = Visitor(airlock("console")).sign_in()
    assert visitor.status("POST", "/v1/keys", {"role": "read"}) == 201
    for method, path, body in [
        ("PUT", "/v1/secrets/S", {"command": ["true"], "ttl_ms": 1000, "rules": ["a.test"]}),
        ("POST", "/v1/sandboxes", {"host_ports": [9]}),
        ("POST", "/v1/daemon/stop", None),
        ("POST", "/v1/sign-in/links", None),
    ]:
        assert (path, visitor.status(method, path, body)) == (path, 403)


@pytest.mark.parametrize("ending", ["key", "session"])
def test_the_end_of_a_session_cuts_its_streams_and_voids_its_previews(airlock, ending):
    user = airlock.with_key(ending)
    sandbox, unused = Sandbox(user), Visitor(user("console"))
    visitor = Visitor(airlock.url).sign_in(key=f" {user.env['AIRLOCK_API_KEY']}\n")
    assert visitor.session["roles"] == [{"project": "default", "role": "use", "can_approve": False}]
    assert (visitor.status(path="/v1/keys"), visitor.status(Airlock_Project="other")) == (403, 403)
    preview = urlsplit(json.load(visitor.open("PUT", sandbox.path + "/ports/80"))["url"])
    # Nothing listens there, so whoever is let in gets 502.
    assert unused.status(path=f"/?{preview.query}", Host=preview.netloc) == 502
    events = visitor.open("GET", "/v1/events?follow=true")
    assert visitor.session["id"] in airlock("session", "ls")
    airlock(ending, "rm", visitor.session["id"] if ending == "session" else ending)
    with pytest.raises(http.client.IncompleteRead):
        events.read()
    assert (visitor.status(), unused.status(path=f"/?{preview.query}", Host=preview.netloc)) == (401, 401)
    assert unused.status("POST", "/v1/session", {"link": unused.link}) == {"key": 401, "session": 201}[ending]
    assert visitor.session["id"] not in airlock("session", "ls")


def test_bad_requests_to_sign_in(airlock):
    visitor = Visitor(airlock.url)
    for body, status in [
        (None, 400),
        ({"key": "a", "link": "b"}, 400),
        ({"key": "a" * 20_000}, 413),
        ({"key": "a"}, 401),
        ({"openid": {"code": "a", "verifier": "b"}}, 409),
    ]:
        assert visitor.status("POST", "/v1/session", body) == status


def test_the_pages_are_served_under_a_strict_policy(airlock):
    visitor = Visitor(airlock.url)
    page = visitor.open("GET", "/console/default/sandboxes/sb1/files?folder=/")
    policy = set(page.getheader("Content-Security-Policy").split("; "))
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= policy
    assert visitor.status(path="/console/", If_None_Match=page.getheader("ETag")) == 304
    assert [visitor.status(path=f"/console/-/{name}") for name in ("console.js", "../airlock", "absent")] == [
        200,
        404,
        404,
    ]
    assert visitor.open("GET", "/", Accept="text/html").getheader("Location") == "/console/"
    assert visitor.open("GET", "/healthz").getheader("Content-Security-Policy") == "sandbox"


def test_without_a_listener_the_console_gets_a_port_whose_sessions_end_with_the_daemon(fresh):
    fresh.serve()
    visitor, unused = Visitor(fresh("console")).sign_in(), Visitor(fresh("console"))
    port = visitor.address.removeprefix("127.0.0.1:")
    assert unused.address == visitor.address
    assert (visitor.status(), visitor.status(path="/console/", Host=f"rebound.test:{port}")) == (200, 403)
    assert "daemon's own" in fresh.attempt("create", "--host-port", port).stderr
    sandbox = Sandbox(fresh)
    assert f".localhost:{port}/" in json.load(visitor.open("PUT", sandbox.path + "/ports/80"))["url"]
    assert "listens on TCP" in fresh.attempt("port", sandbox.id, "80", "--url").stderr
    # Whoever takes the port now gets nothing that works later, even at the same address.
    fresh.crash()
    fresh.serve("--listen", visitor.address)
    assert (visitor.status(), unused.status("POST", "/v1/session", {"link": unused.link})) == (401, 401)


def test_with_tls_a_link_needs_the_consoles_url(fresh, world):
    certificate, key = map(str, world.authority.issue("console", ["DNS:airlock.test"]))
    flags = ("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    fresh.serve(*flags)
    assert "console_url" in fresh.attempt("console").stderr
    fresh.stop()
    fresh.serve(*flags, "--console-url", "https://Airlock.test:443/console/")
    assert fresh("console").startswith("https://airlock.test/console/#link=")


def test_the_link_reaches_a_browser_but_not_through_its_arguments(airlock, tmp_path):
    (tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    (tmp_path / "xdg-open").chmod(0o755)
    env = airlock.env | {"PATH": f"{tmp_path}:{airlock.env['PATH']}", "DISPLAY": ":9", "XDG_RUNTIME_DIR": str(tmp_path)}
    with Terminal(airlock, "console", env=env) as terminal:
        link = terminal.expect("\r\n")
        assert terminal.process.wait(60) == 0
    page = tmp_path / "airlock-console.html"
    eventually(lambda: (tmp_path / "arguments").exists() and (tmp_path / "arguments").read_text() == f"{page}\n")
    assert (link in page.read_text(), page.stat().st_mode & 0o777) == (True, 0o600)


def test_a_session_holds_on_every_host_of_a_cluster_and_ends_on_all(make_cluster):
    cluster = make_cluster()
    one, two = cluster.add("one"), cluster.add("two")
    # As behind one load balancer.
    link = Visitor(one("console"))
    link.address, link.headers = urlsplit(two.url).netloc, {"Host": "airlock.test"}
    visitor = link.sign_in()
    visitor.headers["Host"] = "airlock.test"
    two("host", "drain")
    sandbox = Sandbox(one)
    assert visitor.status("POST", sandbox.path + "/exec", {"argv": ["true"]}) == 200
    assert sandbox.audit("command")[0]["actor"] == "operator:console"
    one("session", "rm", visitor.session["id"])
    assert visitor.status() == 401
