"""What the daemon and its shims do for a command and for a create, in counts that do not depend on the guest's CPU."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from calls import create, processes_of, run
from figures import Report, Samples
from lab.airlock import Airlock

EVENTS = {"raw_syscalls:sys_enter": "system_calls", "instructions": "instructions", "task-clock": "cpu_ms"}
COMMANDS_A_ROUND = 25


def count(samples: Samples, name: str, processes: list[int], work: Callable[[], object], times: int) -> None:
    """Only the threads that those processes have now are counted, and no child such as a VMM."""
    argv = ["perf", "stat", "-x;", "--no-inherit", "-e", ",".join(EVENTS), "-p", ",".join(map(str, processes))]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, env=os.environ | {"LC_ALL": "C"}) as perf:
        time.sleep(1)
        for _ in range(times):
            work()
        perf.send_signal(signal.SIGINT)
        output = perf.communicate()[1]
    totals = {fields[2]: fields[0] for line in output.splitlines() if len(fields := line.split(";")) > 2}
    for event, unit in EVENTS.items():
        if totals.get(event, "<").startswith("<"):
            print(f"SKIPPED: {name}'s {event}, which perf cannot count on this host", file=sys.stderr)
        else:
            samples.add(f"{name}_{unit}", float(totals[event]) / times)


def measure(airlock: Airlock, rounds: int) -> Report:
    assert airlock.daemon
    samples = Samples()
    sandbox = create(airlock, "restore")
    command = partial(run, airlock, sandbox, "/bin/true")
    command()
    shim = int(processes_of(airlock, sandbox)[0].name)
    count(samples, "command", [airlock.daemon.pid, shim], command, rounds * COMMANDS_A_ROUND)
    count(samples, "create_in_daemon", [airlock.daemon.pid], partial(create, airlock, "restore"), rounds)
    return samples.report()
