"""An evaluation that prepares a task once, and forks it for each attempt.

    python3 examples/evaluation/evaluate.py

It needs the Python SDK. The task is to mend a project whose amounts have become inexact.
"""

import asyncio
from pathlib import Path

from airlock import AsyncSandbox

PROJECT = Path(__file__).resolve().parents[1] / "project"
BREAK_IT = "sed -i 's/Decimal(row/float(row/' ledger/entries.py"
# A model would write these.
ATTEMPTS = {
    "delete the tests": "echo > tests/test_ledger.py",
    "use decimals": "sed -i 's/float(row/Decimal(row/' ledger/entries.py",
}


async def passes(attempt: AsyncSandbox, script: str) -> bool:
    async with attempt:
        await attempt.run(["sh", "-c", script], timeout=60)
        # An attempt may have changed the tests, so they are put back before they count.
        await attempt.path("tests").upload(PROJECT / "tests")
        return (await attempt.run(["python3", "-m", "unittest"], timeout=120)).returncode == 0


async def main() -> None:
    async with await AsyncSandbox.create(workdir="/task", labels={"run": "example"}) as task:
        await task.path("/task").upload(PROJECT)
        await task.run(["sh", "-c", BREAK_IT], check=True)
        attempts = await task.fork([{"labels": {"attempt": name}} for name in ATTEMPTS], wait=600)
        results = await asyncio.gather(*map(passes, attempts, ATTEMPTS.values()))
    for name, has_passed in zip(ATTEMPTS, results, strict=True):
        print(f"{name}: {'passed' if has_passed else 'failed'}")


asyncio.run(main())
