"""Pausing, suspending and resuming, and what survives a restart of the host."""

import json
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab.airlock import PROGRAM
from support import Mind, Sandbox, eventually, kill_all, sandbox_processes


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def test_a_pause_stops_the_cpu_and_keeps_streams_and_the_clock_right(airlock, create):
    sandbox = create()
    spin = "echo ready; until [ -e /tmp/go ]; do :; done; date +%s"
    with airlock.popen("exec", sandbox.id, "--", "sh", "-c", spin) as attached:
        assert attached.stdout.readline() == b"ready\n"
        airlock("pause", sandbox.id)
        airlock("pause", sandbox.id)
        before = cpu_ticks(sandbox.vmm())
        time.sleep(4)
        assert (sandbox.state, cpu_ticks(sandbox.vmm()) - before < 20) == ("paused", True)
        woken_at = int(time.time())
        sandbox.write("/tmp/go", "")
        assert woken_at - 1 <= int(attached.stdout.readline()) <= time.time()
        assert (attached.wait(60), sandbox.state) == (0, "running")


def test_a_suspend_frees_every_process_and_loses_nothing(airlock, create, token, world):
    sandbox = create("--secret", "TOKEN")
    mind = Mind(sandbox)
    mind.tell(sandbox, "before")
    sandbox.sh("hostname mine; curl -sS https://api.example.com/first; rm /dev/urandom")
    airlock("suspend", sandbox.id)
    airlock("suspend", sandbox.id)
    assert (sandbox.state, sandbox_processes(sandbox.folder)) == ("suspended", {})
    assert airlock("ls", "-q", "--state", "suspended").split() == [sandbox.id]
    airlock("resume", sandbox.id)
    assert mind.tell(sandbox, "after")["heard"] == ["before", "after"]
    assert sandbox.sh('curl -so /dev/null -H "X-Api-Key: $TOKEN" https://api.example.com/second; hostname') == "mine\n"
    assert world.shared.requests[-1].headers["X-Api-Key"] == token
    assert [record["path"] for record in sandbox.audit() if record["kind"] == "request"] == ["/first", "/second"]


def test_calls_that_come_together_wake_it_once(airlock, create):
    sandbox = create()
    sandbox.write("/dev/shm/note", "kept")
    airlock("pause", sandbox.id)
    airlock("suspend", sandbox.id)
    assert sandbox.inspect()["state"] == "suspended"
    with ThreadPoolExecutor() as pool:
        reads = [pool.submit(sandbox.read, "/dev/shm/note"), pool.submit(sandbox.sh, "cat /dev/shm/note")] * 2
    assert ([read.result() for read in reads], len(sandbox_processes(sandbox.folder))) == (["kept"] * 4, 5)


def test_a_client_that_a_suspend_cuts_off_is_told_and_can_return(airlock, create):
    sandbox = create()
    script = "echo ready; until [ -e /tmp/go ]; do sleep 0.1; done; head -c 6000000 /dev/zero; echo done"
    with airlock.popen("exec", sandbox.id, "--", "sh", "-c", script) as attached:
        assert attached.stdout.readline() == b"ready\n"
        airlock("suspend", sandbox.id)
        assert (attached.wait(60), b"was suspended" in attached.stderr.read()) == (125, True)
    (command,) = airlock("ps", "-q", sandbox.id).split()
    sandbox.write("/tmp/go", "")
    # More than the guest keeps, so the reader that is gone must not hold the command back.
    eventually(lambda: sandbox.command(command)["exit_code"] == 0, 45)
    assert airlock("logs", sandbox.id, command).endswith("done\n")


def test_connections_that_left_the_guest_are_dropped_and_others_go_on(airlock, create, world):
    sandbox = create("--allow", "api.example.com")
    source = """
import socket
server = socket.create_server(("127.0.0.1", 0))
inner = socket.create_connection(server.getsockname())
mapped = socket.socket(socket.AF_INET6)
mapped.connect(("::ffff:" + socket.gethostbyname("api.example.com"), 80))
outer = socket.create_connection(("api.example.com", 80))
print("ready")
for connection in (outer, mapped):
    try:
        connection.recv(1)
    except ConnectionError:
        print("dropped")
inner.send(b"inner")
print(server.accept()[0].recv(5).decode())
"""
    command = airlock("exec", "-d", sandbox.id, "--", "python3", "-uc", source).strip()
    eventually(lambda: "ready" in airlock("logs", sandbox.id, command))
    sandbox.snapshot()
    assert sandbox.command(command)["state"] == "running"
    airlock("suspend", sandbox.id)
    assert airlock("logs", "-f", sandbox.id, command).split() == ["ready", "dropped", "dropped", "inner"]


@pytest.mark.slow
def test_a_guest_that_does_not_answer_can_still_be_removed(airlock, create):
    sandbox = create()
    sandbox.detach(
        "mkdir /sys/fs/cgroup/jam; sleep 1; cd /sys/fs/cgroup/jam; echo 1 >cgroup.procs; echo 1 >cgroup.freeze"
    )
    time.sleep(5)
    with airlock.popen("snapshot", "create", sandbox.id) as stuck, airlock.popen("ps", sandbox.id) as unanswered:
        time.sleep(1)
        assert (stuck.poll(), unanswered.poll()) == (None, None)
        airlock("rm", sandbox.id, timeout=60)
        assert (stuck.wait(60), unanswered.wait(60)) == (1, 1)
    assert airlock("snapshot", "ls", "-q", sandbox.id) == ""


def test_a_slow_suspend_delays_no_other_sandbox(airlock, create):
    slow, other = create(), create()
    vmm = slow.vmm()
    os.kill(vmm, signal.SIGSTOP)
    with airlock.popen("suspend", slow.id) as suspending:
        try:
            airlock("suspend", other.id)
            assert other.sh("echo awake") == "awake\n"
            assert (slow.id in airlock("ls", "-q"), slow.state, suspending.poll()) == (True, "running", None)
        finally:
            os.kill(vmm, signal.SIGCONT)
        assert (suspending.wait(120), slow.state) == (0, "suspended")


def test_after_a_restart_of_the_host(fresh):
    fresh.serve()
    running, sleeping = Sandbox(fresh), Sandbox(fresh)
    running.sh("echo synced > /root/note; sync")
    sleeping.write("/dev/shm/note", "in memory")
    snapshot = sleeping.snapshot()
    fresh("suspend", sleeping.id)
    kill_all([fresh.daemon.pid, *sandbox_processes(fresh.home)])
    fresh.serve()

    assert (running.state, sleeping.state) == ("dead", "suspended")
    assert sleeping.read("/dev/shm/note") == Sandbox(fresh, "--template", snapshot).read("/dev/shm/note") == "in memory"
    for refused in (["resume", running.id], ["exec", running.id, "--", "true"], ["fork", running.id]):
        assert "resume --cold" in fresh.attempt(*refused).stderr
    fresh("resume", "--cold", running.id)
    assert (running.read("/root/note"), running.inspect()["death"]) == ("synced\n", None)
    assert "it is running" in fresh.attempt("resume", "--cold", running.id).stderr


@pytest.mark.slow
def test_a_download_and_a_pause_last_through_an_upgrade_of_the_daemon(fresh, world, tmp_path):
    shutil.copytree(PROGRAM.parent, tmp_path / "old")
    fresh.serve(*world.serve_flags(), executable=tmp_path / "old/airlock")
    sandbox, paused = Sandbox(fresh, "--allow", "api.example.com"), Sandbox(fresh)
    fresh("pause", paused.id)
    source = """
import http.client, os, time
connection = http.client.HTTPSConnection("api.example.com")
connection.request("GET", "/bytes?count=25600000")
reply = connection.getresponse()
print("begun")
while not os.path.exists("/tmp/go"):
    time.sleep(0.1)
print(len(reply.read()))
"""
    command = fresh("exec", "-d", sandbox.id, "--", "python3", "-uc", source).strip()
    eventually(lambda: "begun" in fresh("logs", sandbox.id, command))
    fresh.crash()
    shutil.rmtree(tmp_path / "old")
    fresh.serve(*world.serve_flags())
    sandbox.write("/tmp/go", "")
    assert (fresh("logs", "-f", sandbox.id, command), world.shared.connections) == ("begun\n25600000\n", 1)
    assert paused.state == "paused"
    fresh("suspend", paused.id)
    assert paused.sh("echo fine") == "fine\n"


def flip_a_byte(path):
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(os.lseek(file.fileno(), 0, os.SEEK_DATA) + 100)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    path.chmod(0o444)


def test_a_damaged_or_foreign_suspend_is_refused_and_its_disk_boots_on_request(airlock, create):
    sandbox = create()
    sandbox.sh("echo on disk > /root/note; echo in memory > /dev/shm/note")
    airlock("suspend", sandbox.id)
    folder = sandbox.machine
    manifest = (folder / "manifest.json").read_text()

    def refusal():
        status, error = airlock.request("POST", sandbox.path + "/exec", {"argv": ["true"]})
        assert (status, sandbox.state, "--cold" in error["message"]) == (422, "suspended", True), error
        return f"{error['code']}: {error['message']}"

    def edited(**fields):
        changed = json.loads(manifest)
        (changed if "version" in fields else changed["maker"]).update(fields)
        return json.dumps(changed)

    for text, reason in [
        (manifest[:50], "snapshot_damaged.*manifest is unreadable"),
        (edited(version=2), "snapshot_incompatible.*has version '2'"),
        (edited(architecture="aarch64"), "snapshot_incompatible.*'aarch64'"),
        (edited(engine="xen"), "snapshot_incompatible.*no engine 'xen'"),
        (edited(engine_version="0.1 as Other"), "snapshot_incompatible.*'0.1 as Other'"),
    ]:
        (folder / "manifest.json").write_text(text)
        assert re.match(reason, refusal())
    (folder / "manifest.json").write_text(manifest)
    for name in ("state", "memory", "disk"):
        flip_a_byte(folder / name)
        assert f"its file '{name}' does not match its checksum" in refusal()
    (folder / "memory").unlink()
    flip_a_byte(folder / "disk")
    assert "its file 'memory' is missing" in refusal()

    airlock("resume", "--cold", sandbox.id)
    assert (sandbox.read("/root/note"), sandbox.read("/dev/shm/note")) == ("on disk\n", None)
    assert sandbox.inspect()["started_by"] == "boot"


def test_a_backup_that_lost_the_files_times_still_resumes(airlock, create):
    sandbox = create()
    sandbox.write("/dev/shm/note", "kept")
    airlock("suspend", sandbox.id)
    for name in ("state", "memory", "disk"):
        os.utime(sandbox.machine / name)
    assert sandbox.read("/dev/shm/note") == "kept"
