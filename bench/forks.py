"""What a fork costs: in new disk for each child, and in the pause of the parent."""

import itertools
import os
import statistics
import threading
import time
from typing import Any

from figures import summary
from lab.airlock import Airlock

CHILDREN = 10
FILES_MIB = 1024
TARGET_SHARE = 0.01
# How much longer a pause may be with 8 times the RAM or the disk.
TARGET_GROWTH = 1.5
TICKER = "import os, time\nwhile True: os.write(1, b'.'); time.sleep(0.002)"


def sh(airlock: Airlock, sandbox: str, script: str) -> str:
    return str(airlock("exec", sandbox, "--", "bash", "-ec", script))


def write_files(airlock: Airlock, sandbox: str, direct: bool) -> None:
    flags = "oflag=direct" if direct else ""
    count = FILES_MIB // 64
    sh(airlock, sandbox, "head -c 1M /dev/urandom > /dev/shm/block")
    blocks = "cat $(yes /dev/shm/block | head -64)"
    sh(airlock, sandbox, f"for i in $(seq {count}); do {blocks} | dd of=/srv/$i bs=1M iflag=fullblock {flags}; done")
    sh(airlock, sandbox, "sync; echo 1 > /proc/sys/vm/drop_caches" if not direct else "sync")


def settled_free_mib(airlock: Airlock) -> float:
    """XFS frees and trims in the background, so this waits until the figure stands still."""
    readings: list[int] = []
    while len(readings) < 3 or len(set(readings[-3:])) > 1:
        os.sync()
        status = os.statvfs(airlock.data)
        readings.append(status.f_bfree * status.f_frsize)
        time.sleep(0.5)
    return readings[-1] / 2**20


def fork_cost_mib(airlock: Airlock, parent: str, count: int) -> float:
    before = settled_free_mib(airlock)
    children = airlock("fork", parent, "-n", str(count)).split()
    cost = before - settled_free_mib(airlock)
    for child in children:
        total = sh(airlock, child, "cmp -n 1M /srv/9 /dev/shm/block; du -smc --apparent-size /srv/* | tail -1")
        if total.split()[0] != str(FILES_MIB):
            raise RuntimeError(f"child {child} lacks its parent's files")
    airlock("rm", *children)
    return cost


def measure_disk(airlock: Airlock, _rounds: int) -> dict[str, Any]:
    """Files that went through the page cache have dirtied the guest's memory, even once it has dropped them."""
    report: dict[str, Any] = {}
    for name, direct in [("clean_page_cache", True), ("written_through_the_page_cache", False)]:
        parent = airlock("create").strip()
        write_files(airlock, parent, direct)
        one, many = fork_cost_mib(airlock, parent, 1), fork_cost_mib(airlock, parent, CHILDREN)
        airlock("rm", parent)
        report[name] = {
            "one_child_mib": round(one, 1),
            f"{CHILDREN}_children_mib": round(many, 1),
            "share_of_the_files_per_child": round(many / CHILDREN / FILES_MIB, 4),
        }
    return report | {"met": report["clean_page_cache"]["share_of_the_files_per_child"] < TARGET_SHARE}


class Parent:
    """A sandbox whose process writes a byte every 2 ms. The longest silence during a snapshot is its pause."""

    def __init__(self, airlock: Airlock, memory: str, disk: str, dirty_mib: int, files: bool = False) -> None:
        self.airlock = airlock
        self.id = airlock("create", "--memory", memory, "--disk", disk).strip()
        if files:
            write_files(airlock, self.id, direct=True)
        sh(airlock, self.id, f"yes | head -c {dirty_mib}M > /dev/shm/dirty")
        self.pauses: list[float] = []

    def measure(self) -> None:
        with self.airlock.popen("exec", self.id, "--", "python3", "-c", TICKER, bufsize=0) as ticker:
            output = ticker.stdout
            assert output
            output.read(1)
            ticks: list[float] = []
            listener = threading.Thread(
                target=lambda: ticks.extend(time.perf_counter() for _ in iter(lambda: output.read(4096), b""))
            )
            listener.start()
            time.sleep(0.2)
            snapshot = self.airlock("snapshot", "create", self.id).strip()
            time.sleep(0.2)
            ticker.terminate()
            listener.join()
        self.pauses.append(max(later - earlier for earlier, later in itertools.pairwise(ticks)) * 1000)
        self.airlock("snapshot", "rm", snapshot)


def measure_pause(airlock: Airlock, rounds: int) -> dict[str, Any]:
    parents = {
        "baseline": Parent(airlock, "512M", "1G", 10),
        "4G_of_ram": Parent(airlock, "4G", "1G", 10),
        "8G_disk_with_1G_of_files": Parent(airlock, "512M", "8G", 10, files=True),
        "200M_dirty": Parent(airlock, "512M", "1G", 200),
    }
    for _ in range(rounds):
        for parent in parents.values():
            parent.measure()
    airlock("rm", *(parent.id for parent in parents.values()))
    ratios = {
        name: statistics.median(parent.pauses) / statistics.median(parents["baseline"].pauses)
        for name, parent in parents.items()
    }
    report = {
        name: {"pause_ms": summary(parent.pauses), "ratio": round(ratios[name], 2)} for name, parent in parents.items()
    }
    return report | {"met": max(ratios["4G_of_ram"], ratios["8G_disk_with_1G_of_files"]) <= TARGET_GROWTH}
