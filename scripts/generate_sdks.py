"""Writes the generated parts of both SDKs from src/api/openapi.json. With --check, it only compares."""

import sys
from pathlib import Path

from sdk_generator import python, typescript
from sdk_generator.description import ROOT, Description


def main() -> int:
    description = Description()
    files: dict[Path, str] = python.files(description) | typescript.files(description)
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    if "--check" in sys.argv:
        for path in stale:
            print(f"{path.relative_to(ROOT)} is out of date: run scripts/generate_sdks.py", file=sys.stderr)
        return 1 if stale else 0
    for path in stale:
        path.parent.mkdir(exist_ok=True)
        path.write_text(files[path])
    return 0


if __name__ == "__main__":
    sys.exit(main())
