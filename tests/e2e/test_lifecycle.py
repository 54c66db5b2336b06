"""Creating and removing sandboxes, and what survives the daemon."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from lab.airlock import ROOT
from support import Sandbox, eventually, links_held_by, proc_field, processes, sandbox_processes


def namespaces_held_by(pid):
    return {link for _, link in links_held_by([pid]) if link.startswith(("net:", "mnt:", "user:", "pid:"))}


class Footprint:
    """Notes how the host looks with an idle daemon, to check later that a sandbox has left nothing."""

    def __init__(self, airlock):
        self.airlock = airlock
        self.pids, self.namespaces, self.cgroups = set(), set(), set()
        eventually(lambda: self.sockets() == 1)
        self.before = self.look()

    def sockets(self):
        """The daemon's. A socket from inside a sandbox's namespace would keep that alive."""
        with contextlib.suppress(OSError):
            return sum("socket:" in os.readlink(fd) for fd in Path(f"/proc/{self.airlock.daemon.pid}/fd").iterdir())

    def look(self):
        files = {os.path.join(top, name) for top, dirs, names in os.walk(self.airlock.home) for name in dirs + names}
        # Audit logs outlive their sandboxes on purpose.
        files = {file for file in files if not file.startswith(f"{self.airlock.home}/audit/")}
        # So does the mark that the CLI has told the user once about the emulated CPU.
        files.discard(f"{self.airlock.home}/emulation-announced")
        cgroups = {path for path in self.cgroups if os.path.exists(path)}
        # The tests of other runs mount filesystems in their own folders meanwhile.
        mounts = [Path(line.split()[4]) for line in Path("/proc/self/mountinfo").read_text().splitlines()]
        mounts = [path for path in mounts if path.is_relative_to(self.airlock.home) or not path.is_relative_to(ROOT)]
        return files, cgroups, mounts, self.airlock("ls", "-q")

    def note_processes(self):
        family = sandbox_processes(self.airlock.home)
        self.pids |= family.keys()
        for ledger in self.airlock.home.glob("data/**/cgroups"):
            with contextlib.suppress(OSError):
                self.cgroups |= set(ledger.read_text().split())
        for pid in family:
            with contextlib.suppress(OSError):
                self.namespaces |= namespaces_held_by(pid) - namespaces_held_by(os.getpid())
        return family

    def assert_nothing_left(self):
        assert not self.note_processes()
        assert not self.pids & processes().keys()
        assert self.look() == self.before
        eventually(lambda: self.sockets() == 1)
        for pid in processes():
            with contextlib.suppress(OSError):
                assert not self.namespaces & namespaces_held_by(pid)


@pytest.fixture
def footprint(fresh):
    fresh.serve()
    return Footprint(fresh)


def test_a_create_is_a_restore_with_its_own_identity(create):
    first, second = create(), create()
    assert first.inspect()["started_by"] == "restore"
    probe = "cat /proc/sys/kernel/hostname; head -c 16 /dev/urandom | base64"
    (name_a, random_a), (name_b, random_b) = (sandbox.sh(probe).splitlines() for sandbox in (first, second))
    assert (name_a, name_b) == (first.id, second.id)
    assert random_a != random_b
    # The snapshot is older than this test, and an unset clock would be behind by that much.
    before = time.time()
    guest_time = float(first.sh("date +%s.%N"))
    assert before - 2 < guest_time < time.time() + 2


def test_siblings_share_memory_but_no_writes(create):
    first, second = create(), create()
    first.sh("echo mine > /root/file; echo mine > /dev/shm/file; sync")
    assert second.attempt("ls /root/file /dev/shm/file").stdout == ""
    assert (first.machine / "memory").samefile(second.machine / "memory")
    mappings = Path(f"/proc/{first.vmm()}/smaps").read_text().split("/vm/memory\n")[1:]
    shared = [line for mapping in mappings for line in mapping.split("VmFlags")[0].splitlines() if "Shared_" in line]
    assert sum(int(line.split()[1]) for line in shared) > 4096


@pytest.mark.slow
def test_sizes_are_as_asked(create):
    sandbox = create("--cpus", str(min(2, os.cpu_count())), "--memory", "384m", "--disk", "1G")
    cpus, memory_kib, disk_mib = sandbox.sh(
        "nproc; awk 'NR==1 {print $2}' /proc/meminfo; df -m --output=size / | tail -1"
    ).split()
    assert int(cpus) == min(2, os.cpu_count())
    assert 300 < int(memory_kib) / 1024 <= 384
    assert 900 < int(disk_mib) <= 1024


def test_a_cold_boot_on_request(create):
    sandbox = create("--cold", "--env", "GREETING=hello")
    assert (sandbox.inspect()["started_by"], sandbox.sh("echo $GREETING")) == ("boot", "hello\n")


def test_the_vmm_has_no_privilege(create):
    sandbox = create()
    for pid in (sandbox.vmm(), sandbox.pid_of("airlock-gateway")):
        assert [proc_field(pid, "status", name) for name in ("CapEff", "NoNewPrivs", "Seccomp")] == [0, 1, 2]
        assert proc_field(pid, "status", "Uid") != 0
    routes = Path(f"/proc/{sandbox.vmm()}/net/route").read_text().splitlines()[1:]
    assert sorted(route.split()[0] for route in routes) == ["control", "egress"]


@pytest.mark.quick
def test_rm_leaves_nothing(fresh, footprint):
    sandbox = Sandbox(fresh)
    sandbox.detach("sleep 600")
    assert len(footprint.note_processes()) >= 3
    fresh("rm", sandbox.id)
    footprint.assert_nothing_left()


def test_run_passes_on_input_and_status_and_leaves_nothing(fresh, footprint):
    result = fresh.attempt("run", "--", "sh", "-c", "tr a-z A-Z; exit 3", input="piped")
    assert (result.returncode, result.stdout) == (3, "PIPED")
    assert fresh.attempt("run", "--", "no-such-program").returncode == 127
    footprint.assert_nothing_left()


def test_a_failed_create_leaves_nothing(fresh, footprint):
    assert "Not a directory" in fresh.attempt("create", "--copy", f"{__file__}:/etc/passwd/x").stderr
    footprint.assert_nothing_left()
    with fresh.popen("create", "--cold") as process:

        def vmms():
            family = footprint.note_processes().items()
            return [pid for pid, argv in family if Path(argv[0]).name.startswith(("qemu-system", "firecracker"))]

        os.kill(eventually(vmms)[0], signal.SIGKILL)
        assert process.wait(60) == 1
        assert b"did not start" in process.stderr.read()
    footprint.assert_nothing_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["creating", "running"])
def test_an_interrupted_run_leaves_nothing(fresh, footprint, number, moment):
    with fresh.popen("run", "--", "sh", "-c", "echo ready; exec sleep 600") as process:
        if moment == "running":
            assert process.stdout.readline() == b"ready\n"
        eventually(footprint.note_processes)
        process.send_signal(number)
        assert process.wait(60) == -number
    eventually(lambda: fresh("ls", "-q") == "")
    footprint.assert_nothing_left()


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_sandboxes_outlive_the_daemon(fresh, world, end):
    fresh.serve(*world.serve_flags())
    fresh("secret", "set", "K", "--for", "api.example.com", input="kept")
    sandbox = Sandbox(fresh, "--name", "survivor", "--secret", "K")
    command = sandbox.detach('while sleep 0.2; do curl -sS -H "X-Api-Key: $K" https://api.example.com/; done')
    getattr(fresh, end)()
    world.reset()
    assert eventually(lambda: world.shared.requests)[0].headers["X-Api-Key"] == "kept"

    # This starts a daemon by itself.
    assert fresh("ls", "-q").split() == [sandbox.id]
    assert "hello from" in fresh("logs", "survivor", command)
    fresh("rm", "survivor")
    assert not sandbox_processes(fresh.home)


def test_a_daemon_killed_during_a_create_is_cleaned_up_after(fresh, footprint):
    with fresh.popen("create", "--memory", "320M") as process:
        eventually(lambda: len(footprint.note_processes()) >= 5)
        fresh.crash()
        process.kill()
    fresh.serve()
    footprint.assert_nothing_left()
