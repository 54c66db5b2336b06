"""Jobs and their output outlast the daemon, and acknowledged files outlast the host."""

import hashlib
import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import McpLines, Sandbox, Terminal, eventually, kill_all, sandbox_processes, stopped


@pytest.fixture
def served(fresh):
    fresh.serve("--listen", "127.0.0.1:7721")
    return fresh


def restart(airlock, how, down_for=0.0):
    getattr(airlock, how)()
    time.sleep(down_for)
    airlock.serve("--listen", "127.0.0.1:7721")


@pytest.mark.parametrize("over", ["the socket", pytest.param("TCP", marks=[pytest.mark.host_only, pytest.mark.slow])])
def test_a_job_loses_no_byte_of_input_or_output(served, over):
    client = served.with_key() if over == "TCP" else served
    sent = random.Random(0).randbytes(24 << 20)
    # More than the guest would keep by itself is written while the daemon is away.
    script = "cat; echo waiting >&2; sleep 1; head -c 12M /dev/zero; exit 7"
    with (
        client.popen("run", "--", "sh", "-c", script, stdin=subprocess.PIPE) as job,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(lambda: (job.stdin.write(sent), job.stdin.close()))
        received = b""
        for how in ("stop", "crash", "crash"):
            received += job.stdout.read(6 << 20)
            restart(served, how)
        received += job.stdout.read(6 << 20)
        assert job.stderr.readline() == b"waiting\n"
        restart(served, "crash", down_for=3)
        received += job.stdout.read()
        assert (job.wait(), job.stderr.read()) == (7, b"")
    assert hashlib.md5(received).digest() == hashlib.md5(sent + bytes(12 << 20)).digest()
    assert served("ls", "-q") == ""


@pytest.mark.host_only
@pytest.mark.slow
def test_a_job_whose_pager_stalls_for_minutes_across_a_restart_loses_no_output(served):
    with served.popen("run", "--", "head", "-c", "12M", "/dev/zero") as job:
        first = job.stdout.read(1)
        time.sleep(3)
        restart(served, "crash")
        time.sleep(135)
        assert (len(first + job.stdout.read()), job.stderr.read(), job.wait()) == (12 << 20, b"", 0)


def test_keys_that_are_on_their_way_at_a_restart_arrive_once_also_beside_another_writer(served):
    sandbox = Sandbox(served)
    script = 'echo ready; while read -r line; do all="$all$line,"; echo "[$all]"; done'
    with Terminal(served, "exec", "-it", sandbox.id, "--", "sh", "-c", script) as terminal:
        terminal.expect("ready")
        terminal.type("one\n")
        terminal.expect("[one,]")
        command = served.request("GET", sandbox.path + "/commands?state=running")[1]["items"][0]["id"]
        assert served.request("POST", f"{sandbox.path}/commands/{command}/stdin", b"other\n")[0] == 204
        terminal.expect("[one,other,]")
        os.kill(served.daemon.pid, signal.SIGSTOP)
        terminal.type("two\n")
        time.sleep(0.5)
        restart(served, "crash")
        terminal.type("three\n")
        assert terminal.expect("three,]").endswith("[one,other,two,")


@pytest.mark.host_only
def test_a_remote_job_that_begins_during_a_restart_waits_for_the_daemon(served):
    client = served.with_key()
    served.stop()
    with client.popen("run", "--", "echo", "done") as job:
        time.sleep(1)
        served.serve("--listen", "127.0.0.1:7721")
        assert (job.stdout.read(), job.stderr.read(), job.wait()) == (b"done\n", b"", 0)
    served.stop()
    refused = client.attempt("run", "--", "true")
    assert (refused.returncode, "cannot reach the daemon at 127.0.0.1:7721" in refused.stderr) == (125, True)


def test_a_job_outlasts_a_stop_that_suspends_it(served):
    with served.popen("run", "--", "sh", "-c", "echo one; sleep 3; echo two") as job:
        assert job.stdout.readline() == b"one\n"
        served("stop", "--suspend")
        served.daemon.wait()
        assert not sandbox_processes(served.home)
        served.serve()
        assert (job.stdout.read(), job.wait()) == (b"two\n", 0)


@pytest.mark.host_only
@pytest.mark.slow
def test_a_shell_a_follower_and_mcp_go_on_after_an_outage_longer_than_their_leases(served):
    sandbox = Sandbox(served)
    command = sandbox.detach("echo one; until [ -e /go ]; do sleep 0.2; done; echo two")
    model = McpLines(served)
    model("write_file", path="/dev/shm/note", content="kept")
    model("fork")
    model.send("run_command", command="echo once >> /log; sleep 3; cat /log")
    with Terminal(served, "shell", sandbox.id) as shell, served.popen("logs", "-f", sandbox.id, command) as follower:
        shell.type("word=remembered; echo $((6 * 7))\n")
        shell.expect("42")
        assert follower.stdout.readline() == b"one\n"
        restart(served, "stop", down_for=11)
        shell.expect("the daemon has gone away")
        assert model.receive() == "once\n[exit code 0]"
        shell.type("echo $word; touch /go\n")
        shell.expect("remembered")
        assert (follower.stdout.read(), follower.wait()) == (b"two\n", 0)
    assert model("read_file", sandbox="fork-1", path="/dev/shm/note") == "kept"
    model.close()
    assert served("ls", "-q").split() == [sandbox.id]


@pytest.mark.host_only
@pytest.mark.slow
def test_a_client_that_is_stopped_keeps_its_job_and_one_that_has_gone_leaves_nothing(served):
    jobs = [served.popen("run", "--", "sh", "-c", "echo $(hostname); sleep 600", text=True) for _ in range(2)]
    napping, gone = (Sandbox(served, existing=job.stdout.readline().strip()) for job in jobs)
    served.crash()
    jobs[1].kill()
    served.serve()
    eventually(lambda: napping.sh("true") == "" and time.sleep(1.5) is None)
    with stopped(jobs[0].pid):
        eventually(lambda: gone.state == "gone")
        time.sleep(3)
        assert napping.state == "running"
    jobs[0].terminate()
    for job in jobs:
        job.communicate()
    assert (served("ls", "-q"), sandbox_processes(served.home)) == ("", {})


@pytest.mark.host_only
@pytest.mark.slow
def test_a_job_starts_a_daemon_again_that_was_started_on_demand(fresh):
    with fresh.popen("run", "--", "sh", "-c", "echo one; sleep 2; echo two") as job:
        assert job.stdout.readline() == b"one\n"
        fresh("stop")
        assert (job.stdout.read(), job.wait()) == (b"two\n", 0)


@pytest.mark.host_only
def test_a_lease_lasts_while_it_is_renewed_and_its_check_can_keep_the_sandbox(served):
    def create(**fields):
        status, reply = served.request("POST", "/v1/sandboxes", {"lease_ms": 3000})
        assert (status, served.request("PATCH", f"/v1/sandboxes/{reply['id']}", fields)[0]) == (201, 200)
        return Sandbox(served, existing=reply["id"])

    kept, checked, failing = create(lease_ms=0), create(lease_check=["true"]), create(lease_check=["false"])
    renewed = create()
    for _ in range(10):
        assert served.request("POST", renewed.path + "/lease")[0] == 204
        time.sleep(0.5)
    eventually(lambda: [each.state for each in (renewed, checked, failing)] == ["gone", "gone", "suspended"])
    assert ("sandbox.abandoned" in dict(failing.events()), failing.inspect()["lease_ms"], kept.state) == (
        True,
        0,
        "running",
    )
    assert served.request("POST", kept.path + "/lease")[0] == 409
    for body in ({"lease_ms": 5}, {"lease_ms": 5000, "remove_on_disconnect": True}):
        assert "lease_ms" in served.request("POST", "/v1/sandboxes", body)[1]["message"]


@pytest.mark.host_only
def test_a_removal_that_fails_is_tried_again_and_holds_up_no_other(served):
    connection, made = served.connect(), []
    for _ in range(2):
        connection.request("POST", "/v1/sandboxes", json.dumps({"remove_on_disconnect": True}))
        made.append(Sandbox(served, existing=json.load(connection.getresponse())["id"]))
    obstacle = made[0].folder / "obstacle"
    obstacle.touch()
    if subprocess.run(["chattr", "+i", obstacle], capture_output=True, check=False).returncode != 0:
        pytest.skip("only root can make a file that cannot be removed")
    try:
        connection.close()
        eventually(lambda: made[1].state == "gone", 30)
    finally:
        subprocess.run(["chattr", "-i", obstacle], check=True)
    eventually(lambda: made[0].state == "gone")


def test_an_upload_that_was_acknowledged_is_on_the_disk(served, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("copied")
    by_archive = Sandbox(served)
    (by_file,) = by_archive.fork()
    served("cp", tmp_path / "folder", by_archive.id + ":/root")
    by_file.write("/root/folder/file", "copied")
    kill_all([by_archive.vmm(), by_file.vmm()])
    for sandbox in (by_archive, by_file):
        eventually(lambda sandbox=sandbox: sandbox.state == "dead")
        served("resume", "--cold", sandbox.id)
        assert sandbox.read("/root/folder/file") == "copied"


def end_as_systemd_would(pids):
    for number in (signal.SIGTERM, signal.SIGHUP):
        for pid in pids:
            os.kill(pid, number)


def test_a_sigterm_to_every_process_has_the_guest_flush_with_no_daemon(served):
    sandbox = Sandbox(served)
    sandbox.sh("echo unsynced > /root/file")
    served.stop()
    end_as_systemd_would(sandbox_processes(served.home))
    eventually(lambda: not sandbox_processes(served.home), 120)
    served.serve()
    served("resume", "--cold", sandbox.id)
    assert sandbox.read("/root/file") == "unsynced\n"


@pytest.mark.parametrize("how", ["systemd", pytest.param("stop --suspend", marks=pytest.mark.host_only)])
def test_a_planned_shutdown_keeps_memory(fresh, tmp_path, how):
    (tmp_path / "systemctl").write_text(f'#!/bin/sh\n[ "$1" = is-system-running ] && cat {tmp_path}/state; exit 1\n')
    (tmp_path / "systemctl").chmod(0o755)
    (tmp_path / "state").write_text("running\n")
    fresh.env["PATH"] = f"{tmp_path}:{fresh.env['PATH']}"
    fresh.serve()
    running = Sandbox(fresh)
    running.write("/dev/shm/note", "in memory")
    (paused,) = running.fork()
    fresh("pause", paused.id)
    fresh.daemon.terminate()
    fresh.daemon.wait()
    fresh.serve()
    assert (running.state, paused.state) == ("running", "paused")

    if how == "systemd":
        (tmp_path / "state").write_text("stopping\n")
        end_as_systemd_would([fresh.daemon.pid, *sandbox_processes(fresh.home)])
    else:
        fresh("stop", "--suspend")
    fresh.daemon.wait(300)
    assert not sandbox_processes(fresh.home)
    fresh.serve()
    assert [(each.state, each.read("/dev/shm/note")) for each in (running, paused)] == [("suspended", "in memory")] * 2
