"""A host whose only way out is a proxy, with a password, an authority of its own and no DNS."""

import socket
import subprocess

import pytest

from lab.airlock import Child
from lab.network import PROXY, SHARED
from lab.world import RECORDS
from support import Sandbox, eventually

pytestmark = pytest.mark.host_only

URL = f"http://staff:pass-word@{PROXY}:3128"


@pytest.fixture
def proxy_log(lab, tmp_path):
    """Runs tinyproxy in the world. As most proxies do, it refuses CONNECT to port 80."""
    (tmp_path / "hosts").write_text("".join(f"{address} {name}\n" for name, address in RECORDS.items()))
    settings = (
        f"Listen {PROXY}\nPort 3128\nBasicAuth staff pass-word\nConnectPort 443\nConnectPort 5432\nLogLevel Connect"
    )
    (tmp_path / "settings").write_text(settings + "\n")
    command = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    with lab.network.in_world(), open(tmp_path / "log", "w") as log:
        proxy = subprocess.Popen([*command, "tinyproxy", "-d", "-c", tmp_path / "settings"], stdout=log)
    with proxy:
        with socket.socket() as probe:
            eventually(lambda: probe.connect_ex((PROXY, 3128)) == 0)
        yield tmp_path / "log"
        proxy.kill()


def test_everything_goes_through_the_proxy(fresh, world, proxy_log):
    fresh.env["HTTPS_PROXY"] = URL
    # A DNS server that never answers.
    with world.network.bind(PROXY, 53, socket.SOCK_DGRAM):
        fresh.serve("--dns", PROXY, "--upstream-ca", str(world.authority.root))
        fresh("secret", "set", "KEY", "--for", "api.example.com", input="the-real-value")
        sandbox = Sandbox(
            fresh, "--secret", "KEY", "--allow", "tcp://db.example.com:5432", "--allow", "api.example.com:8443"
        )
        assert sandbox.curl('-H "Authorization: $KEY" https://api.example.com/')[0] == 200
        assert sandbox.curl("-d body http://api.example.com/plain") == (200, "hello from api.example.com\n")
        assert sandbox.sh("head -1 < /dev/tcp/db.example.com/5432") == "ready\n"
        assert sandbox.curl("https://evil.example.net/")[0] == 403
        assert "the proxy answered 403" in sandbox.curl("https://api.example.com:8443/")[1]
    secure, plain = world.shared.requests
    assert (secure.headers["Authorization"], plain.target, plain.body) == ("the-real-value", "/plain", b"body")
    assert "Proxy-Authorization" not in plain.headers
    log = proxy_log.read_text()
    for request in ("CONNECT api.example.com:443", "POST http://api.example.com/plain", "CONNECT db.example.com:5432"):
        assert request in log
    assert "evil" not in log
    assert "pass-word" not in (fresh.home / "daemon.log").read_text() + fresh("audit", sandbox.id)
    assert "--proxy-any-host" in fresh.attempt("create", "--allow", "*").stderr


@pytest.mark.slow
def test_any_host_needs_consent_and_some_hosts_can_go_direct(fresh, world, proxy_log):
    flags = [*world.serve_flags(), "--proxy", URL, "--no-proxy", "localhost, .wild.example.com"]
    fresh.serve(*flags, "--proxy-any-host")
    sandbox = Sandbox(fresh, "--allow", "*")
    assert [sandbox.curl(f"https://{name}.example.com/")[0] for name in ("api", "wild", "intranet")] == [200, 200, 403]
    assert sandbox.sh("getent ahostsv4 api.example.com").split()[0] == SHARED
    assert [name for name in ("api.", "wild.", "intranet.") if name in proxy_log.read_text()] == ["api."]

    fresh("suspend", sandbox.id)
    fresh.stop()
    fresh.serve(*flags)
    assert sandbox.curl("https://api.example.com/")[0] == 403
    sandbox.policy("--allow", "api.example.com")
    assert sandbox.curl("https://api.example.com/")[0] == 200


@pytest.mark.fake_guests
def test_the_cli_reaches_a_daemon_through_a_proxy(fresh, world, tmp_path):
    certificate, key = world.authority.issue("daemon", ["DNS:airlock.example.com", "IP:127.0.0.1"])
    fresh.serve("--listen", "127.0.0.1:7715", "--tls-cert", certificate, "--tls-key", key)
    remote = fresh.with_key()
    remote.env |= {"AIRLOCK_CA": str(world.authority.root), "HTTPS_PROXY": "http://staff:pass-word@127.0.0.1:3129"}
    # The proxy is not running yet, and a loopback address needs none.
    remote("create", "--name", "direct")

    # Only the proxy can resolve this name.
    remote.env["AIRLOCK_URL"] = "https://airlock.example.com:7715"
    (tmp_path / "hosts").write_text("127.0.0.1 airlock.example.com\n")
    (tmp_path / "settings").write_text("Listen 127.0.0.1\nPort 3129\nBasicAuth staff pass-word\n")
    command = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    with Child([*command, "tinyproxy", "-d", "-c", tmp_path / "settings"], stdout=subprocess.DEVNULL) as proxy:
        eventually(lambda: remote.attempt("ls").returncode == 0)
        assert remote("exec", "direct", "--", "echo", "through") == "through\n"
        for wrong in ("http://staff:a-guess@127.0.0.1:3129", "http://staff:a-guess/@127.0.0.1", "x://staff:a-guess@a"):
            refusal = remote.attempt("ls", env=remote.env | {"HTTPS_PROXY": wrong}).stderr
            assert "cannot reach the daemon at airlock.example.com:7715" in refusal
            assert "a-guess" not in refusal
        proxy.kill()
