"""HTTP/2, gRPC, WebSocket and tunnels, between real clients and real servers."""

import hashlib
import json
import subprocess
import sys

import pytest

from lab.airlock import ROOT
from lab.network import FORBIDDEN, MODERN, PRIVATE, SHARED
from support import CURL, Sandbox, eventually

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

TALK = """
import socket, sys
try:
    with socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=60) as stream:
        greeting = stream.recv(100)
        stream.sendall(b"ping")
        stream.shutdown(socket.SHUT_WR)
        print((greeting + stream.makefile("rb").read()).decode() or "closed")
except OSError:
    print("closed")"""


@pytest.fixture(scope="module")
def value(airlock):
    text = "the-real-value-0123456789"
    places = ["h2.example.com", "grpc.example.com:50051"]
    airlock("secret", "set", "KEY", *(word for place in places for word in ("--for", place)), input=text)
    return text


@pytest.fixture(scope="module")
def client(airlock):
    """A guest that has the libraries of this test run."""
    return Sandbox(airlock, "--copy", f"{ROOT}/build/guest-clients:/usr/lib/python3/dist-packages")


@pytest.fixture(scope="module")
def grpc_server(lab):
    command = [sys.executable, ROOT / "tests/lab/grpc_server.py", MODERN, lab.authority.key, lab.authority.certificate]
    with lab.network.in_world():
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
    with server:
        assert server.stdout.readline() == b"ready\n"
        yield
        server.kill()


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_each_side_negotiates_its_own_version(client, modern, world, version):
    client.policy("--allow", "h2.example.com", "--allow", "api.example.com")
    script = f"""get() {{ {CURL} -sSf --http{version} "$@"; }}
        get -o /dev/null -w '%{{http_version}}\\n' https://api.example.com/
        head -c 3000000 /dev/urandom > /tmp/body; sha256sum < /tmp/body | cut -c-64
        get --data-binary @/tmp/body -b 'a=1; b=2' https://h2.example.com/
        get -T - https://h2.example.com/ < /tmp/body
        get -X POST https://h2.example.com/
        get https://h2.example.com/bytes | sha256sum | cut -c-64
        get -I -o /dev/null -w '%{{http_code}}' https://h2.example.com/"""
    near, sent, *replies, received, head = client.sh(script).splitlines()
    sized, chunked, empty = map(json.loads, replies)
    assert (near, sized["version"], head) == (version, "2", "200")
    assert (sized["digest"], chunked["digest"], empty["digest"]) == (sent, sent, hashlib.sha256().hexdigest())
    assert sized["headers"]["cookie"] == "a=1; b=2"
    assert received == hashlib.sha256(bytes(range(256)) * 20_000).hexdigest()
    aborted = client.attempt(f"curl -sS --http{version} -m 30 https://h2.example.com/abort")
    assert aborted.returncode not in (0, 28), aborted


def test_many_streams_share_one_connection_on_each_side(client, modern):
    client.policy("--allow", "h2.example.com")
    client.sh("curl -sSf https://h2.example.com/; curl -sSf -Z --parallel-max 20 'https://h2.example.com/[1-100]'")
    assert (len(modern.requests), len({request["client"] for request in modern.requests})) == (101, 1)


def test_every_stream_is_judged_by_itself(client, world):
    client.policy("--allow", "GET api.example.com/public/**", "--allow", "neighbour.example.com")
    streams = """
import h2.config, h2.connection, h2.events, socket, ssl
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
stream = context.wrap_socket(socket.create_connection(("api.example.com", 443)), server_hostname="api.example.com")
settings = h2.config.H2Configuration(validate_outbound_headers=False, normalize_outbound_headers=False)
connection = h2.connection.H2Connection(settings)
connection.initiate_connection()
usual = {":method": "GET", ":scheme": "https", ":authority": "api.example.com", ":path": "/public/a"}
for change in [{}, {":authority": "neighbour.example.com"}, {"host": "neighbour.example.com"}, {":scheme": "http"},
               {":path": "/public/../private"}, {":method": "PUT"}, {"x": "a\\r\\nHost: neighbour.example.com"},
               {"transfer-encoding": "chunked"}, {"content-length": "5"}, {f"x{n}": "y" for n in range(300)}, {}]:
    number = connection.get_next_available_stream_id()
    connection.send_headers(number, list((usual | change).items()), end_stream=True)
    outcome = None
    while not outcome:
        stream.sendall(connection.data_to_send())
        for event in connection.receive_data(stream.recv(65536)):
            if isinstance(event, h2.events.ResponseReceived):
                outcome = dict(event.headers)[b":status"].decode()
            elif isinstance(event, h2.events.StreamReset) and event.stream_id == number:
                outcome = outcome or "reset"
    print(outcome)"""
    assert client.python(streams).split() == ["200", "403", "400", "403", "403", "403", *["reset"] * 4, "200"]
    assert [request.target for request in world.shared.requests] == ["/public/a"] * 2


@pytest.mark.usefixtures("grpc_server")
def test_grpc_streams_both_ways_with_trailers(client, value):
    client.policy("--secret", "KEY", "--allow", "grpc.example.com:50052", "--deny", "grpc.example.com/lab/Denied")
    calls = """
import grpc, json, os, queue
for channel in (grpc.secure_channel("grpc.example.com:50051", grpc.ssl_channel_credentials()),
                grpc.insecure_channel("grpc.example.com:50052")):
    reply, call = channel.unary_unary("/lab/Who").with_call(b"", metadata=[("authorization", os.environ["KEY"])])
    report = {"reply": reply.decode(), "trailer": dict(call.trailing_metadata())["seen"], "heard": []}
    words = queue.Queue()
    answers = channel.stream_stream("/lab/Shout")(iter(words.get, None))
    # The first ends as the secret begins, and must not be held back for that.
    for word in (b"at", b"b" * 1_000_000, b""):
        words.put(word)
        report["heard"].append(next(answers) == word.upper())
    words.put(None)
    report["end"] = [list(answers), answers.code().name]
    for method in ("Refuse", "Denied"):
        error = channel.unary_unary(f"/lab/{method}").future(b"").exception()
        report[method] = [error.code().name, error.details()]
    print(json.dumps(report))"""
    placeholder = client.sh("printf %s $KEY")
    secure, clear = map(json.loads, client.python(calls).splitlines())
    assert (secure["reply"], secure["trailer"]) == (placeholder[: len(value)], placeholder)
    assert clear["reply"] == placeholder
    for report in (secure, clear):
        assert (report["heard"], report["end"]) == ([True] * 3, [[], "OK"])
        assert report["Refuse"] == ["NOT_FOUND", "no such thing"]
        assert (report["Denied"][0], "denies it" in report["Denied"][1]) == ("PERMISSION_DENIED", True)
    assert [record["secrets"] for record in client.audit("request") if record["path"] == "/lab/Who"] == [["KEY"], []]


WEBSOCKET = """
import os, sys
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
try:
    with connect(sys.argv[1], additional_headers={"Authorization": os.environ.get("KEY", "none")}, max_size=None) as ws:
        print(ws.recv())
        for message in ("that", b"x" * 300_000, ""):
            ws.send(message)
            assert ws.recv(60) == message
        assert ws.ping().wait(60)
    print(ws.close_code)
except InvalidStatus as refusal:
    print(refusal.response.status_code)"""


def test_a_websocket_carries_a_secret_but_not_its_echo(client, modern, value):
    client.policy("--secret", "KEY")
    mask = client.sh("printf %s $KEY")[: len(value)]
    assert client.python(WEBSOCKET, "wss://h2.example.com/chat").split() == [mask, "1000"]
    assert modern.requests[0]["headers"]["authorization"] == value


def test_an_upgrade_needs_the_policy_and_both_ends(client, modern, world):
    rules = ["GET h2.example.com", "WEBSOCKET h2.example.com/chat", "api.example.com"]
    client.policy(*(word for rule in rules for word in ("--allow", rule)))
    assert client.python(WEBSOCKET, "wss://h2.example.com/other") == "403\n"
    assert modern.requests == []
    assert client.python(WEBSOCKET, "ws://h2.example.com/chat").split() == ["none", "1000"]

    # The origin answers 200, so what follows is another request, and not a tunnel's bytes.
    upgrade = "GET / HTTP/1.1\\r\\nHost: api.example.com\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n"
    smuggled = "GET / HTTP/1.1\\r\\nHost: neighbour.example.com\\r\\n\\r\\n"
    replies = client.sh(f"exec 3<>/dev/tcp/api.example.com/80; printf '{upgrade}{smuggled}' >&3; cat <&3")
    assert [line.split()[1] for line in replies.splitlines() if line.startswith("HTTP/")] == ["200", "403"]
    client.curl("--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: other' https://api.example.com/")
    assert [request.headers["Upgrade"] for request in world.shared.requests] == ["websocket", None]


@pytest.mark.slow
def test_a_tcp_rule_opens_one_name_and_port_and_lasts_across_a_fork(create, world):
    sandbox = create("--allow", "tcp://db.example.com:5432", "--allow", "tcp://intranet.example.com:5432")
    address = sandbox.sh("getent ahostsv4 db.example.com").split()[0]
    assert (address.startswith("198.19."), world.dns.queries) == (True, [])
    assert sandbox.python(TALK, "db.example.com", "5432") == "ready\nping\n"
    assert sandbox.fork()[0].python(TALK, address, "5432") == "ready\nping\n"
    assert world.shared.connections == 2
    assert sandbox.curl("https://db.example.com/")[0] == 403
    for host in (SHARED, "intranet.example.com"):
        assert sandbox.python(TALK, host, "5432") == "closed\n"
    assert (world.shared.connections, world.private.connections) == (2, 0)
    tunnel = sandbox.audit("connection")[0]
    expected = {
        "host": "db.example.com",
        "protocol": "tcp",
        "verdict": "allowed",
        "bytes_sent": 4,
        "bytes_received": 10,
    }
    assert tunnel.items() >= expected.items()


def test_a_range_opens_addresses_but_names_keep_their_rules(client, world, token):
    client.policy("--allow", "198.51.100.0/24:*", "--secret", "TOKEN", "--deny", "neighbour.example.com")
    assert client.python(TALK, SHARED, "5432") == "ready\nping\n"
    assert client.curl(f"http://{SHARED}/") == (200, f"hello from {SHARED}\n")
    client.sh('curl -sSf -H "Authorization: $TOKEN" https://api.example.com/')
    assert world.shared.requests[-1].headers["Authorization"] == token
    for scheme, port in [("https", 443), ("http", 80)]:
        assert (
            client.curl(f"--resolve neighbour.example.com:{port}:{SHARED} {scheme}://neighbour.example.com/")[0] == 403
        )
    assert client.curl(f"http://{FORBIDDEN}/")[0] == 403
    client.policy("--allow", "0.0.0.0/0", "--allow", PRIVATE, "--deny", FORBIDDEN, "--allow", "evil.example.net")
    for host in (PRIVATE, FORBIDDEN, "evil.example.net"):
        assert client.curl(f"http://{host}/")[0] != 200
    assert client.curl(f"-k https://{SHARED}:8443/")[0] == 403
    assert world.forbidden.connections + world.private.connections == 0


def test_passthrough_shows_the_origins_own_certificate_and_still_checks_the_name(client, world):
    client.policy("--allow", "tls://api.example.com")
    client.write("/tmp/pinned.pem", world.authority.root.read_text())
    pinned = "--cacert /tmp/pinned.pem --capath /nonexistent"
    assert client.curl(f"{pinned} --resolve api.example.com:443:{FORBIDDEN} https://api.example.com/")[0] == 200
    assert client.curl(f"--resolve neighbour.example.com:443:{SHARED} https://neighbour.example.com/")[0] == 403
    assert client.curl("http://api.example.com/")[0] == 403
    assert (world.shared.connections, world.forbidden.connections) == (1, 0)
    eventually(lambda: [record for record in client.audit("connection") if record["protocol"] == "tls"])
    assert "weaker" in client.airlock("policy", "show", client.id)
    assert "weaker" in client.airlock("policy", "explain", client.id, "GET", "https://api.example.com/")
    client.policy("--add", "--deny", "api.example.com/admin/**")
    assert client.curl("https://api.example.com/admin")[0] == 403
