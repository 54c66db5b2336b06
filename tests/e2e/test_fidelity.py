"""HTTP and DNS mean through the gateway what they mean without it, and what it refuses explains itself."""

import socket
import struct
from pathlib import Path

import pytest

from lab.network import run_ip
from support import CURL, Sandbox, eventually

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

URL = "https://api.example.com"
SEND = """
import socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as stream:
    stream.sendall(bytes.fromhex(sys.argv[3]))
    try:
        print(stream.makefile("rb").read().decode())
    except ConnectionResetError:
        print("reset")"""
ASK = """
import socket, struct, sys
for question in sys.argv[1:]:
    name, kind, way = question.split()
    wire = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = bytes.fromhex("000101000001000000000000") + wire + struct.pack("!BHH", 0, int(kind), 1)
    with socket.socket(type=socket.SOCK_STREAM if way == "tcp" else socket.SOCK_DGRAM) as client:
        client.connect(("198.18.0.1", 53))
        client.send(struct.pack("!H", len(query)) * (way == "tcp") + query)
        print(client.recv(9000)[2 * (way == "tcp"):].hex())"""


@pytest.fixture(scope="module")
def box(airlock, token):
    rules = ["api.example.com", "h2.example.com", "github.com", "tcp://db.example.com:5432"]
    asked = ["--ask", "tcp://git.example.com:22"]
    return Sandbox(airlock, "--secret", "TOKEN", *asked, *(word for rule in rules for word in ("--allow", rule)))


def send(box, host, port, data):
    return box.python(SEND, host, str(port), data.hex())


def test_old_clients_are_understood(box, world):
    assert box.curl(f"--http1.0 {URL}/") == (200, "hello from api.example.com\n")
    request = b"\r\nGET / HTTP/1.1\r\nHost: github.com\r\nConnection: close\r\n\r\n"
    assert send(box, "github.com", 80, request).startswith("HTTP/1.1 200")


def test_a_method_override_is_refused(box, world):
    assert box.curl(f"-d a -H 'X-HTTP-Method-Override: GET' {URL}/")[0] == 403
    assert world.shared.requests == []
    assert box.curl(f"-d a -H 'X-HTTP-Method-Override: POST' {URL}/")[0] == 200


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
def test_a_reply_that_was_cut_off_never_looks_whole(box, world, version):
    endless = b"HTTP/1.1 200 OK\r\n\r\nthe start\n".hex()
    fetch = f"{CURL} -sS {version}"
    assert box.sh(f"{fetch} 'https://github.com/raw?hex={endless}&close_tls=1'") == "the start\n"
    for url in (f"https://github.com/raw?hex={endless}", "https://github.com/abort", "http://github.com/abort"):
        assert box.attempt(f"{fetch} '{url}'").returncode != 0, url


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_interim_replies_are_passed_on_but_from_a_secrets_host_without_headers(box, world, modern, version):
    replies = b"HTTP/1.1 102 Busy\r\n\r\nHTTP/1.1 103 Hint\r\nLink: </early>\r\n\r\nHTTP/1.1 204 Done\r\n\r\n"
    for host in ("github.com", "api.example.com"):
        heads = box.sh(f"{CURL} -sS -D - {version} https://{host}/raw?hex={replies.hex()}")
        assert [line.split()[1] for line in heads.splitlines() if line.startswith("HTTP/")] == ["102", "103", "204"]
        assert ("</early>" in heads) == (host == "github.com")
    hinted = box.sh(f"{CURL} -sS -D - {version} https://h2.example.com/hints")
    assert ("</style.css>" in hinted) == (version == "--http2")


def test_an_origin_can_refuse_a_body_before_it_is_sent_or_ignore_the_question(box, world):
    upload = f"head -c 300K /dev/zero > /tmp/body; {CURL} -sS --http1.1 -T /tmp/body -o /dev/null -m 60 "
    upload += "-H 'Expect: 100-continue' --expect100-timeout 100 -w '%{http_code} %{size_upload}' https://github.com"
    results = [box.sh(f"{upload}/{path}") for path in ("no-room", "digest", "deaf")]
    assert results == ["413 0", "200 307200", "200 307200"]


def test_records_of_other_types_are_looked_up_only_for_allowed_names(box, world):
    service = struct.pack("!3H", 0, 5, 27017) + b"\2db\7example\3com\0"
    texts = [bytes([200]) + bytes([letter]) * 200 for letter in b"ab"] + [b"\x2a" + b"c" * 42]
    world.dns.raw_records |= {
        ("_mongodb._tcp.db.example.com", 33): [service],
        ("db.example.com", 16): [b"\x0aauthSource"],
        ("github.com", 15): [b"\0\x0a\4mail\4test\0"],
        ("github.com", 16): texts,
    }
    questions = ["_mongodb._tcp.db.example.com 33 udp", "db.example.com 16 udp", "github.com 15 udp"]
    srv, txt, mx, long = map(bytes.fromhex, box.python(ASK, *questions, "github.com 16 tcp").split())
    assert (service[:6] in srv, b"authSource" in txt, b"\4mail" in mx, long[7]) == (True, True, True, 3)

    world.dns.queries.clear()
    hidden = ["_data._tcp.db.example.com 33 udp", "_mongodb._tcp.evil.example.net 33 udp", "git.example.com 16 udp"]
    assert [bytes.fromhex(reply)[7] for reply in box.python(ASK, *hidden).split()] == [0, 0, 0]
    (child,) = box.fork()
    child.policy("--allow", "*")
    assert bytes.fromhex(child.python(ASK, "github.com 15 udp"))[7] == 0
    assert world.dns.queries == []


@pytest.mark.skipif(not Path("/proc/sys/net/ipv6").exists(), reason="this kernel has no IPv6")
def test_a_name_with_many_ipv4_addresses_is_also_tried_over_ipv6(box, world):
    run_ip("address add 2001:db8::1/64 dev uplink nodad")
    with world.network.in_world():
        run_ip("address add 2001:db8::10/64 dev downlink nodad")
        world.shared.serve(socket.create_server(("2001:db8::10", 80), family=socket.AF_INET6))
    # The lab has no route to these.
    world.dns.raw_records[("github.com", 1)] = [socket.inet_aton(f"198.51.100.{200 + n}") for n in range(8)]
    world.dns.records["github.com"] = "2001:db8::10"
    assert box.curl("http://github.com/")[0] == 200


@pytest.mark.parametrize(
    ("host", "port", "greeting"),
    [
        ("github.com", 22, b"SSH-2.0-OpenSSH_9.2\r\n"),
        ("api.example.com", 5432, struct.pack("!II", 8, 80877103)),
        ("evil.example.net", 5672, b"AMQP\0\0\x09\x01"),
        ("github.com", 3306, b""),
    ],
)
def test_another_protocol_is_recorded_with_its_host_and_the_rule_to_add(airlock, box, world, host, port, greeting):
    send(box, host, port, greeting)
    (record,) = eventually(lambda: [each for each in box.audit("connection") if each["port"] == port])
    assert (record["host"], record["verdict"]) == (host, "denied")
    assert record["reason"].endswith(f"--allow tcp://{host}:{port}")
    assert f"tcp://{host}:{port}" in airlock("policy", "suggest", box.id)


@pytest.mark.parametrize("rule", ["localhost", "http://LOCALHOST:3000", "tcp://db.localhost:5432", "127.0.0.1:8080"])
def test_a_rule_for_localhost_is_refused_with_the_reason(airlock, box, rule):
    for command in (["create", "--allow", rule], ["policy", "set", box.id, "--add", "--ask", rule]):
        result = airlock.attempt(*command)
        assert (result.returncode, "localhost is the sandbox itself" in result.stderr) == (1, True)
