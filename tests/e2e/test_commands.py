"""Commands, through the CLI and through REST."""

import base64
import hashlib
import json
import os
import signal
import subprocess
import termios

import pytest

from support import Terminal, eventually


def output_of(events):
    return b"".join(base64.b64decode(event["base64"]) for event in events if "base64" in event)


@pytest.mark.quick
def test_status_and_both_streams_come_back(box):
    result = box.attempt("echo out; echo err >&2; exit 7")
    assert (result.returncode, result.stdout, result.stderr) == (7, "out\n", "err\n")


def test_arguments_arrive_exactly(airlock, box):
    arguments = [b"", b"two words", b"$(id)", b"[a,b]", b"--", b"-i", b"'\"\\\n", b"\xff\xfe", "é".encode()]
    output = airlock("exec", box.id, "--", "printf", "%s\\0", *arguments, text=False)
    assert output.split(b"\0")[:-1] == arguments


def test_env_workdir_and_user(box):
    assert box.sh("id -u; pwd").split() == ["0", "/root"]
    script = "id -un; pwd; echo $HOME $A; sudo id -u; echo own > /dev/stdout"
    result = box.attempt(script, "--user", "user", "-w", "/tmp", "-e", "A=b=c")
    assert (result.stdout.split(), result.stderr) == (["user", "/tmp", "/home/user", "b=c", "0", "own"], "")
    assert box.sh("id -u; id -g", "--user", "1234:99").split() == ["1234", "99"]


@pytest.mark.slow
def test_base_template_has_its_tools(box):
    script = """
        python -c 'import venv, pip, ensurepip'; node -e 'require("https")'; test -x "$(command -v npm)"
        git --version; curl --version; ip link; ps; test -s /etc/ssl/certs/ca-certificates.crt
        modprobe veth; grep -c ^veth /proc/modules"""
    assert box.sh(script).splitlines()[-1] == "1"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--", "no-such-program"], 127, "'no-such-program' was not found"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--user", "nobody-here", "--", "true"], 125, "no user 'nobody-here'"),
        (["--workdir", "/nowhere", "--", "true"], 125, "'/nowhere'"),
        (["--timeout", "soon", "--", "true"], 125, "'soon' is not a duration"),
        (["--"], 125, "give a command"),
    ],
)
def test_a_command_that_cannot_start_says_why(airlock, box, arguments, status, cause):
    before = airlock("ps", "-q", box.id)
    result = airlock.attempt("exec", box.id, *arguments)
    assert result.returncode == status
    assert cause in result.stderr
    assert airlock("ps", "-q", box.id) == before


@pytest.mark.quick
def test_a_program_is_found_and_started_as_a_shell_would(box):
    box.sh("mkdir -p /opt/a /opt/b; touch /opt/a/tool; echo 'echo $0 $1' >/opt/b/tool; chmod +x /opt/b/tool")
    command = ["exec", "-e", "PATH=/missing:/opt/a:/opt/b", box.id, "--", "tool", "word"]
    assert box.airlock(*command) == "/opt/b/tool word\n"
    signals = box.airlock("exec", box.id, "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    assert signals.split()[1::2] == ["0" * 16] * 2
    assert box.airlock("exec", box.id, "--", "ls", "/proc/self/fd").split() == ["0", "1", "2", "3"]


def test_commands_run_whatever_root_does_to_the_cgroups_that_are_ready_for_them(create):
    sandbox = create()
    cgroups = "/sys/fs/cgroup/airlock"
    # Before a capture or a pause the agent makes two, and the next command takes one.
    spare = f"$(dirname $(grep -l 'populated 0' {cgroups}/*/cgroup.events))"
    sandbox.sh(f"rmdir {spare}")
    assert sandbox.sh("echo alive") == "alive\n"

    # A process that cannot reach its program holds up only its own call.
    sandbox.airlock("pause", sandbox.id)
    sandbox.sh(f"echo 1 >{spare}/cgroup.freeze")
    with sandbox.airlock.popen("exec", sandbox.id, "--", "echo", "thawed") as frozen:
        eventually(lambda: "thawed" in sandbox.airlock("ps", sandbox.id))
        assert frozen.poll() is None
        sandbox.sh(f"echo 0 | tee {cgroups}/*/cgroup.freeze")
        assert frozen.communicate()[0] == b"thawed\n"


def test_binary_data_passes_through_a_pipe(box):
    data = os.urandom(12_000_000)
    assert hashlib.sha256(box.sh("cat", input=data, text=False)).digest() == hashlib.sha256(data).digest()


def test_stdin_that_is_not_read_does_no_harm(box):
    assert box.sh("head -c 3", input="abc" + "x" * 5_000_000) == "abc"
    assert box.sh("cat", "-n", input="not for you") == ""


def test_a_closed_pipe_ends_the_command(airlock, box):
    with airlock.popen("exec", box.id, "--", "yes", "closed-pipe") as process:
        assert process.stdout.readline() == b"closed-pipe\n"
        process.stdout.close()
        assert process.wait(60) == -signal.SIGPIPE
    eventually(lambda: box.attempt("pgrep -x yes").returncode == 1)


def test_a_program_that_ignores_sigpipe_sees_the_closed_pipe(airlock, box):
    # Not print(), since Python exits with 120 whenever its last flush fails too.
    source = "import os\nwhile True: os.write(1, b'y' * 999)"
    with airlock.popen("exec", box.id, "--", "python3", "-c", source) as process:
        assert process.stdout.read(1) == b"y"
        process.stdout.close()
        assert (b"BrokenPipeError" in process.stderr.read(), process.wait()) == (True, 1)


def test_the_end_of_input_is_never_made_up_or_lost(box, tmp_path):
    assert box.sh("wc -c", "-t", input="abc") == "abc3\n"
    unreadable = os.open(tmp_path, os.O_RDONLY)
    result = box.attempt("sha256sum", stdin=unreadable)
    os.close(unreadable)
    assert (result.returncode, result.stdout, "Is a directory" in result.stderr) == (125, "", True)


def test_ctrl_c_ends_the_cli_when_the_guest_is_stuck(airlock, create):
    sandbox = create()
    with airlock.popen("exec", sandbox.id, "--", "sh", "-c", "echo ready; sleep 600") as process:
        assert process.stdout.readline() == b"ready\n"
        os.kill(sandbox.vmm(), signal.SIGSTOP)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def test_ctrl_c_reaches_the_command_and_its_trap(airlock, box):
    script = "trap 'echo caught; exit 9' INT; echo ready; while sleep 0.1; do :; done"
    with airlock.popen("exec", box.id, "--", "bash", "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"caught\n", 9)


@pytest.mark.slow
def test_the_reply_tells_endings_apart(create):
    box = create("--memory", "256M")

    def ending(script, **fields):
        reply = box.exec(script, **fields)
        return reply["exit_code"], reply["signal"], reply["timed_out"], reply["oom_killed"]

    assert ending("exit 137") == (137, None, False, False)
    assert ending("kill -9 $$") == (137, "SIGKILL", False, False)
    assert ending("sleep 600", timeout_ms=200) == (137, "SIGKILL", True, False)
    assert ending("exec tail /dev/zero") == (137, "SIGKILL", False, True)
    assert box.attempt("echo $$ > /sys/fs/cgroup/cgroup.procs; sleep 600", "--timeout", "2s").returncode == 124


def test_the_reply_carries_any_bytes_and_says_when_it_is_cut(box):
    reply = box.exec("cat; echo fine >&2", stdin_base64=base64.b64encode(b"a\xff\0b").decode())
    assert (reply["stdout"], base64.b64decode(reply["stdout_base64"])) == ("a\ufffd\0b", b"a\xff\0b")
    assert (reply["stderr"], reply["stderr_base64"], reply["stdout_truncated"]) == ("fine\n", None, False)
    reply = box.exec("seq 1000", max_output_bytes=4)
    assert (reply["stdout"], reply["stdout_truncated"], reply["output_bytes"]) == ("1\n2\n", True, 3893)


def test_exec_does_not_wait_for_the_background(airlock, box):
    reply = box.exec("(until [ -e /tmp/go ]; do sleep 0.1; done; echo late) & echo early")
    assert (reply["exit_code"], reply["stdout"]) == (0, "early\n")
    box.sh("touch /tmp/go")
    eventually(lambda: airlock("logs", box.id, reply["id"]) == "early\nlate\n")


def test_kill_reaches_descendants_that_left_the_session(airlock, box):
    command = box.detach("(setsid nohup sleep 7001 >/dev/null 2>&1 &); sleep 7002")
    eventually(lambda: box.attempt("pgrep -c -f '^sleep 700[12]'").stdout == "2\n")
    listed = {item["id"]: item for item in json.loads(airlock("ps", "--json", box.id))}
    assert listed[command]["state"] == "running"
    airlock("kill", box.id, command)
    eventually(lambda: box.attempt("pgrep -f '^sleep 700[12]'").returncode == 1)
    assert box.command(command)["signal"] == "SIGKILL"


def test_a_client_can_leave_and_return(airlock, box):
    command = box.exec("echo one; read -r line; echo $line >&2", mode="detach", open_stdin=True)["id"]
    path = f"{box.path}/commands/{command}"
    eventually(lambda: box.command(command)["output_bytes"] == 4)
    assert output_of(airlock.request("GET", path + "/output")[1]) == b"one\n"
    assert airlock.request("POST", path + "/stdin?close=true", b"two\n")[0] == 204
    _, events = airlock.request("GET", path + "/output?offset=4&follow=true")
    assert [(event["type"], event.get("offset")) for event in events] == [("command", None), ("stderr", 4), ("exit", 8)]
    assert output_of(events) == b"two\n"


def test_a_client_that_was_away_too_long_is_told_how_much_it_missed(airlock, box):
    command = box.detach("head -c 9000000 /dev/zero")
    eventually(lambda: box.command(command)["state"] == "exited")
    _, events = airlock.request("GET", f"{box.path}/commands/{command}/output")
    assert events[1]["type"] == "gap"
    assert events[1]["missed"] + len(output_of(events)) == 9_000_000
    assert f"{events[1]['missed']} bytes" in airlock.attempt("logs", box.id, command).stderr


def test_a_slow_reader_holds_the_command_back_and_misses_nothing(airlock, box):
    with airlock.popen("exec", box.id, "--", "head", "-c", "40000001", "/dev/zero") as process:
        assert process.stdout.read(1) == b"\0"
        command = airlock("ps", "-q", box.id).split()[-1]
        eventually(lambda: box.command(command)["output_bytes"] > 4_000_000)
        assert box.command(command)["state"] == "running"
        assert (len(process.stdout.read()), process.wait()) == (40_000_000, 0)


def test_a_broken_stream_never_looks_like_success(airlock, create):
    for break_it in (lambda doomed: airlock("rm", doomed.id), lambda doomed: os.kill(doomed.vmm(), signal.SIGKILL)):
        doomed = create()
        with airlock.popen("exec", doomed.id, "--", "sh", "-c", "echo ready; sleep 600") as process:
            assert process.stdout.readline() == b"ready\n"
            break_it(doomed)
            assert process.wait(60) == 125
            assert b"the sandbox" in process.stderr.read()


@pytest.mark.quick
def test_a_shell_on_a_terminal(airlock, box):
    with Terminal(airlock, "shell", box.id) as terminal:
        terminal.expect(f"root@{box.id}")
        termios.tcsetwinsize(terminal.master, (33, 111))
        eventually(lambda: box.sh("for t in /dev/pts/[0-9]*; do stty -F $t size; done") == "33 111\n")
        terminal.type("echo $((6 * 7))-started; sleep 600\r")
        terminal.expect("42-started")
        eventually(lambda: box.attempt("pgrep -f '^sleep 600'").returncode == 0)
        terminal.type("\x03")
        terminal.expect(f"root@{box.id}")
        terminal.type("exit 5\r")
        assert terminal.process.wait(60) == 5
        assert termios.tcgetattr(terminal.slave)[3] & termios.ICANON


def test_commands_run_side_by_side(airlock, box):
    script = "touch /tmp/side-$0; until [ $(ls /tmp/side-* | wc -l) = 8 ]; do sleep 0.2; done; echo $0"
    running = [airlock.popen("exec", box.id, "--", "sh", "-c", script, str(n)) for n in range(8)]
    assert [int(process.communicate(timeout=120)[0]) for process in running] == list(range(8))


def test_the_guests_firewall_and_routes_cannot_cut_the_agent_off(create):
    sandbox = create()
    sandbox.sh("ip link set eth0 down; ip link set lo down; ip address flush eth0")
    assert sandbox.sh("ls /sys/class/net").split() == ["eth0", "lo"]


def test_the_agent_refuses_to_run_on_the_host(airlock):
    program = airlock.attempt("--version").args[0].with_name("airlock-guest")
    result = subprocess.run([program], capture_output=True, text=True)
    assert (result.returncode, "runs nowhere else" in result.stderr) == (2, True)


def test_a_sandbox_has_a_user_and_a_file_of_variables(airlock, create, tmp_path):
    (tmp_path / ".env").write_text('A="from the file"\nB=file\n')
    sandbox = create(
        "--user", "user", "--env-file", tmp_path / ".env", "--env", "B=option", "--copy", f"{tmp_path}:/in"
    )
    (child,) = sandbox.fork()
    assert child.sh('id -un; echo "$A, $B"; touch /in/new') == "user\nfrom the file, option\n"
    assert sandbox.sh("echo $B", "--env-file", tmp_path / ".env") == "file\n"
    before = airlock("ls", "-q")
    assert "nobody-here" in airlock.attempt("create", "--user", "nobody-here").stderr
    assert airlock("ls", "-q") == before
