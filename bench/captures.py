"""What a capture costs: in new disk for each child of a fork, and in the pause of the parent."""

import itertools
import os
import threading
import time

from bare import twins_of
from calls import create, require, sh
from figures import Report, Samples, Target, verdict
from lab.airlock import Airlock

CHILDREN = 10
FILES_MIB = 1024
TICKER = "import os, time\nwhile True: os.write(1, b'.'); time.sleep(0.002)"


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


def ballast_mib(airlock: Airlock) -> float:
    """A storage pool gains free space by shrinking this file, which it may do at any time."""
    return sum(file.stat().st_blocks for file in airlock.data.glob("ballast")) * 512 / 2**20


def fork_cost_mib(airlock: Airlock, parent: str, count: int) -> float:
    before = settled_free_mib(airlock)
    ballast_before = ballast_mib(airlock)
    children = airlock("fork", parent, "-n", str(count)).split()
    cost = before - settled_free_mib(airlock) + ballast_before - ballast_mib(airlock)
    for child in children:
        total = sh(airlock, child, "cmp -n 1M /srv/9 /dev/shm/block; du -smc --apparent-size /srv/* | tail -1")
        require(total.split()[0] == str(FILES_MIB), f"child {child} lacks its parent's files")
    airlock("rm", *children)
    return cost


def measure_disk(airlock: Airlock, _rounds: int) -> Report:
    """Files that went through the page cache have dirtied the guest's memory, even once it has dropped them."""
    samples = Samples()
    for name, direct in [("past_the_cache", True), ("through_the_cache", False)]:
        parent = create(airlock, "restore")
        write_files(airlock, parent, direct)
        for count in (1, CHILDREN):
            samples.add(f"{name}_{count}_children_mib", fork_cost_mib(airlock, parent, count))
        airlock("rm", parent)
    share = samples.median(f"past_the_cache_{CHILDREN}_children_mib") / CHILDREN / FILES_MIB
    return samples.report(
        dropped_cache_to_none=Target("through_the_cache_1_children_mib", "past_the_cache_1_children_mib", at_most=2),
        child_to_files=verdict(share, at_most=0.01),
    )


def dirtying(mib: int) -> str:
    return f"yes | head -c {mib}M > /dev/shm/dirty"


class Parent:
    """A sandbox whose process writes a byte every 2 ms. The longest silence during a snapshot is its pause."""

    def __init__(self, airlock: Airlock, memory: str, disk: str, dirty_mib: int, files: bool = False) -> None:
        self.airlock = airlock
        self.id = airlock("create", "--memory", memory, "--disk", disk).strip()
        if files:
            write_files(airlock, self.id, direct=True)
        sh(airlock, self.id, dirtying(dirty_mib))

    def pause_ms(self) -> float:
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
        self.airlock("snapshot", "rm", snapshot)
        return max(later - earlier for earlier, later in itertools.pairwise(ticks)) * 1000


def measure_pause(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    parents = {
        "pause_ms": Parent(airlock, "512M", "1G", 10),
        "with_4g_of_ram_ms": Parent(airlock, "4G", "1G", 10),
        "with_8g_of_disk_ms": Parent(airlock, "512M", "8G", 10, files=True),
        "with_200m_dirty_ms": Parent(airlock, "512M", "1G", 200),
    }
    with twins_of(airlock, parents["pause_ms"].id) as new_twin:
        for _ in range(rounds):
            for name, parent in parents.items():
                samples.add(name, parent.pause_ms())
            with new_twin() as vmm:
                vmm.start()
                vmm.run("bash", "-ec", dirtying(10))
                with samples.timing("stock_ms"):
                    vmm.save("saved")
                    vmm.resume()
                require((vmm.folder / "saved").stat().st_size > 10 << 20, "the stock snapshot is too small")
    return samples.report(
        more_dirty_to_pause=Target("with_200m_dirty_ms", "pause_ms", at_most=1.5),
        stock_to_pause=Target("stock_ms", "pause_ms"),
        more_ram_to_pause=Target("with_4g_of_ram_ms", "pause_ms", at_most=1.5),
        more_disk_to_pause=Target("with_8g_of_disk_ms", "pause_ms", at_most=1.5),
    )
