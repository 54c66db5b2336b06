"""What a guest can make its gateway do has bounds, and costs its neighbours nothing."""

import pytest

from support import proc_field

pytestmark = pytest.mark.host_only

# After its refusal the gateway discards input for a while, so no fixed amount is sure to be cut off.
HOG = """
import resource, socket, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
address = socket.gethostbyname("api.example.com")
idle = [socket.create_connection((address, 443)) for _ in range(2000)]
endless = socket.create_connection((address, 80), timeout=60)
endless.sendall(b"GET / HTTP/1.1\\r\\nX: ")
deadline = time.monotonic() + 60
try:
    while time.monotonic() < deadline:
        endless.sendall(b"x" * 100_000)
    print("never cut off", flush=True)
except ConnectionError:
    print("cut off", flush=True)
sys.stdin.read()"""


def cpu_ticks(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))


@pytest.mark.slow
def test_idle_connections_and_an_endless_header_use_nothing_that_is_shared(airlock, create, world):
    hog, neighbour = create("--allow", "api.example.com"), create("--allow", "api.example.com")
    with airlock.popen("exec", hog.id, "--", "python3", "-c", HOG, stdin=-1) as process:
        assert process.stdout.readline() == b"cut off\n"
        busy = [hog.pid_of("airlock-gateway"), hog.pid_of("airlock-shim")]
        before = sum(map(cpu_ticks, busy))
        assert [neighbour.curl("https://api.example.com/")[0] for _ in range(3)] == [200] * 3
        assert sum(map(cpu_ticks, busy)) - before <= 5
        assert proc_field(busy[0], "status", "VmHWM") < 64 * 1024
        assert hog.curl("https://api.example.com/")[0] == 200
    assert world.shared.connections == 2


@pytest.mark.slow
def test_certificates_are_minted_at_a_bounded_rate(create):
    sandbox = create("--allow", "api.example.com")
    assert sandbox.curl("https://api.example.com/")[0] == 200
    # It sends a ready-made hello, since an emulated CPU could not finish handshakes fast enough.
    hellos = """
import socket, ssl
incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
try:
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(incoming, outgoing, server_hostname="nXXXX.test").do_handshake()
except ssl.SSLWantReadError:
    hello = outgoing.read()
for n in range(3000):
    with socket.create_connection(("198.18.2.1", 443)) as stream:
        stream.sendall(hello.replace(b"XXXX", b"%04d" % n))
        if stream.recv(1) != b"\\x16":
            print(n)
            break"""
    assert 990 <= int(sandbox.python(hellos)) < 3000


def test_flows_are_capped(create, world):
    sandbox = create("--ask", "api.example.com")
    flood = """
import resource, select, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
streams, ready = [socket.create_connection(("198.18.2.1", 80)) for _ in range(2049)], select.poll()
for stream in streams:
    stream.sendall(b"GET / HTTP/1.1\\r\\nHost: api.example.com\\r\\n\\r\\n")
    ready.register(stream, select.POLLIN)
print(*(socket.fromfd(fd, socket.AF_INET, socket.SOCK_STREAM).recv(12).decode() for fd, _ in ready.poll(60_000)))"""
    assert sandbox.python(flood) == "HTTP/1.1 503\n"
    assert len(sandbox.airlock("approvals", "-q").split()) <= 16
