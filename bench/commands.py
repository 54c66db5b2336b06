"""A command over REST, in turns with a program in the same guest that only spawns the command and waits for it."""

import subprocess
import time

from calls import SPAWNER, check_answer, create, install_spawner, run
from figures import Report, Samples, Target
from lab.airlock import Airlock

COMMANDS_IN_A_ROW = 20
# An agent thinks between its commands. Both sides get the same rest, since a CPU that has been idle is slower.
REST_SECONDS = 0.05


def measure(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    sandbox = create(airlock, "restore")
    install_spawner(airlock, sandbox)
    with airlock.popen("exec", "-i", sandbox, "--", SPAWNER, "/bin/true", stdin=subprocess.PIPE, bufsize=0) as spawner:
        assert spawner.stdin
        assert spawner.stdout
        for _ in range(rounds):
            for _ in range(COMMANDS_IN_A_ROW):
                time.sleep(REST_SECONDS)
                with samples.timing("command_ms"):
                    run(airlock, sandbox, "/bin/true")
                time.sleep(REST_SECONDS)
                spawner.stdin.write(b".")
                samples.add("spawn_ms", int(spawner.stdout.readline()) / 1000)
            for _ in range(COMMANDS_IN_A_ROW):
                with samples.timing("command_without_rest_ms"):
                    run(airlock, sandbox, "/bin/true")
    check_answer(run, airlock, sandbox)
    return samples.report(
        command_to_spawn=Target("command_ms", "spawn_ms", at_most=1.4),
        command_without_rest_to_spawn=Target("command_without_rest_ms", "spawn_ms"),
    )
