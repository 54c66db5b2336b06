"""OpenSSH's own client, scp, sftp and rsync, against a sandbox that has no sshd."""

import os
import socket
import subprocess

import pytest

from support import Sandbox, Terminal, eventually, new_repository, processes, with_own_home

ECHO_SERVER = """exec perl -MIO::Socket::INET -e '
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:7000", Listen => 5);
while ($client = $server->accept) { print $client uc while <$client>; close $client }'"""


class Client:
    """Its programs get none of Airlock's variables, as when an editor starts them."""

    def __init__(self, airlock, home):
        self.user, self.home = with_own_home(airlock, home), home
        self.user("ssh-config")
        self.options = ["-F", str(home / ".ssh/config")]
        self.env = {"PATH": os.environ["PATH"], "TERM": "xterm"}

    def attempt(self, program, *arguments, **options):
        own = ["-e", f"ssh -F '{self.options[1]}'"] if program == "rsync" else self.options
        options = {"capture_output": True, "text": True, "input": "", "timeout": 120} | options
        return subprocess.run([program, *own, *arguments], env=self.env, cwd=self.home, **options)

    def __call__(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def popen(self, *arguments, **options):
        return subprocess.Popen(["ssh", *self.options, *arguments], env=self.env, **options)


@pytest.fixture(scope="module")
def box(airlock, tmp_path_factory):
    return Sandbox(
        airlock,
        "--name",
        "Box",
        "--user",
        "user",
        "--repo",
        new_repository(tmp_path_factory.mktemp("ssh") / "app"),
        "--env",
        "GREETING=hello there",
    )


@pytest.fixture
def client(airlock, box, tmp_path):
    return Client(airlock, tmp_path / "my 100% home")


@pytest.mark.quick
def test_a_command_has_the_environment_of_exec_and_its_own_streams_and_status(client, box):
    listing = "env | grep -v -e ^_= -e ^SHLVL= | sort"
    assert client("ssh", "-A", "-o", "SetEnv=LEAK=1", "Box.airlock", listing) == box.sh(listing)
    done = client.attempt("ssh", "root@Box.airlock", "id -un; cat >&2; exit 7", input="typed")
    assert (done.returncode, done.stdout, done.stderr) == (7, "root\n", "typed")
    data = os.urandom(6 << 20)
    assert client("ssh", "Box.airlock", "cat", input=data, text=False) == data
    assert client.user("ssh", box.id, "--", "echo $GREETING") == "hello there\n"
    assert "no sandbox" in client.attempt("ssh", "none.airlock", "true").stderr


def test_a_terminal_is_resized_and_is_hung_up_with_its_client(client, box):
    with Terminal(client, "Box.airlock") as terminal:
        terminal.expect("$ ")
        terminal.type("stty size; echo $TERM-$((6 * 7))\r")
        assert "24 80" in terminal.expect("xterm-42")
        terminal.resize(30, 100)
        terminal.type(
            "until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; sh -c 'echo re$((1))sized; exec cat'\r"
        )
        terminal.expect("re1sized")
        terminal.type("\x03")
        terminal.expect("$ ")
        # Neither a signal nor a Ctrl-D ends this shell. Only the loss of its terminal does.
        terminal.type("trap '' HUP; set -o ignoreeof; echo de$((1))af\r")
        terminal.expect("de1af")
    eventually(lambda: "running" not in box.airlock("ps", box.id))


def test_sftp_scp_and_rsync(client, box):
    (client.home / "tree/inner").mkdir(parents=True)
    data = os.urandom(3 << 20)
    (client.home / "tree/inner/a file").write_bytes(data)
    client("scp", "-r", "tree", "Box.airlock:~/copied")
    client("rsync", "-a", "Box.airlock:~/copied/", "synced")
    client("rsync", "-a", "synced/", "Box.airlock:~/again")
    client("sftp", "-b", "-", "Box.airlock", input="rename again moved\nget 'moved/inner/a file' back\n")
    assert (client.home / "back").read_bytes() == data
    assert box.sh("stat -c %U ~/copied ~/moved") == "user\nuser\n"


def test_ports_are_forwarded_only_to_the_sandboxs_loopback_and_nothing_listens(client, box):
    server = box.detach(ECHO_SERVER)
    path = f"/proc/self/fd/{(folder := os.open(client.home, os.O_PATH))}/forward"
    with client.popen("-N", "-L", "./forward:localhost:7000", "Box.airlock", cwd=client.home) as ssh:

        def echo():
            with socket.socket(socket.AF_UNIX) as connection:
                if connection.connect_ex(path) != 0:
                    return None
                connection.sendall(b"shout\n")
                connection.shutdown(socket.SHUT_WR)
                try:
                    return connection.makefile().read()
                except ConnectionResetError:
                    return None

        try:
            assert [eventually(echo), eventually(echo)] == ["SHOUT\n"] * 2
            (proxy,) = [pid for pid, (_, argv) in processes().items() if "--stdio" in argv]
            assert f"pid={proxy}," not in subprocess.check_output(["ss", "-lnp", "-A", "tcp,unix"], text=True)
        finally:
            ssh.terminate()
    os.close(folder)
    box.airlock("kill", box.id, server)
    assert "own localhost" in client.attempt("ssh", "-W", "example.com:80", "Box.airlock").stderr
    assert "7001" in client.attempt("ssh", "-W", "localhost:7001", "Box.airlock").stderr
    assert (
        client.attempt(
            "ssh", "-o", "ExitOnForwardFailure=yes", "-R", "7002:localhost:1", "Box.airlock", "true"
        ).returncode
        == 255
    )
    eventually(lambda: not [argv for _, argv in processes().values() if {"--stdio", "__tunnel"} & set(argv)])


@pytest.mark.host_only
def test_a_remote_daemon_and_a_pinned_key(airlock, box, tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / "dotfile").write_text("Host other\n  User me\n")
    (tmp_path / ".ssh/config").symlink_to(tmp_path / "dotfile")
    remote = airlock.with_key()
    client = Client(remote, tmp_path)
    assert remote.env["AIRLOCK_API_KEY"] not in client.user("ssh-config")
    assert (tmp_path / "dotfile").read_text().splitlines()[1:] == ["Host other", "  User me"]
    assert client("ssh", "Box.airlock", "echo $GREETING") == "hello there\n"
    assert [record for record in box.audit("command") if record["action"] == "exec"][-1]["actor"].startswith("key:")

    (tmp_path / ".config/airlock/ssh/host_key").unlink()
    subprocess.run(
        ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / ".config/airlock/ssh/host_key"], check=True
    )
    assert "Host key verification failed" in client.attempt("ssh", "Box.airlock", "true").stderr
    eventually(lambda: not [argv for _, argv in processes().values() if "--stdio" in argv])
