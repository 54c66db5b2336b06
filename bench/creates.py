"""Creates, commands and forks over REST, in turns with the bare VMM."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bare import BareVmm, twins_of
from calls import check_answer, create, run
from figures import Report, Samples, Target
from lab.airlock import Airlock

FORK_WAYS = 16
CREATES_A_ROUND = 3
EXECS_A_CREATE = 10
# Long enough for the pool to refill, so that this is not what a later step competes with.
SETTLE_SECONDS = 4


def ms_in_the_guest(airlock: Airlock, sandbox: str) -> float:
    """How much of a create came after the guest's CPU had begun to run."""
    (line,) = [line for line in airlock.log("answering a create") if line["id"] == sandbox]
    return float(line["guest_ran_ms"])


def time_creates(airlock: Airlock, vmm: BareVmm, samples: Samples) -> None:
    with samples.timing("bare_ms"):
        with samples.timing("bare_until_loaded_ms"):
            vmm.load()
        vmm.go()
        vmm.run("/bin/true")
    check_answer(vmm.run)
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
    airlock("rm", unpooled)
    time.sleep(SETTLE_SECONDS)
    for _ in range(EXECS_A_CREATE):
        with samples.timing("exec_ms"):
            run(airlock, pooled, "/bin/true")
        with samples.timing("exec_straight_ms"):
            vmm.run("/bin/true")
    airlock("rm", pooled)


def measure_creates(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    with twins_of(airlock, create(airlock, "restore")) as new_twin:
        for _ in range(rounds * CREATES_A_ROUND):
            time.sleep(SETTLE_SECONDS)
            with new_twin() as vmm:
                time_creates(airlock, vmm, samples)
    emulated = airlock.request("GET", "/v1/daemon")[1]["engine"] == "qemu-emulated"
    return samples.report(
        pooled_to_later_exec=Target("pooled_ms", "exec_ms", at_most=3),
        **({"bare_to_pooled": Target("bare_ms", "pooled_ms", at_least=15)} if emulated else {}),
        unpooled_to_bare=Target("unpooled_ms", "bare_ms", at_most=1.15),
        until_cpu_runs_to_bare=Target("unpooled_until_cpu_runs_ms", "bare_until_loaded_ms", at_most=1.3),
        exec_to_straight=Target("exec_ms", "exec_straight_ms", at_most=1.2),
    )


def measure_forks(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    parent = create(airlock, "restore")
    with twins_of(airlock, parent) as new_twin, ThreadPoolExecutor(FORK_WAYS) as threads:
        for _ in range(rounds):
            time.sleep(SETTLE_SECONDS)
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
