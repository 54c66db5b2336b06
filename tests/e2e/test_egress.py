"""Where a root guest's traffic can go. Each refusal is shown beside its allowed twin, so a dead network cannot pass."""

import hashlib

import pytest

from lab.network import DNS, FORBIDDEN, HOST, PRIVATE, SHARED
from support import Sandbox, eventually

pytestmark = pytest.mark.small_trust_store

RULES = [
    "api.example.com",
    "*.wild.example.com",
    "GET,HEAD wild.example.com/public/**",
    "bücher.example.com",
    *(f"{name}.example.com" for name in ("wrong-name", "intranet", "loopback", "wrapped", "own", "unknown")),
]

# Sends each argument after the first as one write, on one connection, and prints all that comes back.
RAW = """
import socket, ssl, sys
name = sys.argv[1]
stream = socket.create_connection(("api.example.com", 443 if name else 80), timeout=60)
if name:
    stream = ssl.create_default_context().wrap_socket(stream, server_hostname=name)
for request in sys.argv[2:]:
    stream.sendall(request.encode("latin-1"))
while data := stream.recv(65536):
    sys.stdout.buffer.write(data)
"""


@pytest.fixture(scope="module")
def box(airlock):
    return Sandbox(airlock, *(word for rule in RULES for word in ("--allow", rule)))


def statuses(reply):
    return [int(line.split()[1]) for line in reply.splitlines() if line.startswith("HTTP/1.1 ")]


def test_an_allowed_host_works_for_ordinary_tools(airlock, world):
    # With the whole trust store, as a user's sandbox has it.
    box = Sandbox(airlock, existing=airlock("create", "--allow", "api.example.com").strip())
    assert box.sh("curl -sSf https://api.example.com/") == "hello from api.example.com\n"
    assert box.curl("http://api.example.com/") == (200, "hello from api.example.com\n")
    strict = """
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://api.example.com/", context=context).status)"""
    assert box.python(strict) == "200\n"
    assert box.sh("""node -e 'require("https").get("https://api.example.com/", r => r.pipe(process.stdout))'""")
    assert [request.tls for request in world.shared.requests] == [True, False, True, True]
    assert box.sh("getent ahostsv4 api.example.com").split()[0] == SHARED
    airlock("rm", box.id)


@pytest.mark.parametrize("url", ["https://evil.example.net/", "http://evil.example.net/"])
def test_another_host_is_refused_with_the_rule_to_add(box, world, url):
    status, body = box.curl(url)
    assert (status, "--allow evil.example.net" in body) == (403, True)
    assert (world.forbidden.connections, world.dns.queries) == (0, [])


@pytest.mark.quick
def test_an_address_grants_nothing(box, world):
    for url in (f"https://{FORBIDDEN}/", f"http://{SHARED}/"):
        status, body = box.curl(url)
        assert (status, "needs a rule of its own" in body) == (403, True)
    assert box.curl(f"-k -H 'Host: api.example.com' https://{SHARED}/")[0] == 403
    assert world.forbidden.connections + world.shared.connections == 0


def test_a_forged_source_address_is_dropped_and_counted(box, world):
    ask = """
import socket, sys
sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sender.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
sender.bind((sys.argv[1], 0))
label = sys.argv[2].encode()
sender.sendto(bytes.fromhex("000101000001000000000000") + bytes([len(label)]) + label
              + b"\\4wild\\7example\\3com\\0\\0\\1\\0\\1", ("198.18.0.1", 53))"""
    before = box.inspect()["network"]["spoofed_packets"]
    box.python(ask, "198.18.1.2", "forged")
    box.python(ask, DNS, "forged")
    box.python(ask, "198.18.0.2", "honest")
    eventually(lambda: world.dns.queries)
    assert set(world.dns.queries) == {"honest.wild.example.com"}
    assert box.inspect()["network"]["spoofed_packets"] == before + 2


def test_a_fragmented_packet_is_dropped_before_the_host_joins_it(box, world):
    ask = """
import socket, struct, sys
label = sys.argv[1].encode()
name = bytes([len(label)]) + label + b"\\4wild\\7example\\3com\\0"
query = bytes.fromhex("000101000001000000000000") + name + bytes.fromhex("00010001")
datagram = struct.pack("!4H", 9999, 53, 8 + len(query), 0) + query
sender = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
for place, piece in [(0x2000, datagram[:24]), (3, datagram[24:])] if label == b"split" else [(0, datagram)]:
    ends = map(socket.inet_aton, ("198.18.0.2", "198.18.0.1"))
    header = struct.pack("!BBHHHBBH4s4s", 0x45, 0, 0, 7, place, 64, 17, 0, *ends)
    sender.sendto(header + piece, ("198.18.0.1", 0))"""
    for label in ("split", "whole"):
        box.python(ask, label)
    eventually(lambda: world.dns.queries)
    assert set(world.dns.queries) == {"whole.wild.example.com"}


def test_the_guests_idea_of_dns_grants_nothing(box, world):
    assert box.curl(f"--resolve api.example.com:443:{FORBIDDEN} https://api.example.com/")[0] == 200
    assert box.curl(f"--resolve evil.example.net:443:{SHARED} https://evil.example.net/")[0] == 403
    assert (len(world.shared.requests), world.forbidden.connections) == (1, 0)


def test_a_name_does_not_open_its_neighbours(box, world):
    for version in ("--http1.1", "--http2"):
        assert box.curl(f"{version} https://neighbour.example.com/")[0] == 403
        assert box.curl(f"{version} -H 'Host: neighbour.example.com' https://api.example.com/")[0] == 403
        assert box.curl(f"{version} -H 'Host: api.example.com' https://neighbour.example.com/")[0] == 403
        assert box.curl(f"{version} -H 'Host: a.b.wild.example.com' https://api.example.com/")[0] == 403
    assert box.curl("--http1.1 --request-target https://neighbour.example.com/ https://api.example.com/")[0] == 403
    assert world.shared.connections == 0
    for name in ("api.example.com", ""):
        requests = [f"GET / HTTP/1.1\r\nHost: {host}.example.com\r\n\r\n" for host in ("api", "neighbour")]
        assert statuses(box.python(RAW, name, *requests)) == [200, 403]
    assert {request.headers["Host"] for request in world.shared.requests} == {"api.example.com"}


def test_rerouting_headers_are_removed(box, world):
    names = ["X-Forwarded-Host", "X_Forwarded_Host", "Forwarded", "X-Original-URL", "X-Kept"]
    assert box.curl(" ".join(f"-H '{name}: x'" for name in names) + " https://api.example.com/")[0] == 200
    assert [name for name in names if name in world.shared.requests[0].headers] == ["X-Kept"]


def test_the_origins_certificate_is_checked(box, world):
    status, body = box.curl("https://wrong-name.example.com/")
    assert (status, "hostname mismatch" in body, world.shared.requests) == (502, True, [])


def test_an_origin_with_an_unknown_authority_is_refused(fresh, world):
    fresh.serve("--dns", DNS)
    status, body = Sandbox(fresh, "--allow", "api.example.com").curl("https://api.example.com/")
    assert (status, "certificate was refused" in body, world.shared.requests) == (502, True, [])


def test_a_name_that_is_not_admitted_is_never_looked_up(box, world):
    ask = """
import socket, struct, sys
for name in sys.argv[2:]:
    wire = b"".join(bytes([len(label)]) + label.replace("~", ".").encode() for label in name.split("."))
    for kind in (1, 28, 16, 15, 2, 65, 255):
        query = bytes.fromhex("000101000001000000000000") + wire + struct.pack("!BHH", 0, kind, 1)
        for transport in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
            with socket.socket(socket.AF_INET, transport) as client:
                client.connect((sys.argv[1], 53))
                client.send(struct.pack("!H", len(query)) * (transport == socket.SOCK_STREAM) + query)
                reply = client.recv(1500)
                if kind == 1:
                    print(socket.inet_ntoa(reply[-4:]))"""
    names = ["data.evil.example.net", "data.api.example.com", "xwild.example.com", "api~example.com"]
    assert box.python(ask, DNS, *names).split() == ["198.18.2.1"] * 8
    assert world.dns.queries == []
    assert box.python(ask, DNS, "API.example.com").split() == [SHARED] * 2
    assert set(world.dns.queries) == {"api.example.com"}


@pytest.mark.parametrize(
    ("name", "kind"),
    [("intranet", "private"), ("loopback", "loopback"), ("wrapped", "wrapped in IPv6"), ("own", "this host")],
)
def test_special_addresses_are_refused(box, world, name, kind):
    status, body = box.curl(f"https://{name}.example.com/")
    assert (status, kind in body, world.private.connections) == (403, True, 0)


def test_an_address_is_classified_at_each_dial(box, world):
    assert box.curl("https://api.example.com/")[0] == 200
    world.dns.records["api.example.com"] = PRIVATE
    world.shared.hang_up()
    assert box.curl("https://api.example.com/")[0] == 403
    assert world.private.connections == 0


def test_a_private_address_needs_both_the_operator_and_a_rule(fresh, world):
    fresh.serve(
        *world.serve_flags(), "--allow-private", f"{PRIVATE}/32", "--allow-private", HOST, "--listen", f"{HOST}:7700"
    )
    sandbox = Sandbox(fresh, "--allow", "intranet.example.com", "--allow", "own.example.com:7700")
    assert sandbox.curl(f"http://{PRIVATE}/")[0] == 403
    assert "daemon's own port" in sandbox.curl("http://own.example.com:7700/v1/daemon")[1]
    assert sandbox.curl("http://198.18.1.2:7000/")[0] == 403
    assert world.private.connections == 0
    assert sandbox.curl("https://intranet.example.com/")[0] == 200


def test_names_and_ports_are_matched_exactly(box, world):
    for host in ("API.Example.COM", "api.example.com.", "a.b.wild.example.com", "xn--bcher-kva.example.com"):
        assert box.curl(f"https://{host}/") == (200, f"hello from {host.lower().rstrip('.')}\n")
    world.reset()
    for host in ("wild.example.com", "xwild.example.com", "api.example.com.evil.example.net"):
        assert box.curl(f"https://{host}/")[0] == 403
    status, body = box.curl("https://api.example.com:8443/")
    assert (status, "--allow api.example.com:8443" in body, world.shared.connections) == (403, True, 0)


def test_a_name_that_does_not_resolve_says_so(box):
    status, body = box.curl("https://unknown.example.com/")
    assert (status, "cannot resolve unknown.example.com" in body) == (502, True)


def test_other_protocols_fail_at_once(box, world):
    probe = """
import socket, sys
def outcome(family, kind, protocol, address, payload=b"x"):
    with socket.socket(family, kind, protocol) as client:
        client.settimeout(30)
        client.setsockopt(socket.SOL_IP, 11, 1)  # IP_RECVERR: raw sockets report ICMP errors only with it.
        try:
            client.connect(address)
            client.send(payload)
            return client.recv(100)
        except OSError as error:
            return type(error).__name__
for _ in range(20):
    print(outcome(socket.AF_INET, socket.SOCK_DGRAM, 0, (sys.argv[1], 443)))
print(outcome(socket.AF_INET, socket.SOCK_RAW, 1, (sys.argv[1], 0), bytes.fromhex("0800f7ff00000000")))
print(outcome(socket.AF_INET6, socket.SOCK_STREAM, 0, ("2001:db8::1", 443)))"""
    with world.network.bind(SHARED, 443, kind=2) as quic:
        assert box.python(probe, SHARED).split() == ["ConnectionRefusedError"] * 21 + ["OSError"]
        quic.setblocking(False)
        with pytest.raises(BlockingIOError):
            quic.recv(1)
    status, reply = box.curl("-i https://api.example.com/")
    assert (status, "alt-svc" in reply.lower()) == (200, False)


@pytest.mark.quick
def test_the_path_that_is_judged_is_the_path_that_is_sent(box, world):
    def get(path, options=""):
        return box.curl(f"{options} --path-as-is 'https://wild.example.com{path}'")[0]

    assert [get(path) for path in ("/public/../private", "/public/%2e%2E/private", "/public%2Fx")] == [403] * 3
    assert [get(path) for path in ("/public/..%2Fprivate", "/public/..;/private", "/public/%252e%252e/x")] == [400] * 3
    assert get("/public/x", "-X DELETE") == 403
    assert [get("/private/../public/./a?q=../b"), get("/public/a%2Fb")] == [200, 200]
    assert [request.target for request in world.shared.requests] == ["/public/a?q=../b", "/public/a%2Fb"]


@pytest.mark.parametrize(
    "rest",
    [
        "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        "Host: neighbour.example.com\r\n\r\n",
        "X: a\nHost: neighbour.example.com\r\n\r\n",
    ],
)
def test_ambiguous_requests_are_refused(box, world, rest):
    assert statuses(box.python(RAW, "", "POST / HTTP/1.1\r\nHost: api.example.com\r\n" + rest)) == [400]
    assert world.shared.connections == 0


def test_what_is_not_http_is_never_passed_through(box, world):
    assert statuses(box.python(RAW, "api.example.com", "SSH-2.0-client\r\n")) == [400]
    assert statuses(box.python(RAW, "", "CONNECT api.example.com:80 HTTP/1.1\r\nHost: api.example.com\r\n\r\n")) == [
        403
    ]
    assert statuses(box.python(RAW, "", "GET / HTTP/1.1\r\nX: " + "x" * 70_000)) == [431]
    assert world.shared.connections == 0
    switch = b"HTTP/1.1 101 Switching Protocols\r\n\r\n".hex()
    assert box.curl(f"https://api.example.com/raw?hex={switch}")[0] == 502


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_bodies_pass_whole_in_both_framings(box, world, version):
    script = f"""curl() {{ command curl {version} "$@"; }}
        head -c 5000000 /dev/urandom > /tmp/body; sha256sum < /tmp/body | cut -c-64
        curl -sS --data-binary @/tmp/body https://api.example.com/digest; echo
        curl -sS -T - https://api.example.com/digest < /tmp/body; echo
        curl -sS 'https://api.example.com/bytes?count=5120000' | sha256sum | cut -c-64"""
    sent, sized, chunked, received = box.sh(script).split()
    assert sent == sized == chunked
    assert received == hashlib.sha256(bytes(range(256)) * 20_000).hexdigest()


def test_a_connection_to_the_origin_is_used_again_but_only_for_its_name(box, world):
    box.sh("""curl -sSf https://api.example.com/a https://api.example.com/b --next -I https://api.example.com/c
        curl -sSf --http1.1 https://api.example.com/d""")
    assert (len(world.shared.requests), world.shared.connections) == (4, 1)
    box.sh("curl -sSf https://a.b.wild.example.com/")
    assert world.shared.connections == 2
    world.shared.hang_up()
    assert box.curl("-d x https://api.example.com/")[0] == 200


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_events_arrive_at_once_and_an_abort_looks_like_one(airlock, box, world, version):
    with airlock.popen("exec", box.id, "--", "curl", "-sSN", version, "https://api.example.com/events") as process:
        assert process.stdout.readline() == b"first\n"
        world.shared.go_on.set()
        assert (process.stdout.read(), process.wait()) == (b"second\n", 0)
    aborted = box.attempt(f"curl -sS {version} https://api.example.com/abort")
    assert (aborted.stdout, aborted.returncode in (18, 56, 92)) == ("first\n", True)


def test_with_no_rule_there_is_no_network(create, world):
    assert create().curl("https://api.example.com/")[0] == 403
    assert (world.shared.connections, world.dns.queries) == (0, [])
