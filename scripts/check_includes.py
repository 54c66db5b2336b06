"""Holds the includes between the folders of src/ to the table in docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Headers that a folder may not include, though the table lets it use their folder.
HIDDEN_HEADERS = {
    "node": r"store/catalog/.*",
    "server": r"service/sandboxes/lifecycle\.h",
    # The CLI runs the operator's commands, and knows nothing of how they work.
    "cli": r"admin/(?!(cluster|doctor|host_advice|serve|settings|setup/setup)\.h).*",
}


def read_table(text: str) -> dict[str, set[str]]:
    rows = re.findall(r"^\| `(\w+)/` \|.*\|([^|]*)\|$", text, re.MULTILINE)
    return {folder: {folder, "base", *re.findall(r"\w+", uses)} for folder, uses in rows}


def find_violations(source: Path, allowed: dict[str, set[str]]) -> list[str]:
    violations = []
    for file in sorted([*source.rglob("*.h"), *source.rglob("*.cpp")]):
        name = file.relative_to(source)
        folder, text = name.parts[0], file.read_text()
        for header in re.findall(r'^#include "(.+/.+)"', text, re.MULTILINE):
            is_hidden = re.fullmatch(HIDDEN_HEADERS.get(folder, ""), header)
            if header.split("/")[0] not in allowed.get(folder, set()) or is_hidden:
                violations.append(f"{name}: {folder}/ may not include {header}")
        if folder != "service" and re.search(r"\blife\(\)", text):
            violations.append(f"{name}: only service/ may use a sandbox's lifecycle")
    return violations


def main() -> int:
    violations = find_violations(ROOT / "src", read_table((ROOT / "docs/architecture.md").read_text()))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
