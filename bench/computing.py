"""A Python loop in a guest, in turns with the same loop on the host. It has no target."""

import subprocess
from pathlib import Path

from calls import create, require, run
from figures import Report, Samples
from lab.airlock import Airlock

ROUNDS = 2_000_000
# It times itself, so that starting the interpreter does not count.
LOOP = f"""
import time
start, total = time.perf_counter(), 0
for number in range({ROUNDS}):
    total += number * number
print(total, (time.perf_counter() - start) * 1000)
"""


def measure(airlock: Airlock, rounds: int) -> Report:
    sandbox, samples = create(airlock, "restore"), Samples()
    # The guest gets the host's own interpreter, so that both run the same program.
    python = Path("/usr/bin/python3").resolve()
    run(airlock, sandbox, "mkdir", "-p", "/opt/host/bin", "/opt/host/lib")
    airlock("cp", python, f"{sandbox}:/opt/host/bin/python3")
    airlock("cp", f"/usr/lib/{python.name}", f"{sandbox}:/opt/host/lib")
    for _ in range(rounds):
        for place, output in [
            ("host", subprocess.check_output([python, "-c", LOOP], text=True)),
            ("guest", run(airlock, sandbox, "/opt/host/bin/python3", "-c", LOOP)),
        ]:
            total, milliseconds = output.split()
            require(int(total) == (ROUNDS - 1) * ROUNDS * (2 * ROUNDS - 1) // 6, output)
            samples.add(f"{place}_ms", float(milliseconds))
    return samples.report() | {"times_slower": round(samples.median("guest_ms") / samples.median("host_ms"), 1)}
