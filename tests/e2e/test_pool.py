"""Guests and shims that are made before they are asked for."""

import time
from pathlib import Path

import pytest

from support import Sandbox, eventually, kill_all, sandbox_processes


@pytest.fixture
def pool(fresh, world):
    fresh.serve(*world.serve_flags(), "--pool", "1")
    return fresh


def waiting(airlock, program):
    found = sandbox_processes(airlock.data / "tmp")
    return [pid for pid, argv in found.items() if Path(argv[0]).name.startswith(program)]


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def ready_guest(airlock):
    """One that uses no CPU any more."""

    def at_rest():
        before = {pid: cpu_ticks(pid) for pid in waiting(airlock, ("qemu-system", "firecracker"))}
        time.sleep(2)
        return [pid for pid, ticks in before.items() if cpu_ticks(pid) == ticks]

    (vmm,) = eventually(at_rest, 300)
    return vmm


@pytest.mark.slow
def test_a_pooled_guest_is_used_once_and_is_like_any_other(pool, world):
    pool("secret", "set", "TOKEN", "--for", "api.example.com", input="the real value")
    assert sandbox_processes(pool.data) == {}
    first = Sandbox(pool)
    assert first.inspect()["started_by"] == "restore"
    first.write("/root/mark", "first")
    vmm = ready_guest(pool)
    assert pool("ls", "-q").split() == [first.id]

    options = ["--secret", "TOKEN", "--name", "second", "--idempotency-key", "k"]
    second = Sandbox(pool, *options)
    assert (second.inspect()["started_by"], second.vmm(), Sandbox(pool, *options).id) == ("pool", vmm, second.id)
    assert pool("ps", "-q", second.id) == ""
    before = time.time()
    hostname, now = second.sh("hostname; date +%s.%N; test ! -e /root/mark").split()
    assert (hostname, before - 1 < float(now) < time.time() + 1) == (second.id, True)
    assert second.curl('-H "Authorization: $TOKEN" https://api.example.com/')[0] == 200
    assert second.curl("https://evil.example.net/")[0] == 403
    assert world.shared.requests[0].headers["Authorization"] == "the real value"
    assert eventually(lambda: {"api.example.com", "evil.example.net"} <= {r["host"] for r in second.audit("request")})

    # A fork and a wake take a shim that is waiting.
    second.write("/root/mark", "second")
    ready_guest(pool)
    shims = waiting(pool, "airlock-shim")
    (child,) = second.fork()
    assert (child.pid_of("airlock-shim") in shims, child.read("/root/mark")) == (True, "second")
    assert child.curl("https://api.example.com/")[0] == 200
    assert eventually(lambda: child.audit("request"))

    # What waits ends with the daemon, and what was claimed does not.
    pool.crash()
    eventually(lambda: not sandbox_processes(pool.data / "tmp"))
    pool.serve()
    assert [each.read("/root/mark") for each in (first, second, child)] == ["first", "second", "second"]
    assert list((pool.data / "tmp").iterdir()) == []
    kill_all([second.vmm()])
    eventually(lambda: second.state == "dead")
    assert "the VMM" in second.inspect()["death"]["cause"]


@pytest.mark.host_only
@pytest.mark.slow
def test_what_has_died_in_the_pool_is_passed_over_and_a_prune_or_a_stop_empties_it(pool):
    pool("rm", Sandbox(pool).id)
    ready_guest(pool)
    kill_all(waiting(pool, "airlock-gateway"))
    # That guest is passed over, unless its shim has restarted the gateway by now.
    assert Sandbox(pool, "--allow", "api.example.com").curl("https://api.example.com/")[0] == 200
    ready_guest(pool)
    kill_all(waiting(pool, ("qemu-system", "firecracker")))
    assert Sandbox(pool).sh("echo alive") == "alive\n"

    # Each comes as a rule in the middle of a refill.
    for end in (lambda: pool("prune", "--all"), pool.stop):
        pool("rm", Sandbox(pool).id)
        eventually(lambda: waiting(pool, ("qemu-system", "firecracker")))
        end()
        assert list((pool.data / "tmp").iterdir()) == []
        eventually(lambda: not sandbox_processes(pool.data / "tmp"))
