"""The REST calls that are timed, each with a check of its result, and a view of a sandbox's processes."""

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lab.airlock import PROGRAM, Airlock

SPAWNER = "/usr/local/bin/spawner"
# A new guest in the pool idles for up to this long before it is paused, and cannot be taken during that pause.
CALM_SECONDS = 5
CALM_SHARE = 0.2  # Of one core.


def require(holds: bool, what: object) -> None:
    if not holds:
        raise RuntimeError(f"a wrong result was measured: {what}")


def create(airlock: Airlock, started_by: str | None, **fields: Any) -> str:
    """Its gateway holds a secret. With `started_by`, it must have started in that way."""
    _, sandbox = airlock.request("POST", "/v1/sandboxes", {"secrets": [{"name": "TOKEN"}], **fields})
    require(sandbox.get("state") == "running" and started_by in (None, sandbox["started_by"]), sandbox)
    return str(sandbox["id"])


def run(airlock: Airlock, sandbox: str, *argv: str) -> str:
    _, result = airlock.request("POST", f"/v1/sandboxes/{sandbox}/exec", {"argv": argv})
    require(result.get("exit_code") == 0, result)
    return str(result["stdout"])


def sh(airlock: Airlock, sandbox: str, script: str) -> str:
    return run(airlock, sandbox, "bash", "-ec", script)


def install_spawner(airlock: Airlock, sandbox: str) -> None:
    airlock("cp", PROGRAM.with_name("spawner"), f"{sandbox}:{SPAWNER}")


def check_answer(runner: Callable[..., str], *first: Any) -> None:
    word = secrets.token_hex(8)
    require(runner(*first, "echo", word) == word + "\n", "an echo")


def family_of(process: Path) -> list[Path]:
    children = []
    # A process may end while it is looked at.
    with contextlib.suppress(OSError):
        children = [pid for task in process.glob("task/*/children") for pid in task.read_text().split()]
    return [process, *(member for pid in children for member in family_of(Path("/proc", pid)))]


def processes_of(airlock: Airlock, sandbox: str) -> list[Path]:
    """Its shim, whose output goes to the sandbox's folder, and all that the shim has started."""
    assert airlock.daemon
    for process in family_of(Path(f"/proc/{airlock.daemon.pid}")):
        with contextlib.suppress(OSError):
            if sandbox in os.readlink(process / "fd/1"):
                return family_of(process)
    raise RuntimeError(f"sandbox {sandbox} has no shim")


def vmm_of(airlock: Airlock, sandbox: str) -> Path:
    names = ("qemu", "firecracker")
    return next(each for each in processes_of(airlock, sandbox) if (each / "comm").read_text().startswith(names))


@contextlib.contextmanager
def namespace_of(airlock: Airlock, sandbox: str) -> Iterator[int]:
    with open(vmm_of(airlock, sandbox) / "ns/net") as namespace:
        yield namespace.fileno()


def wait_until_calm(airlock: Airlock) -> None:
    """Until the daemon and all that it has started use next to no CPU, as when the pool is full."""
    assert airlock.daemon
    daemon = Path(f"/proc/{airlock.daemon.pid}")

    def used_seconds() -> float:
        ticks = 0
        for process in family_of(daemon):
            with contextlib.suppress(OSError):
                ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
        return ticks / os.sysconf("SC_CLK_TCK")

    calm_seconds = 0
    while calm_seconds < CALM_SECONDS:
        before = used_seconds()
        time.sleep(1)
        calm_seconds = calm_seconds + 1 if abs(used_seconds() - before) < CALM_SHARE else 0


def mib_in(file: Path, field: str) -> float:
    """A figure of /proc/PID/status or the like."""
    return int(file.read_text().split(f"\n{field}:")[1].split()[0]) / 1024
