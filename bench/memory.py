"""What idle sandboxes cost in the host's memory, and whether a guest's freed memory comes back."""

import contextlib
import time
from pathlib import Path

from bare import twins_of
from calls import create, family_of, mib_in, processes_of, run, sh, vmm_of
from figures import Report, Samples, verdict
from lab.airlock import Airlock

SANDBOXES_A_ROUND = 12.5
USED_MIB = 512
PATIENCE_SECONDS = 30
# Until the last guest has written out its page cache, which makes an emulator translate more code.
SETTLE_SECONDS = 40


def pss_mib(*processes: Path) -> float:
    return sum(mib_in(process / "smaps_rollup", "Pss") for process in processes)


def measure_idle(airlock: Airlock, rounds: int) -> Report:
    """One crowd after the other, since they would otherwise share pages. Each guest has run one command."""
    assert airlock.daemon
    samples, count = Samples(), int(rounds * SANDBOXES_A_ROUND)
    daemon = Path(f"/proc/{airlock.daemon.pid}")
    daemon_before = mib_in(daemon / "status", "RssAnon")
    sandboxes = []
    for _ in range(count):
        sandboxes.append(create(airlock, "restore"))
        run(airlock, sandboxes[-1], "/bin/true")
    time.sleep(SETTLE_SECONDS)
    daemons_share = (mib_in(daemon / "status", "RssAnon") - daemon_before) / count
    for sandbox in sandboxes:
        total = pss_mib(*processes_of(airlock, sandbox)) + daemons_share
        samples.add("sandbox_mib", total)
        samples.add("beside_its_vmm_mib", total - pss_mib(vmm_of(airlock, sandbox)))

    with twins_of(airlock, sandboxes[0]) as new_twin, contextlib.ExitStack() as stack:
        airlock.remove_sandboxes()
        vmms = [stack.enter_context(new_twin()) for _ in range(count)]
        for vmm in vmms:
            vmm.start()
        time.sleep(SETTLE_SECONDS)
        for vmm in vmms:
            assert vmm.process
            samples.add("bare_mib", pss_mib(family_of(Path(f"/proc/{vmm.process.pid}"))[-1]))
    return samples.report(mib_more_than_bare=verdict(samples.median("sandbox_mib") - samples.median("bare_mib"), 3))


def measure_return(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    for _ in range(rounds):
        sandbox = create(airlock, "restore", memory_mib=3 * USED_MIB)
        status = vmm_of(airlock, sandbox) / "status"
        sh(airlock, sandbox, f"fallocate -l {USED_MIB}M /dev/shm/used")
        peak = mib_in(status, "RssAnon")
        sh(airlock, sandbox, "rm /dev/shm/used")
        time.sleep(PATIENCE_SECONDS)
        samples.add("peak_mib", peak)
        samples.add("back_mib", peak - mib_in(status, "RssAnon"))
        airlock("rm", sandbox)
    return samples.report(back_to_peak=verdict(samples.median("back_mib") / samples.median("peak_mib"), at_least=0.8))
