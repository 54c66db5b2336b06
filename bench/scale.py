"""Whether costs grow with the catalog, or with time."""

import contextlib
import sqlite3
import statistics
import time
from pathlib import Path
from typing import Any

from creates import check_answer, create, run
from figures import Samples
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


def measure_catalog(airlock: Airlock, rounds: int) -> dict[str, Any]:
    samples = Samples()
    original = create(airlock, "restore")
    airlock("suspend", original)
    for count in [1000, 10_000] * rounds + [1]:
        airlock.stop()
        fill_catalog(airlock, original, count)
        with samples.timing(f"daemon_start_{count}"):
            airlock.serve()
        # Its first housekeeping is no part of a create.
        time.sleep(1)
        with samples.timing(f"create_{count}"):
            sandbox = create(airlock, "restore")
        airlock("rm", sandbox)
        for _ in range(10):
            with samples.timing(f"list_{count}"):
                page = airlock.request("GET", "/v1/sandboxes?limit=100")[1]
            if len(page["items"]) != min(count, 100):
                raise RuntimeError("a wrong result was timed")
    airlock("rm", original)
    return samples.report(
        create=("create_10000", "create_1000", SLACK),
        list=("list_10000", "list_1000", SLACK),
        daemon_start=("daemon_start_10000", "daemon_start_1000", 10),
    )


def holdings(airlock: Airlock) -> dict[str, int]:
    assert airlock.daemon
    process = Path(f"/proc/{airlock.daemon.pid}")
    time.sleep(1)
    return {
        "memory_kib": int((process / "status").read_text().split("RssAnon:")[1].split()[0]),
        "descriptors": len(list((process / "fd").iterdir())),
        "children": sum(len(task.read_text().split()) for task in process.glob("task/*/children")),
        "folders": len([*airlock.data.glob("sandboxes/*"), *airlock.data.glob("tmp/*")]),
    }


def measure_cycles(airlock: Airlock, rounds: int) -> dict[str, Any]:
    """One at a time: create, exec and remove. The second tenth is compared with the last."""
    times, held = [], []
    total = rounds * CYCLES_A_ROUND
    for done in range(1, total + 1):
        start = time.perf_counter()
        sandbox = create(airlock, "restore")
        check_answer(run, airlock, sandbox)
        if airlock.request("DELETE", f"/v1/sandboxes/{sandbox}")[0] != 204:
            raise RuntimeError(f"sandbox {sandbox} was not removed")
        times.append(time.perf_counter() - start)
        if done in (total // 5, total):
            held.append(holdings(airlock))
    tenth = total // 10
    drift = statistics.median(times[-tenth:]) / statistics.median(times[tenth : 2 * tenth])
    early, late = held
    steady = all(late[name] <= early[name] * (SLACK if name == "memory_kib" else 1) for name in early)
    report = {"cycles": total, "per_second": round(total / sum(times), 2), "drift": round(drift, 2)}
    return report | {"early": early, "late": late, "met": steady and drift <= SLACK}
