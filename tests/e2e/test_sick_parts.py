"""One sandbox, client or process that is unwell holds up no other, and is never taken for what it is not."""

import contextlib
import json
import os
import resource
import sqlite3
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import Sandbox, eventually, findings, kill_all, leads_session, processes, sandbox_processes, stopped

# Well under the minute and more that each of these calls once waited, and well over what they take now.
NO_STALL = {"timeout": 45}
# Root can stop even the agent.
SILENCE_AGENT = """python3 -c '
import ctypes, os, time
ATTACH, DETACH, ANY_CHILD = 16, 17, 0x40000000
ctypes.CDLL(None).ptrace(ATTACH, 1, 0, 0)
os.waitpid(1, ANY_CHILD)
time.sleep(26)
ctypes.CDLL(None).ptrace(DETACH, 1, 0, 0)'"""


def test_a_stalled_reader_gets_a_gap_beside_a_healthy_one(airlock, create):
    sandbox, size = create(), 30_000_000
    command = sandbox.detach(f"echo; until [ -e /go ]; do sleep 0.1; done; head -c {size - 1} /dev/zero")
    with contextlib.ExitStack() as stack:
        stalled, healthy = (stack.enter_context(airlock.popen("logs", "-f", sandbox.id, command)) for _ in range(2))
        assert (stalled.stdout.readline(), healthy.stdout.readline()) == (b"\n", b"\n")
        sandbox.write("/go", "")
        assert (len(healthy.stdout.read()), healthy.stderr.read()) == (size - 1, b"")
        output, complaints = stalled.stdout.read(), stalled.stderr.read().decode().splitlines()
    missed = sum(int(line.split()[1]) for line in complaints)
    assert (missed > 0, len(output) + missed) == (True, size - 1)


def test_a_reader_that_is_killed_does_not_hold_its_command(airlock, create):
    sandbox = create()
    with sandbox.start("echo; until [ -e /go ]; do sleep 0.1; done; head -c 9M /dev/zero; touch /done") as client:
        client.stdout.readline()
        client.kill()
    sandbox.write("/go", "")
    eventually(lambda: sandbox.read("/done") == "", 45)


@pytest.mark.host_only
@pytest.mark.slow
def test_calls_about_the_whole_host_name_those_that_do_not_answer_and_go_on(fresh, tmp_path):
    fresh.serve()
    fresh("secret", "set", "KEY", "--for", "api.example.com", input="one")
    healthy = Sandbox(fresh, "--secret", "KEY")
    no_shim, no_vmm, paused = healthy.fork("-n", "3")
    fresh("pause", paused.id)
    with stopped(no_shim.shim(), no_vmm.vmm(), paused.vmm()):
        stats = fresh.attempt("stats", **NO_STALL)
        assert (stats.stdout.count("\n"), stats.stderr.count("\n"), no_shim.id in stats.stderr) == (5, 1, True)
        assert json.loads(fresh("inspect", no_shim.id, **NO_STALL))["network"] is None
        backup = fresh.attempt("backup", os.devnull, **NO_STALL)
        named = [each.id in backup.stderr for each in (healthy, no_shim, no_vmm, paused)]
        assert (backup.returncode, named) == (0, [False, True, True, True])
        change = fresh.attempt("secret", "set", "KEY", input="two", **NO_STALL)
        assert (change.returncode, no_shim.id in change.stderr, no_vmm.id in change.stderr) == (1, True, False)
        fresh("rm", paused.id, **NO_STALL)
        fresh("stop", **NO_STALL)
        fresh.daemon.wait()

        # A shim that does not answer a new daemon is not dead, and a revocation that cannot reach it fails.
        fresh.serve()
        assert no_shim.id in fresh.attempt("secret", "rm", "KEY", **NO_STALL).stderr
        assert (no_shim.state, no_vmm.state) == ("running", "running")
    assert [each.sh("echo alive") for each in (no_shim, no_vmm)] == ["alive\n"] * 2


@pytest.mark.host_only
def test_a_list_does_not_grow_with_policies(airlock, create):
    small, large = create("--allow", "a.test"), create("--label", "size=large")
    rules = [f"host-{n}.example.com" for n in range(4000)]
    assert airlock.request("PUT", large.path + "/policy", {"allow": rules})[0] == 200
    listed = {item["id"]: item for item in airlock.request("GET", "/v1/sandboxes")[1]["items"]}
    assert (listed[small.id]["allow"], listed[small.id]["policy_omitted"]) == (["a.test"], False)
    assert (listed[large.id]["policy_omitted"], len(json.dumps(listed[large.id])) < 2000) == (True, True)
    assert (airlock("ls", "-q", "--label", "size=large").split(), large.inspect()["allow"]) == ([large.id], rules)


@pytest.mark.host_only
@pytest.mark.slow
def test_each_revocation_reaches_a_shim_that_was_stalled(airlock, create, world):
    for name in ("ONE", "TWO"):
        airlock("secret", "set", name, "--for", "api.example.com", input="the value of " + name)
    sandbox = create("--secret", "ONE", "--secret", "TWO")
    with stopped(sandbox.shim()):
        for name in ("ONE", "TWO"):
            assert sandbox.id in airlock.attempt("secret", "rm", name, **NO_STALL).stderr
    assert sandbox.curl('-H "Authorization: Bearer $TWO" https://api.example.com/')[0] == 403


def test_a_dead_gateway_is_replaced_with_the_current_policy_also_with_no_daemon(fresh, world):
    fresh.serve(*world.serve_flags())
    fresh("secret", "set", "KEY", "--for", "api.example.com", input="the real value")
    sandbox = Sandbox(fresh, "--allow", "other.example.com")
    sandbox.policy("--secret", "KEY")

    def replace_gateway():
        old = sandbox.pid_of("airlock-gateway")
        kill_all([old])
        eventually(lambda: any(argv[0].endswith("-gateway") for argv in sandbox_processes(sandbox.folder).values()))

    fresh.crash()
    replace_gateway()
    fresh.serve(*world.serve_flags())
    eventually(lambda: len(sandbox.events()) == 1)
    replace_gateway()
    assert sandbox.curl('-H "Authorization: Bearer $KEY" https://api.example.com/')[0] == 200
    assert world.shared.requests[-1].headers["Authorization"] == "Bearer the real value"
    assert sandbox.curl("https://other.example.com/")[0] == 403
    assert [kind for kind, _ in sandbox.events()] == ["sandbox.gateway_restarted"] * 2
    assert 'airlock_gateway_restarts_total{project="default"} 2' in fresh.request("GET", "/metrics")[1].decode()


def jail_processes():
    return {pid for pid, (_, argv) in processes().items() if any("bwrap" in word for word in argv[:2])}


@pytest.mark.host_only
def test_a_shim_that_is_killed_while_its_jail_is_half_made_leaves_nothing(fresh):
    # Not under tmp_path, which a jail's uid cannot enter.
    with tempfile.TemporaryDirectory() as tools:
        # It stalls where bubblewrap has not yet tied the jail to its parent.
        Path(tools, "bwrap").write_text("#!/bin/sh\n/bin/sleep 300 & wait\n")
        for path in (tools, Path(tools, "bwrap")):
            os.chmod(path, 0o755)
        fresh.serve(env=fresh.env | {"PATH": f"{tools}:{fresh.env['PATH']}"})
        with fresh.popen("create"):
            eventually(lambda: any(argv[0] == "/bin/sleep" for argv in sandbox_processes(fresh.home).values()))
            # So that no daemon clears up.
            with stopped(fresh.daemon.pid):
                family = set(sandbox_processes(fresh.home))
                kill_all(list(filter(leads_session, family)))
                eventually(lambda: not family & processes().keys(), 20)


@pytest.mark.host_only
def test_a_daemon_that_starts_clears_an_orphaned_jail_and_no_other(fresh):
    fresh.serve()
    sandbox = Sandbox(fresh)
    fresh.stop()
    before, (blocked, unblock) = jail_processes(), os.pipe()
    jail = ["bwrap", "--unshare-user", "--unshare-pid", "--as-pid-1", "--ro-bind", "/", "/", "--block-fd", str(blocked)]
    with subprocess.Popen([*jail, "--", "/usr/bin/airlock-gateway"], pass_fds=[blocked]) as parent:
        eventually(lambda: len(jail_processes() - before) == 2)
        parent.kill()
    try:
        fresh.serve()
        eventually(lambda: jail_processes() == before, 20)
    finally:
        os.close(blocked)
        os.close(unblock)
    assert sandbox.sh("echo alive") == "alive\n"


@pytest.mark.host_only
@pytest.mark.not_sanitized("UBSan needs a pipe to check a type, and this leaves it no descriptor")
def test_expiry_and_supervision_outlast_a_passing_error(fresh):
    fresh.serve()
    sandbox = Sandbox(fresh)
    lasting = sandbox.snapshot()
    with contextlib.closing(sqlite3.connect(fresh.home / "catalog.db", isolation_level=None)) as catalog:
        catalog.execute("UPDATE snapshots SET record = '!' || record")
        sandbox.snapshot("--ttl", "1s")
        time.sleep(1)
        catalog.execute("UPDATE snapshots SET record = ltrim(record, '!')")
    eventually(lambda: fresh("snapshot", "ls", "-q").split() == [lasting], 30)

    # A change wakes its supervisor at a moment when the daemon can open no descriptor.
    connection = fresh.connect()
    connection.request("GET", "/healthz")
    connection.getresponse().read()
    limit = resource.prlimit(fresh.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(fresh.daemon.pid, resource.RLIMIT_NOFILE, (3, limit[1]))
    connection.request("PATCH", sandbox.path, json.dumps({"labels": {"a": "b"}}))
    assert connection.getresponse().status == 200
    time.sleep(0.5)
    resource.prlimit(fresh.daemon.pid, resource.RLIMIT_NOFILE, limit)
    connection.close()
    kill_all([sandbox.vmm()])
    eventually(lambda: sandbox.state == "dead", 30)


@pytest.mark.slow
@pytest.mark.host_only
def test_a_guest_that_was_paused_without_freezing_is_not_copied(airlock, create):
    sandbox = create()
    sandbox.detach("sleep 1; " + SILENCE_AGENT)
    time.sleep(5)
    for change in ("pause", "suspend"):
        airlock(change, sandbox.id)
        for copy in (["fork"], ["snapshot", "create"]):
            assert "resume it first" in airlock.attempt(*copy, sandbox.id).stderr
    airlock("resume", sandbox.id)
    assert len(sandbox.fork()) == 1


@pytest.mark.host_only
@pytest.mark.slow
def test_a_backup_never_holds_a_disk_that_was_written_to_while_it_was_copied(fresh):
    if "no reflinks" not in findings(fresh)[1]["storage"]["detail"]:
        pytest.skip("a reflink is made in one step")
    fresh.serve()
    sandbox = Sandbox(fresh)
    sandbox.sh("yes | dd of=large bs=1M count=60 iflag=fullblock oflag=direct")
    sandbox.detach("while :; do dd if=/dev/zero of=busy bs=4K count=9999 oflag=direct conv=notrunc; done")
    # The next daemon cannot reach its VMM, and so cannot pause it.
    fresh.stop()
    next(socket for socket in sandbox.machine.rglob("*.sock") if socket.name != "shim.sock").unlink()
    fresh.serve()
    result = fresh.attempt("backup", os.devnull)
    assert (result.returncode, f"cannot back up {sandbox.id}" in result.stderr) == (1, True)


@pytest.mark.host_only
def test_of_calls_that_race_for_a_name_one_wins(airlock, create):
    sandbox = create()
    team = airlock.with_key("--role", "admin")
    with ThreadPoolExecutor(16) as pool:
        for attempt in range(5):
            body, key = {"name": f"raced{attempt}", "value": "v"}, team.env["AIRLOCK_API_KEY"]
            calls = [pool.submit(team.request, "POST", "/secrets", body, X_API_Key=key) for _ in range(16)]
            assert sorted(call.result()[0] for call in calls) == [201] + [409] * 15
        # The template gets the name after the snapshot has checked it.
        with stopped(sandbox.vmm()):
            snapshot = pool.submit(airlock.request, "POST", sandbox.path + "/snapshots", {"name": "raced"})
            time.sleep(0.3)
            built = {"name": "raced", "dockerfile": "FROM scratch\nCOPY <<E /f\nE\n"}
            assert airlock.request("POST", "/v1/templates/build", built, Content_Type="application/json")[0] == 201
        assert snapshot.result()[1].get("code") == "name_taken"
