"""Creates, commands and forks over REST, with the gateway holding a secret, in turns with the bare VMM."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bare import BareVmm, Model
from figures import Samples
from lab.airlock import Airlock

FORK_WAYS = 16
EXECS_A_ROUND = 10
# Long enough for the pool to refill, so that this is not what a later step competes with.
SETTLE_SECONDS = 4


def create(airlock: Airlock, expected: str, **fields: Any) -> str:
    _, sandbox = airlock.request("POST", "/v1/sandboxes", {"secrets": [{"name": "TOKEN"}], **fields})
    if sandbox.get("started_by") != expected:
        raise RuntimeError(f"a create by {expected} was to be timed: {sandbox}")
    return str(sandbox["id"])


def run(airlock: Airlock, sandbox: str, *argv: str) -> str:
    _, result = airlock.request("POST", f"/v1/sandboxes/{sandbox}/exec", {"argv": argv})
    if result.get("exit_code") != 0:
        raise RuntimeError(f"a wrong result was timed: {result}")
    return str(result["stdout"])


def check_answer(runner: Callable[..., str], *first: Any) -> None:
    word = secrets.token_hex(8)
    if runner(*first, "echo", word) != word + "\n":
        raise RuntimeError("a wrong result was timed")


def start_bare(vmm: BareVmm) -> None:
    vmm.load()
    vmm.go()
    vmm.run("/bin/true")


@contextlib.contextmanager
def model_of(airlock: Airlock) -> Iterator[tuple[str, Model]]:
    """A sandbox, and the model of its VMM and its boot snapshot."""
    sandbox = airlock("create", "--secret", "TOKEN").strip()
    (memory,) = (airlock.data / "sandboxes" / sandbox).glob("*/memory")
    (snapshot,) = (file.parent for file in airlock.data.glob("boot/*/memory") if file.samefile(memory))
    yield sandbox, Model(airlock, sandbox, snapshot)
    airlock("rm", sandbox)


def measure_creates(airlock: Airlock, rounds: int) -> dict[str, Any]:
    samples = Samples()
    with model_of(airlock) as (_, model):
        for _ in range(rounds):
            time.sleep(SETTLE_SECONDS)
            with contextlib.closing(BareVmm(model)) as vmm:
                with samples.timing("bare"):
                    start_bare(vmm)
                check_answer(vmm.run)
                with samples.timing("pooled"):
                    pooled = create(airlock, "pool")
                    run(airlock, pooled, "/bin/true")
                # The pool has one guest, and waits for calm before it makes another.
                with samples.timing("unpooled"):
                    unpooled = create(airlock, "restore")
                    run(airlock, unpooled, "/bin/true")
                for sandbox in (pooled, unpooled):
                    check_answer(run, airlock, sandbox)
                airlock("rm", unpooled)
                time.sleep(SETTLE_SECONDS)
                for _ in range(EXECS_A_ROUND):
                    with samples.timing("exec"):
                        run(airlock, pooled, "/bin/true")
                    with samples.timing("exec_straight"):
                        vmm.run("/bin/true")
                airlock("rm", pooled)
    return samples.report(
        pooled_to_exec=("pooled", "exec", 3),
        pooled_to_bare=("pooled", "bare", 1 / 15),
        unpooled_to_bare=("unpooled", "bare", 1.15),
        exec_to_straight=("exec", "exec_straight", 1.2),
    )


def measure_forks(airlock: Airlock, rounds: int) -> dict[str, Any]:
    samples = Samples()
    with model_of(airlock) as (parent, model), ThreadPoolExecutor(FORK_WAYS) as threads:
        for _ in range(rounds):
            time.sleep(SETTLE_SECONDS)
            with contextlib.ExitStack() as stack:
                vmms = [stack.enter_context(contextlib.closing(BareVmm(model))) for _ in range(FORK_WAYS)]
                with samples.timing("bare"):
                    list(threads.map(start_bare, vmms))
            with samples.timing("fork"):
                _, reply = airlock.request("POST", f"/v1/sandboxes/{parent}/fork", {"count": FORK_WAYS})
                children = [item["sandbox"]["id"] for item in reply["items"]]
                list(threads.map(lambda child: run(airlock, child, "/bin/true"), children))
            airlock("rm", *children)
    return samples.report(fork_to_bare=("fork", "bare", 1.25))
