"""A guest that does its worst harms no neighbour, and can be removed."""

import os
import signal

import pytest

from support import Sandbox, eventually, sandbox_processes

SMALL = ["--memory", "256M", "--disk", "64M"]


@pytest.fixture(scope="module")
def neighbour(airlock):
    return Sandbox(airlock, *SMALL, "--allow", "api.example.com")


@pytest.fixture
def hostile(airlock, create, neighbour):
    sandbox = create(*SMALL)
    yield sandbox
    assert "hello" in neighbour.sh("head -c 1000000 /dev/zero > /root/f; sync; curl -sSf http://api.example.com/")
    airlock("rm", sandbox.id)
    assert not sandbox.folder.exists()
    assert not sandbox_processes(sandbox.folder)


def console_of(sandbox):
    return (sandbox.machine / "console.log").read_bytes()


def test_a_fork_bomb(airlock, hostile):
    # Having left the agent's cgroup, as root can, it is held by nothing inside the guest.
    bomb = "echo $$ > /sys/fs/cgroup/cgroup.procs; echo lit > /dev/console; f() { f | f & }; f; sleep 600"
    hostile.detach(bomb)
    eventually(lambda: b"lit" in console_of(hostile))


def test_a_full_disk(hostile):
    assert "No space left" in hostile.attempt("cat /dev/zero > /root/fill").stderr
    assert hostile.sh("sync; echo alive") == "alive\n"
    assert (hostile.machine / "disk").stat().st_size == 64 << 20


def test_a_flooded_console(hostile):
    hostile.detach("seq -f 'line %.0f of a flood that never ends' 999999999 > /dev/console")
    eventually(lambda: b"flood" in console_of(hostile) and b"line 1 of" not in console_of(hostile), 240)
    assert len(console_of(hostile)) <= 144 << 10


@pytest.mark.slow
def test_dropping_all_its_own_packets(airlock, hostile):
    unplug = "sleep 1; for d in /sys/bus/virtio/drivers/virtio_net/virtio*; do echo ${d##*/} > ${d%/*}/unbind; done"
    hostile.detach(unplug + "; echo gone > /dev/console")
    eventually(lambda: b"gone" in console_of(hostile))
    with airlock.popen("exec", hostile.id, "--", "true") as waiting:
        assert hostile.inspect()["state"] == "running"
        assert waiting.wait(120) == 125
        assert b"does not answer" in waiting.stderr.read()


def test_a_kernel_panic(airlock, hostile):
    result = hostile.attempt("echo c > /proc/sysrq-trigger")
    assert (result.returncode, "Kernel panic" in result.stderr) == (125, True)
    details = hostile.inspect()
    assert (details["state"], "sysrq" in details["death"]["cause"]) == ("dead", True)
    assert details["death"]["console"]
    reader = hostile.airlock.with_key("--role", "read")
    assert reader.request("GET", f"/v1/sandboxes/{hostile.id}")[1]["death"]["console"] == []
    assert airlock("ls", "-q", "--state", "dead").split() == [hostile.id]


@pytest.mark.parametrize(("victim", "cause"), [("vmm", "the VMM was killed by SIGKILL"), ("shim", "shim was killed")])
def test_a_killed_vmm_or_shim_is_reported(hostile, victim, cause):
    cgroups = (hostile.machine / "cgroups").read_text().split() if os.geteuid() == 0 else []
    os.kill(hostile.vmm() if victim == "vmm" else hostile.pid_of("airlock-shim"), signal.SIGKILL)
    assert cause in eventually(lambda: hostile.inspect()["death"])["cause"]
    assert not any(map(os.path.exists, cgroups))
