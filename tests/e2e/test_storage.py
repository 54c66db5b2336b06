"""The storage pool, a disk that fills, and a power cut."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from support import Sandbox, cut_power_to_pool, eventually, findings, free_mib, kill_all, sandbox_processes

pytestmark = pytest.mark.host_only


def loop_devices(airlock):
    return subprocess.check_output(["/usr/sbin/losetup", "-j", airlock.home / "pool.xfs"], text=True).splitlines()


@pytest.mark.slow
def test_the_pool_shares_disks_and_leaves_the_host_no_mount(pooled):
    assert "XFS pool" in findings(pooled)[1]["storage"]["detail"]
    parent = Sandbox(pooled)
    parent.sh("yes | dd of=/root/big bs=1M count=200 iflag=fullblock oflag=direct")
    before = free_mib(pooled.data)
    children = parent.fork("-n", "3")
    assert before - free_mib(pooled.data) < 200
    assert str(pooled.home) not in Path("/proc/self/mountinfo").read_text()

    pooled.crash()
    pooled.serve()
    assert (children[2].sh("stat -c %s /root/big"), len(loop_devices(pooled))) == (f"{200 << 20}\n", 1)
    pooled.close()
    eventually(lambda: not loop_devices(pooled))
    assert "cannot be changed" in pooled.attempt("setup", "--no-storage-pool").stderr


def test_on_a_full_disk_work_is_refused_and_the_sandbox_runs_on(pooled):
    sandbox = Sandbox(pooled)
    sandbox.write("/dev/shm/note", "alive")
    snapshot = sandbox.snapshot()
    operations = [["snapshot", "create"], ["suspend"], ["fork"]]
    filler = pooled.data / "filler"
    for spare_mib in (200, 0):
        with filler.open("ab") as file, contextlib.suppress(OSError):
            while free_mib(pooled.data) >= spare_mib:
                os.posix_fallocate(file.fileno(), filler.stat().st_size, 1 << 20)
        assert free_mib(pooled.data) <= spare_mib + 2
        for operation in [
            *([*words, sandbox.id] for words in operations),
            ["rollback", sandbox.id, snapshot],
            ["create"],
        ]:
            result = pooled.attempt(*operation)
            assert (result.returncode, "make room" in result.stderr or "No space" in result.stderr) == (1, True), result
        # With no room at all, its own first write has it paused.
        assert spare_mib == 0 or (sandbox.state, sandbox.read("/dev/shm/note")) == ("running", "alive")
    pooled("snapshot", "rm", snapshot)
    filler.unlink()
    eventually(lambda: free_mib(pooled.data) > 500 and sandbox.state == "running")
    pooled("suspend", sandbox.id)
    assert sandbox.sh("echo x > /root/file; sync; cat /dev/shm/note") == "alive"


@pytest.mark.slow
def test_a_disk_that_fills_during_a_suspend(pooled):
    sandbox = Sandbox(pooled)
    sandbox.sh("fallocate -l 300M /dev/shm/big; echo alive > /dev/shm/note")
    folder = pooled.data / "sandboxes" / sandbox.id
    with pooled.popen("suspend", sandbox.id) as suspending, (pooled.data / "filler").open("wb") as filler:
        # The image is linked only after the check for room has passed.
        while not list(folder.glob("saved-*/image")):
            assert suspending.poll() is None
        os.posix_fallocate(filler.fileno(), 0, (free_mib(pooled.data) - 100) << 20)
        assert (suspending.wait(120), b"No space left" in suspending.stderr.read()) == (1, True)
    assert (sandbox.state, sandbox.sh("cat /dev/shm/note"), sandbox.machine.name[:4]) == ("running", "alive\n", "run-")


def test_what_was_acknowledged_survives_a_power_cut(pooled):
    suspended, woken = Sandbox(pooled), Sandbox(pooled)
    woken.write("/root/note", "on disk")
    pooled("suspend", woken.id)
    pooled("resume", woken.id)
    suspended.write("/dev/shm/note", "snapshot")
    snapshot = suspended.snapshot()
    suspended.write("/dev/shm/note", "suspend")
    pooled("suspend", suspended.id)

    cut_power_to_pool(pooled)
    kill_all([pooled.daemon.pid, *sandbox_processes(pooled.home)])
    eventually(lambda: not loop_devices(pooled))
    pooled.serve()

    with open(os.devnull, "wb") as nowhere:
        pooled("snapshot", "export", snapshot, capture_output=False, stdout=nowhere)
    assert Sandbox(pooled, "--template", snapshot).read("/dev/shm/note") == "snapshot"
    assert suspended.read("/dev/shm/note") == "suspend"
    pooled("resume", "--cold", woken.id)
    assert woken.read("/root/note") == "on disk"
