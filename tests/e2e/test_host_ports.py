"""--host-port opens one port of the host's loopback. In the lab, that is the loopback of a namespace."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from lab.origin import Origin
from support import Sandbox


def serve(address="127.0.0.1", port=0):
    origin = Origin()
    listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    origin.serve(listener)
    return origin, listener.getsockname()[1]


def get(sandbox, port):
    return sandbox.curl(f"http://host.airlock.internal:{port}/")


@pytest.mark.quick
def test_one_port_opens_and_is_audited_and_closes_again(airlock, create):
    (_, port), (neighbour, other) = serve(), serve()
    sandbox = create("--host-port", str(port), "--allow", "*:*")
    assert get(sandbox, port) == (200, f"hello from host.airlock.internal:{port}\n")
    status, reason = get(sandbox, other)
    assert (status, f"--host-port {other}" in reason, neighbour.connections) == (403, True, 0)
    (tunnel,) = [record for record in sandbox.audit("connection") if record["protocol"] == "tcp"]
    assert (tunnel["host"], tunnel["port"], tunnel["verdict"]) == ("host.airlock.internal", port, "allowed")
    assert [record["detail"]["host_ports"] for record in sandbox.audit("policy")] == [[port]]
    assert sandbox.inspect()["host_ports"] == [port]

    shown = airlock("policy", "show", sandbox.id)
    assert json.loads(airlock("policy", "check", "-", input=shown))["host_ports"] == [port]
    (child,), (cut_off,) = sandbox.fork(), sandbox.fork("--no-network")
    assert [get(child, port)[0], get(cut_off, port)[0]] == [200, 403]
    _, sixth = serve("::1")
    sandbox.policy("--host-port", str(sixth))
    assert [get(sandbox, sixth)[0], get(sandbox, port)[0]] == [200, 403]


@pytest.mark.host_only
@pytest.mark.single_host("it names the port of the daemon that runs the sandbox")
def test_only_the_operator_can_open_one_and_never_the_daemons(airlock, create):
    sandbox, admin = create(), airlock.with_key("--role", "admin")
    for attempt in (["create"], ["fork", sandbox.id], ["policy", "set", sandbox.id, "--add"]):
        assert "only the operator" in admin.attempt(*attempt, "--host-port", "8000").stderr
    for options, reason in [
        (["--host-port", str(urlsplit(airlock.url).port)], "daemon's own"),
        (["--host-port", "0"], "1 to 65535"),
        (["--allow", "tcp://host.airlock.internal:8000"], "use --host-port"),
    ]:
        assert reason in airlock.attempt("create", *options).stderr
    assert "cannot open ports" in admin.attempt("policy", "save", "team", "--host-port", "8000").stderr

    # An ask rule grants what is approved, and so would be a way in for anyone who can approve.
    origin, port = serve()
    approved = {"approved": [f"tcp://host.airlock.internal:{port}"]}
    assert admin.request("PUT", sandbox.path + "/policy", approved)[0] == 200
    assert (get(sandbox, port)[0], origin.connections) == (0, 0)


@pytest.mark.host_only
def test_a_port_that_the_daemon_takes_later_is_closed(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    fresh.serve()
    sandbox = Sandbox(fresh, "--host-port", str(port))
    fresh.stop()
    fresh.serve("--listen", f"127.0.0.1:{port}")
    assert get(sandbox, port)[0] == 403
