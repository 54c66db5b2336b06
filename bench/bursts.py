"""Many creates at once, each timed to the end of its first command."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bare import BareVmm, twins_of
from calls import check_answer, create, run, wait_until_calm
from figures import Report, Samples, Target
from lab.airlock import Airlock

SIZE = 50
SINGLE_CREATES = 5
ROUNDS_A_BURST = 4
CORES = len(os.sched_getaffinity(0))


def start_and_run(airlock: Airlock, started_by: str | None) -> str:
    sandbox = create(airlock, started_by)
    run(airlock, sandbox, "/bin/true")
    return sandbox


def time_at_once(samples: Samples, name: str, work: Callable[[int], str]) -> list[str]:
    """Each is timed from the one moment at which all were let go."""
    starts: list[float] = []
    barrier = threading.Barrier(SIZE, lambda: starts.append(time.perf_counter()))

    def timed(index: int) -> str:
        barrier.wait()
        result = work(index)
        samples.add(name, (time.perf_counter() - starts[0]) * 1000)
        return result

    with ThreadPoolExecutor(SIZE) as threads:
        return list(threads.map(timed, range(SIZE)))


def time_bare_vmms_in_order(airlock: Airlock, samples: Samples) -> None:
    """One restore at a time on each core, with no daemon: the least that a burst can cost with this VMM and agent."""
    restart(airlock)
    with twins_of(airlock, create(airlock, "restore")) as new_twin, contextlib.ExitStack() as stack:
        airlock.remove_sandboxes()
        vmms = [stack.enter_context(new_twin()) for _ in range(SIZE)]
        wait_until_calm(airlock)
        began = time.perf_counter()

        def start(vmm: BareVmm) -> None:
            vmm.start()
            samples.add("bare_in_order_ms", (time.perf_counter() - began) * 1000)

        with ThreadPoolExecutor(CORES) as threads:
            list(threads.map(start, vmms))
        check_answer(vmms[-1].run)


def restart(airlock: Airlock) -> None:
    """With the same flags, and an empty pool."""
    assert airlock.daemon
    assert isinstance(airlock.daemon.args, list)
    flags = airlock.daemon.args[2:]
    airlock.close()
    airlock.serve(*flags)


def measure_round(airlock: Airlock, samples: Samples) -> None:
    for _ in range(SINGLE_CREATES):
        restart(airlock)
        with samples.timing("one_create_ms"):
            start_and_run(airlock, "restore")
    restart(airlock)
    cold = time_at_once(samples, "cold_burst_ms", lambda _: start_and_run(airlock, "restore"))
    check_answer(run, airlock, cold[-1])
    airlock("rm", *cold)

    wait_until_calm(airlock)
    warm = time_at_once(samples, "repeated_burst_ms", lambda _: start_and_run(airlock, None))
    check_answer(run, airlock, warm[-1])
    described = [airlock.request("GET", f"/v1/sandboxes/{sandbox}")[1] for sandbox in warm]
    samples.add("repeated_from_the_pool", sum(sandbox["started_by"] == "pool" for sandbox in described))

    # These have run a command before, as a pooled guest has.
    for sandbox in warm:
        airlock("pause", sandbox)
    wait_until_calm(airlock)
    time_at_once(samples, "commands_in_paused_ms", lambda index: run(airlock, warm[index], "/bin/true"))


def measure(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    for _ in range(max(1, rounds // ROUNDS_A_BURST)):
        time_bare_vmms_in_order(airlock, samples)
        measure_round(airlock, samples)
    samples.add("orderly_queue_ms", samples.median("one_create_ms") * (SIZE / CORES + 1) / 2)
    return samples.report(
        cold_burst_to_queue=Target("cold_burst_ms", "orderly_queue_ms", at_most=1.25),
        cold_burst_to_bare_in_order=Target("cold_burst_ms", "bare_in_order_ms"),
        repeated_burst_to_paused=Target("repeated_burst_ms", "commands_in_paused_ms", at_most=1.5),
    )
