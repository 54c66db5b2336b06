"""Tries three fixes side by side, each in its own fork, and keeps the fork whose tests pass.

Usage: eval "$(airlock env e2b)"; python3 try_fixes.py
"""

from concurrent.futures import ThreadPoolExecutor

from e2b import CommandExitException, Sandbox

CODE = """
def median(values):
    return values[len(values) // 2]
"""
TESTS = """
from stats import median
assert median([3, 1, 2]) == 2
assert median([4, 1, 3, 2]) == 2.5
"""
# A model would write these.
FIXES = {
    "sort first": "def median(values):\n    return sorted(values)[len(values) // 2]\n",
    "use the library": "from statistics import median\n",
    "take the mean": "def median(values):\n    return sum(values) // len(values)\n",
}


def passes(sandbox: Sandbox, code: str) -> bool:
    sandbox.files.write("stats.py", code)
    try:
        sandbox.commands.run("python3 -B test_stats.py")
    except CommandExitException:
        return False
    return True


def main() -> None:
    with Sandbox.create(allow_internet_access=False) as original:
        original.files.write("test_stats.py", TESTS)
        print("as it is:", "passes" if passes(original, CODE) else "fails")
        forks = []
        for result in original.fork(count=len(FIXES), timeout=600):
            if isinstance(result, Exception):
                raise result
            forks.append(result)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(passes, forks, FIXES.values()))
    for name, fork, passed in zip(FIXES, forks, results, strict=True):
        print(f"{name}:", f"passes, and is kept for ten minutes as {fork.sandbox_id}" if passed else "fails")
        if not passed:
            fork.kill()


if __name__ == "__main__":
    main()
