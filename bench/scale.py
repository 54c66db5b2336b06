"""Whether costs grow with the catalog, or with time."""

import contextlib
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from calls import check_answer, create, family_of, mib_in, require, run
from figures import Report, Samples, Target
from lab.airlock import Airlock

CYCLES_A_ROUND = 625
# What noise may add to a ratio that should be 1.
SLACK = 1.25


def fill_catalog(airlock: Airlock, original: str, count: int) -> None:
    """With copies of one suspended sandbox's row. They have no files, and are never woken."""
    with contextlib.closing(sqlite3.connect(airlock.home / "catalog.db")) as catalog, catalog:
        catalog.execute("DELETE FROM sandboxes WHERE id != ?", [original])
        catalog.executemany(
            "INSERT INTO sandboxes (project, id, state, record) "
            "SELECT project, :new, state, replace(record, id, :new) FROM sandboxes WHERE id = :old",
            [{"old": original, "new": f"sb{number:016}"} for number in range(count - 1)],
        )


def measure_catalog(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    original = create(airlock, "restore")
    airlock("suspend", original)
    for count in [1000, 10_000] * rounds + [1]:
        airlock.stop()
        fill_catalog(airlock, original, count)
        with samples.timing(f"daemon_start_{count}_ms"):
            airlock.serve()
        # Its first housekeeping is no part of a create.
        time.sleep(1)
        for _ in range(5):
            with samples.timing(f"create_{count}_ms"):
                sandbox = create(airlock, "restore")
            airlock("rm", sandbox)
        for _ in range(10):
            with samples.timing(f"list_{count}_ms"):
                page = airlock.request("GET", "/v1/sandboxes?limit=100")[1]
            require(len(page["items"]) == min(count, 100), "the page is short")
    return samples.report(
        create_10000_to_1000=Target("create_10000_ms", "create_1000_ms", at_most=SLACK),
        list_10000_to_1000=Target("list_10000_ms", "list_1000_ms", at_most=SLACK),
        daemon_start_10000_to_1000=Target("daemon_start_10000_ms", "daemon_start_1000_ms", at_most=10),
    )


def holdings(airlock: Airlock) -> dict[str, float]:
    """Each count includes something that is always there, so that it can be divided by."""
    assert airlock.daemon
    process = Path(f"/proc/{airlock.daemon.pid}")
    time.sleep(1)
    return {
        "memory_mib": mib_in(process / "status", "RssAnon"),
        "descriptors": len(list((process / "fd").iterdir())),
        "processes": len(family_of(process)),
        "folders": sum(1 for name in ("sandboxes", "tmp") for _ in (airlock.data / name).glob("**/")),
        "mounts": len((process / "mounts").read_text().splitlines()),
    }


def measure_cycles(airlock: Airlock, rounds: int) -> Report:
    """Create, exec and remove, with one client for each core. The second tenth is compared with the last."""
    samples = Samples()
    total, cores = rounds * CYCLES_A_ROUND, len(os.sched_getaffinity(0))
    compared = {1: "early", 9: "late"}

    def cycle(period: str) -> None:
        with samples.timing("cycle_ms"), samples.timing(f"{period}_cycle_ms"):
            sandbox = create(airlock, "restore")
            check_answer(run, airlock, sandbox)
            require(airlock.request("DELETE", f"/v1/sandboxes/{sandbox}")[0] == 204, f"{sandbox} is left")

    for tenth in range(10):
        start = time.perf_counter()
        with ThreadPoolExecutor(cores) as clients:
            list(clients.map(cycle, [compared.get(tenth, "other")] * (total // 10)))
        samples.add("cycles_a_core_per_s", total // 10 / cores / (time.perf_counter() - start))
        if tenth in compared:
            for name, value in holdings(airlock).items():
                samples.add(f"{compared[tenth]}_{name}", value)
    bounds = {"cycle_ms": SLACK, "memory_mib": SLACK, "descriptors": 1, "processes": 1, "folders": 1, "mounts": 1}
    return samples.report(
        **{f"late_to_early_{name}": Target(f"late_{name}", f"early_{name}", most) for name, most in bounds.items()}
    )
