"""A guest that has taken over its agent costs only its own sandbox."""

import contextlib
import json

import pytest

from lab.airlock import ROOT
from support import Sandbox, eventually, proc_field, sandbox_processes

SMALL = ["--memory", "256M"]


def take_over(sandbox, *manner):
    sandbox.airlock(
        "exec", "-d", sandbox.id, "--", "python3", "-c", (ROOT / "tests/lab/hostile_agent.py").read_text(), *manner
    )
    eventually(lambda: b"taken over" in (sandbox.machine / "console.log").read_bytes(), 240)
    return sandbox


def peak_mib(airlock):
    return proc_field(airlock.daemon.pid, "status", "VmHWM") / 1024


@pytest.fixture(scope="module")
def hostile(airlock):
    return take_over(Sandbox(airlock, *SMALL))


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("garbage", "frame"),
        ("huge", "frame"),
        ("crowded", "at most 100000 items"),
        ("nested", "too deep"),
        ("forged", r"\x1b[2J"),
        ("success", "impossible exit code"),
    ],
)
def test_a_bad_reply_fails_only_its_call(airlock, hostile, box, behaviour, cause):
    before = peak_mib(airlock)
    status, error = airlock.request("POST", hostile.path + "/exec", {"argv": [behaviour]})
    assert (status, error["code"], cause in error["message"]) == (502, "bad_peer", True), error
    assert peak_mib(airlock) - before < 128
    assert box.sh("echo fine") == "fine\n"


@pytest.mark.slow
def test_endless_replies_and_silence_hold_up_nothing_else(fresh):
    fresh.serve()
    hostile, neighbour = take_over(Sandbox(fresh, *SMALL)), Sandbox(fresh, *SMALL)
    before = peak_mib(fresh)
    with contextlib.ExitStack() as stack:

        def begin(method, path, body=None):
            connection = stack.enter_context(contextlib.closing(fresh.connect()))
            connection.request(method, hostile.path + path, body and json.dumps(body))
            return connection

        waiting = [begin("POST", "/exec", {"argv": [word]}) for word in ("endless", "empty", "silence")]
        download = begin("GET", "/file?path=endless").getresponse()
        assert len(download.read(8 << 20)) == 8 << 20
        # From here on nobody reads it.
        waiting.append(begin("POST", "/snapshots", {}))

        (child,) = neighbour.fork()
        fresh("suspend", child.id)
        assert child.sh("echo fine") == "fine\n"
        assert len(json.loads(fresh("stats", "--json"))) == 3
        assert peak_mib(fresh) - before < 64

        fresh("rm", hostile.id)
        assert [connection.getresponse().status for connection in waiting] == [502] * 4
    assert (hostile.folder.exists(), sandbox_processes(hostile.folder)) == (False, {})


@pytest.mark.slow
def test_a_silent_agent_does_not_keep_a_daemon_from_starting(fresh):
    fresh.serve()
    hostile, neighbour = take_over(Sandbox(fresh, *SMALL)), Sandbox(fresh, *SMALL)
    fresh.crash()
    fresh.serve()
    assert neighbour.sh("echo fine") == "fine\n"
    fresh("rm", hostile.id)
    assert sandbox_processes(hostile.folder) == {}


@pytest.mark.host_only
@pytest.mark.slow
def test_a_guest_that_will_not_be_captured_does_not_stop_a_backup(fresh):
    fresh.serve()
    take_over(Sandbox(fresh, *SMALL), "garbage")
    Sandbox(fresh, *SMALL)
    done = fresh.attempt("backup", "/dev/null")
    assert (done.returncode, "only the disk of 1 of" in done.stderr) == (0, True)
