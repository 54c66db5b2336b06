"""A host whose only way out is a proxy, with a password, an authority of its own and no DNS."""

import socket
import subprocess

import pytest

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
