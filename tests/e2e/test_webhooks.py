"""A project's events and waiting requests reach its webhooks, whatever a receiver or the daemon does meanwhile."""

import contextlib
import json
import re
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lab.airlock import ROOT
from lab.receiver import Receiver
from support import Sandbox, eventually, found_in_files

pytestmark = [pytest.mark.host_only, pytest.mark.fake_guests]


@pytest.fixture
def daemon(fresh, world):
    fresh.serve(*world.serve_flags(), "--listen", "127.0.0.1:0")
    return fresh


@pytest.fixture
def subscribe(daemon, world, monkeypatch):
    def add(host, *events, scheme="https"):
        monkeypatch.setitem(world.shared.sites, host, receiver := Receiver())
        receiver.subscribe(daemon, f"{scheme}://{host}/hook?token=private", *events)
        return receiver

    return add


def webhooks(airlock):
    return json.loads(airlock("webhook", "ls", "--json"))


def events(airlock):
    """Without those of the set-up, which came before any webhook."""
    since = webhooks(airlock)[0]["created_at"]
    return [event for event in airlock.request("GET", "/v1/events?limit=1000")[1]["items"] if event["time"] >= since]


def test_each_webhook_gets_the_signed_events_that_it_asks_for(daemon, subscribe):
    everything, removals = subscribe("api.example.com"), subscribe("example.com", "sandbox.removed", scheme="http")
    daemon("project", "create", "other")
    daemon("create", "--project", "other")
    box = Sandbox(daemon, "--label", 'user="ü"')
    box.snapshot()
    daemon("rm", box.id)
    eventually(lambda: not any(webhook["pending"] for webhook in webhooks(daemon)))
    assert everything.data() == events(daemon)
    assert [(data["id"], data["labels"]) for data in removals.data()] == [(box.id, {"user": '"ü"'})]
    assert set(removals.taken) < set(everything.taken)

    assert everything.secret not in daemon("webhook", "ls", "--json")
    assert found_in_files([everything.secret.removeprefix("whsec_")], daemon.home) == set()
    assert "private" not in daemon("audit", "--json") + (daemon.home / "daemon.log").read_text()
    daemon("webhook", "rm", *(webhook["id"] for webhook in webhooks(daemon)))
    assert "no webhook" in daemon.attempt("webhook", "rm", "absent").stderr


def test_a_receiver_that_is_down_slow_or_wrong_delays_nothing_and_misses_nothing_across_a_kill(
    daemon, subscribe, world
):
    healthy, slow, wrong, down = map(subscribe, ("example.com", "github.com", "api.github.com", "api.example.com"))
    slow.may_answer.clear()
    wrong.status = 302
    address = world.dns.records.pop("api.example.com")
    for _ in range(5):
        daemon("rm", Sandbox(daemon).id)
    eventually(lambda: healthy.data() == events(daemon))
    eventually(lambda: all(webhook["problem"] for webhook in webhooks(daemon)[2:]))
    assert [webhook["pending"] for webhook in webhooks(daemon)[1:]] == [10, 10, 10]
    assert ("302" in daemon("webhook", "ls"), world.forbidden.connections) == (True, 0)

    Sandbox(daemon)
    daemon.crash()
    slow.may_answer.set()
    wrong.status = 200
    world.dns.records["api.example.com"] = address
    daemon.serve(*world.serve_flags())
    eventually(lambda: not any(webhook["pending"] or webhook["problem"] for webhook in webhooks(daemon)))
    for receiver in (healthy, slow, wrong, down):
        assert sorted(receiver.data(), key=lambda data: data["cursor"]) == events(daemon)
    assert slow.attempts.count(slow.attempts[0]) > 1


def test_a_message_that_is_always_refused_holds_up_no_other(daemon, subscribe):
    first = Sandbox(daemon)
    receiver = subscribe("api.example.com")
    receiver.refused_ids.add(first.id)
    daemon("rm", first.id)
    second = Sandbox(daemon)
    assert [data["id"] for data in eventually(receiver.data)] == [second.id]
    eventually(lambda: receiver.attempts.count(receiver.attempts[0]) > 1)


def test_a_waiting_request_is_sent_with_its_sandboxs_labels_also_after_a_kill(daemon, subscribe, world):
    receiver = subscribe("api.example.com", "approval.waiting")
    receiver.status = 503
    box = Sandbox(daemon, "--ask", "shop.test", "--label", "user=7", "--name", "buyer")
    box.detach("curl shop.test")
    eventually(lambda: receiver.attempts)
    assert found_in_files(["https://shop.test"], *daemon.home.glob("catalog.db*")) == set()
    daemon.crash()
    receiver.status = 200
    daemon.serve(*world.serve_flags())
    (shown,) = eventually(lambda: json.loads(daemon("approvals", "--json")))
    assert eventually(receiver.data) == [shown | {"sandbox_name": "buyer", "labels": {"user": "7"}}]


def test_a_webhook_is_dialled_under_a_sandboxs_checks(daemon, world):
    admin = daemon.with_key("--role", "admin")
    for host in ("intranet", "loopback", "wrapped", "own"):
        admin("webhook", "create", f"http://{host}.example.com/")
    admin("webhook", "create", "https://wrong-name.example.com/")
    admin("webhook", "create", "https://evil.example.net/")
    daemon("ceiling", "set", "--allow", "*.example.com")
    Sandbox(daemon)
    problems = eventually(lambda: all(found := [each["problem"] for each in webhooks(daemon)]) and found)
    assert all("--allow-private" in problem for problem in problems[:4]), problems
    assert ("certificate" in problems[4], "ceiling" in problems[5]) == (True, True)
    assert (world.private.connections, world.forbidden.connections, world.shared.requests) == (0, 0, [])

    for arguments, reason in [
        (["https://evil.example.net/"], "ceiling"),
        (["http://host.airlock.internal:80/"], "operator"),
        (["ftp://api.example.com/"], "is not an https://"),
        (["https://api.example.com/\r\nA: b"], "is not an https://"),
        (["https://api.example.com/" + "a" * 2048], "at most 2048"),
        (["https://api.example.com/", "--event", "sandbox.dead"], "sandbox.died"),
    ]:
        assert reason in admin.attempt("webhook", "create", *arguments).stderr


def test_the_operator_can_have_a_port_of_the_host_told(daemon):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        for port in (server.server_port, daemon.url.rpartition(":")[2]):
            daemon("webhook", "create", f"http://host.airlock.internal:{port}/")
        box = Sandbox(daemon)
        assert eventually(lambda: bodies)[0]["data"]["id"] == box.id
    assert "daemon's own port" in eventually(lambda: webhooks(daemon)[1]["problem"])


def test_a_webhook_whose_key_is_lost_is_listed_and_can_be_removed(daemon, world):
    daemon("webhook", "create", "https://absent.example.com/lost")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.home / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE webhooks SET record = json_set(record, '$.url.key_id', 'gone')")
    daemon.serve(*world.serve_flags())
    daemon("webhook", "create", "https://absent.example.com/whole")
    lost, whole = webhooks(daemon)
    assert "gone.key is missing" in lost["problem"]
    daemon("webhook", "rm", lost["id"])
    assert webhooks(daemon) == [whole]


def test_a_webhook_can_ask_for_every_type_of_event():
    schemas = json.loads((ROOT / "src/api/openapi.json").read_text())["components"]["schemas"]
    known = re.findall(r'"(\w+\.\w+)"', (ROOT / "src/model/webhook.cpp").read_text())
    assert set(known) == set(schemas["Event"]["properties"]["type"]["enum"]) - {"gap"}
