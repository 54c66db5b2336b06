"""The config file, the variables and the flags, and the listener's TLS."""

import json
import re
import shutil
import socket
import ssl
import tomllib

import pytest

from lab.airlock import ROOT, Airlock
from support import Sandbox, eventually

pytestmark = pytest.mark.host_only


def configure(airlock, folder, text):
    (folder / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    airlock.env["AIRLOCK_CONFIG"] = str(folder / "config.toml")


@pytest.mark.fake_guests
def test_a_flag_beats_a_variable_which_beats_the_file(fresh, tmp_path):
    configure(fresh, tmp_path, b'\xef\xbb\xbf# From Windows\r\nlisten = "127.0.0.1:7711"\r\n')
    fresh("ls")
    ports = [fresh.url]
    fresh.stop()
    fresh.env["AIRLOCK_LISTEN"] = "127.0.0.1:7712"
    fresh("ls")
    ports.append(fresh.url)
    fresh.stop()
    fresh.serve("--listen", "127.0.0.1:7713")
    assert [url[-4:] for url in [*ports, fresh.url]] == ["7711", "7712", "7713"]


@pytest.mark.fake_guests
def test_a_flag_turns_off_what_the_file_turns_on(fresh, tmp_path):
    configure(fresh, tmp_path, 'require_kvm = true\nengine = "qemu-emulated"')
    assert "rules out" in fresh.attempt("serve").stderr
    fresh.serve("--require-kvm=false")


@pytest.mark.fake_guests
def test_the_file_names_the_state_folder_from_its_own(fresh, tmp_path):
    fresh("policy", "save", "here", "--no-network")
    other = Airlock(tmp_path / "unused")
    del other.env["AIRLOCK_HOME"]
    configure(other, tmp_path, 'home = "home"')
    assert other("policy", "ls", "-q", cwd="/") == "here\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pool = 1\nlisten_on = 1", "config.toml:2: there is no setting 'listen_on'"),
        ("max-running = 1", "write it as max_running"),
        ("[serve]\npool = 1", "there is no setting 'serve'"),
        ("\n\nmax_running = 0", "config.toml:3: max_running: '0' is not a whole number from 1"),
        ("listen = 127.0.0.1:80", "config.toml:1: malformed TOML"),
        ('listen = ["127.0.0.1:80"]', "it must be text"),
        ('require_kvm = "maybe"', "not one of true, false"),
        ('dns = ["192.0.2.53", "resolver"]', "dns: 'resolver' is not an IP address"),
        ('tls_key = "key.pem"', "tls_key needs tls_cert"),
        ('tls_cert = "config.toml"', "is not a chain of PEM certificates"),
        ("pool = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_in_the_file_names_its_line(tmp_path, text, cause):
    airlock = Airlock(tmp_path / "home")
    configure(airlock, tmp_path, text)
    result = airlock.attempt("serve")
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert not airlock.home.exists()


@pytest.mark.fake_guests
def test_the_commented_file_has_every_setting_and_each_example_is_valid(fresh, tmp_path):
    text = (ROOT / "packaging/config.toml").read_text()
    assert tomllib.loads(text) == {}
    examples = re.sub(r"^#(?=\w)", "", text, flags=re.MULTILINE)
    flags = set(re.findall(r"^  --([\w-]+)", fresh("serve", "--help"), re.MULTILINE)) - {"config"}
    assert {name.replace("_", "-") for name in tomllib.loads(examples)} == flags
    other = Airlock(fresh.home)
    configure(other, tmp_path, examples)
    # All have been read by the time that it looks for the first file.
    assert f"{tmp_path}/fullchain.pem" in other.attempt("serve").stderr


def test_tls_carries_the_cli_and_takes_up_a_renewed_certificate(fresh, world, tmp_path):
    def install(name):
        for source, target in zip(world.authority.issue(name, ["IP:127.0.0.1"]), ("cert", "key"), strict=True):
            shutil.copy(source, tmp_path / target)

    def presented():
        context = ssl.create_default_context(cafile=world.authority.root)
        with context.wrap_socket(socket.create_connection(("127.0.0.1", 7714)), server_hostname="127.0.0.1") as stream:
            return stream.getpeercert()["subject"][0][0][1]

    install("first")
    fresh.serve("--listen", "127.0.0.1:7714", "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key")
    remote = fresh.with_key()
    assert "certificate of '127.0.0.1' was refused" in remote.attempt("ls").stderr
    remote.env["AIRLOCK_CA"] = str(world.authority.root)
    for url, cause in [("https://localhost:7714", "was refused"), ("http://127.0.0.1:7714", "without a reply")]:
        assert cause in remote.attempt("ls", env=remote.env | {"AIRLOCK_URL": url}).stderr

    box = Sandbox(remote)
    text = "over TLS " * 500_000
    assert box.sh("cat", input=text) == text
    assert json.loads(remote("env", "e2b", "--json"))["E2B_API_URL"] == "https://127.0.0.1:7714"
    assert remote("port", box.id, "80", "--url").startswith("https://")
    box.detach("python3 -c \"import socket; socket.create_server(('', 81)).accept()[0].send(b'hello')\"")
    eventually(lambda: ":81" in box.sh("ss -ltn"))
    with remote.popen("port", box.id, "0:81") as forwarder:
        port = int(forwarder.stdout.readline().rpartition(b":")[2])
        with socket.create_connection(("127.0.0.1", port)) as stream:
            assert stream.recv(5) == b"hello"
        forwarder.kill()

    assert presented() == "first"
    install("second")
    eventually(lambda: presented() == "second")
