"""Reads `.dockerignore`, which the daemon leaves to its clients."""

import fnmatch
import posixpath
from pathlib import Path


def _matches(pattern: list[str], names: list[str]) -> bool:
    """Whether the pattern matches the path, or a folder above it."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return (len(pattern) > 1 and _matches(pattern[1:], names)) or len(pattern) == 1 or _matches(pattern, names[1:])
    return fnmatch.fnmatchcase(names[0], pattern[0]) and _matches(pattern[1:], names[1:])


def _as_python_glob(name: str) -> list[str]:
    """Docker's `[^a]` is Python's `[!a]`, its `\\*` is `[*]`, and its `**.log` is `**/*.log`."""
    first, *escaped = name.replace("[^", "[!").split("\\")
    glob = first + "".join(f"[{part[0]}]{part[1:]}" if part[:1] in ("*", "?", "[") else part for part in escaped)
    return ["**", glob] if glob.startswith("**") and glob != "**" else [glob]


class IgnoreFile:
    def __init__(self, context: Path, dockerfile: Path) -> None:
        candidates = (dockerfile.with_name(f"{dockerfile.name}.dockerignore"), context / ".dockerignore")
        file = next((each for each in candidates if each.exists()), None)
        text = file.read_text(encoding="utf-8-sig", errors="surrogateescape") if file else ""
        if "\0" in text:
            raise ValueError(f"{file} has a NUL byte: save it as UTF-8, not as UTF-16")
        self._patterns: list[tuple[list[str], bool]] = []
        for line in (line.strip() for line in text.split("\n") if not line.startswith("#")):
            path = posixpath.normpath("/" + line.removeprefix("!").strip().lstrip("/"))
            if globs := [glob for name in path.split("/") if name for glob in _as_python_glob(name)]:
                self._patterns.append((globs, line.startswith("!")))

    def keeps(self, path: str) -> bool:
        """The last pattern that matches decides."""
        names = path.split("/")
        return next((keeps for pattern, keeps in reversed(self._patterns) if _matches(pattern, names)), True)
