"""Create to first output, restored and cold-booted in turns."""

import secrets
import statistics
import time
from typing import Any

from figures import summary
from lab.airlock import Airlock

TARGET_RATIO = 5.0


def first_output_ms(airlock: Airlock, cold: bool) -> float:
    """From the create call until a command's output is back, with the gateway holding a secret."""
    word = secrets.token_hex(8)
    start = time.perf_counter()
    _, sandbox = airlock.request("POST", "/v1/sandboxes", {"cold": cold, "secrets": [{"name": "TOKEN"}]})
    _, result = airlock.request("POST", f"/v1/sandboxes/{sandbox['id']}/exec", {"argv": ["echo", word]})
    elapsed = time.perf_counter() - start
    airlock("rm", sandbox["id"])
    if result.get("stdout") != word + "\n" or sandbox["started_by"] != ("boot" if cold else "restore"):
        raise RuntimeError(f"a wrong result was timed: {sandbox} {result}")
    return elapsed * 1000


def measure(airlock: Airlock, rounds: int) -> dict[str, Any]:
    restored, booted = [], []
    for _ in range(rounds):
        restored.append(first_output_ms(airlock, cold=False))
        booted.append(first_output_ms(airlock, cold=True))
    ratio = statistics.median(booted) / statistics.median(restored)
    return {
        "restore_ms": summary(restored),
        "cold_boot_ms": summary(booted),
        "ratio": round(ratio, 1),
        "met": ratio >= TARGET_RATIO,
    }
