"""Creates and forks over REST, in turns with the bare VMM."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bare import BareVmm, twins_of
from calls import SPAWNER, check_answer, create, install_spawner, require, run, sh, wait_until_calm
from figures import Report, Samples, Target
from lab.airlock import Airlock

FORK_WAYS = 16
CREATES_A_ROUND = 2


def ms_in_the_guest(airlock: Airlock, sandbox: str) -> float:
    """How much of a create came after the guest's CPU had begun to run."""
    (line,) = [line for line in airlock.log("answering a create") if line["id"] == sandbox]
    return float(line["guest_ran_ms"])


def restore_with_minimal_init(airlock: Airlock) -> str:
    """A sandbox from a snapshot in which the spawner waits at the serial port, where no freeze has stopped it.

    A bare VMM restores that snapshot, and never wakes its agent. So the spawner does all that the guest does.
    """
    sandbox = create(airlock, None)
    install_spawner(airlock, sandbox)
    script = f"""echo $$ >/sys/fs/cgroup/cgroup.procs; stty -F /dev/ttyS0 raw -echo clocal
        echo | {SPAWNER} /bin/true; setsid {SPAWNER} /bin/true <>/dev/ttyS0 >&0 2>&0 & sleep 1"""
    sh(airlock, sandbox, script)
    snapshot = airlock("snapshot", "create", sandbox).strip()
    airlock("rm", sandbox)
    return create(airlock, "restore", template=snapshot)


def time_baselines(minimal: BareVmm, with_agent: BareVmm, samples: Samples) -> None:
    with samples.timing("bare_with_minimal_init_ms"):
        with samples.timing("bare_until_loaded_ms"):
            minimal.load()
        minimal.resume()
        require(minimal.ask_on_console().isdigit(), "the spawner did not run its command")
    with samples.timing("bare_with_agent_ms"):
        with_agent.start()
    check_answer(with_agent.run)


def time_creates(airlock: Airlock, samples: Samples) -> None:
    with samples.timing("pooled_ms"):
        pooled = create(airlock, "pool")
        run(airlock, pooled, "/bin/true")
    # The pool has one guest, and waits for calm before it makes another.
    with samples.timing("unpooled_ms"):
        start = time.perf_counter()
        unpooled = create(airlock, "restore")
        create_ms = (time.perf_counter() - start) * 1000
        run(airlock, unpooled, "/bin/true")
    samples.add("unpooled_until_cpu_runs_ms", create_ms - ms_in_the_guest(airlock, unpooled))
    for sandbox in (pooled, unpooled):
        check_answer(run, airlock, sandbox)
    airlock("rm", pooled, unpooled)


def measure_creates(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    with (
        twins_of(airlock, create(airlock, "restore")) as new_twin,
        twins_of(airlock, restore_with_minimal_init(airlock)) as new_minimal_twin,
    ):
        for _ in range(rounds * CREATES_A_ROUND):
            wait_until_calm(airlock)
            with new_minimal_twin() as minimal, new_twin() as with_agent:
                time_baselines(minimal, with_agent, samples)
            time_creates(airlock, samples)
    return samples.report(
        unpooled_to_minimal_init=Target("unpooled_ms", "bare_with_minimal_init_ms", at_most=1.25),
        unpooled_to_bare_with_agent=Target("unpooled_ms", "bare_with_agent_ms", at_most=1.15),
        until_cpu_runs_to_bare=Target("unpooled_until_cpu_runs_ms", "bare_until_loaded_ms", at_most=1.15),
        pooled_to_minimal_init=Target("pooled_ms", "bare_with_minimal_init_ms"),
    )


def measure_forks(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    parent = create(airlock, "restore")
    with twins_of(airlock, parent) as new_twin, ThreadPoolExecutor(FORK_WAYS) as threads:
        for _ in range(rounds):
            wait_until_calm(airlock)
            with contextlib.ExitStack() as stack:
                vmms = [stack.enter_context(new_twin()) for _ in range(FORK_WAYS)]
                with samples.timing("bare_ms"):
                    list(threads.map(BareVmm.start, vmms))
            with samples.timing("fork_ms"):
                _, reply = airlock.request("POST", f"/v1/sandboxes/{parent}/fork", {"count": FORK_WAYS})
                children = [item["sandbox"]["id"] for item in reply["items"]]
                list(threads.map(partial(run, airlock), children, ["/bin/true"] * FORK_WAYS))
            airlock("rm", *children)
    return samples.report(fork_to_bare=Target("fork_ms", "bare_ms", at_most=1.25))


def measure_boots(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    for started_by in ["restore", "boot"] * rounds:
        with samples.timing(f"{started_by}_ms"):
            sandbox = create(airlock, started_by, cold=started_by == "boot")
            check_answer(run, airlock, sandbox)
        airlock("rm", sandbox)
    return samples.report(boot_to_restore=Target("boot_ms", "restore_ms", at_least=5))
