"""What the Python SDK adds to a command, beside the same call by raw REST."""

import json
import sys
from unittest.mock import patch

from calls import check_answer, create, require
from figures import Report, Samples, Target
from lab.airlock import ROOT, Airlock

COMMANDS_IN_ROUND = 50


def measure(daemon: Airlock, rounds: int) -> Report:
    # Only this part needs httpx, which the SDK imports.
    sys.path.insert(0, str(ROOT / "sdk/python"))
    from airlock import Sandbox

    samples, sandbox, connection = Samples(), create(daemon, "restore"), daemon.connect()

    def by_rest(*argv: str) -> str:
        """With the standard library's client, on a connection that stays open."""
        connection.request("POST", f"/v1/sandboxes/{sandbox}/exec", json.dumps({"argv": argv}))
        result = json.load(connection.getresponse())
        require(result["exit_code"] == 0, result)
        return str(result["stdout"])

    with patch.dict("os.environ", daemon.env, clear=True), Sandbox.get(sandbox) as box:
        ways = {"rest_ms": by_rest, "sdk_ms": lambda *argv: box.run(argv, check=True).stdout}
        for index in range(-10, rounds * COMMANDS_IN_ROUND):
            for name in sorted(ways, reverse=index % 2 == 0):
                with samples.timing(name if index >= 0 else "warm_up_ms"):
                    check_answer(ways[name])
    connection.close()
    return samples.report(sdk_to_rest=Target("sdk_ms", "rest_ms", at_most=1.1))
