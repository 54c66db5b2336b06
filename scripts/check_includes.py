"""Holds the includes between the folders of src/ to the table in docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The CLI runs the daemon's commands, and knows nothing else of it.
DAEMON_HEADERS_FOR_CLI = {
    "daemon/doctor.h",
    "daemon/host_advice.h",
    "daemon/serve.h",
    "daemon/settings.h",
    "daemon/setup.h",
}


def read_table(text: str) -> dict[str, set[str]]:
    rows = re.findall(r"^\| `(\w+)/` \|.*\|([^|]*)\|$", text, re.MULTILINE)
    return {folder: {folder, "base", *re.findall(r"\w+", uses)} for folder, uses in rows}


def find_violations(source: Path, allowed: dict[str, set[str]]) -> list[str]:
    violations = []
    for file in sorted([*source.rglob("*.h"), *source.rglob("*.cpp")]):
        folder = file.relative_to(source).parts[0]
        for header in re.findall(r'^#include "(.+/.+)"', file.read_text(), re.MULTILINE):
            target = header.split("/")[0]
            hidden = folder == "cli" and target == "daemon" and header not in DAEMON_HEADERS_FOR_CLI
            if target not in allowed.get(folder, set()) or hidden:
                violations.append(f"{file.relative_to(source)}: {folder}/ may not include {header}")
    return violations


def main() -> int:
    violations = find_violations(ROOT / "src", read_table((ROOT / "docs/architecture.md").read_text()))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
