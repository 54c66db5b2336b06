"""Reads `.dockerignore`, which the daemon leaves to its clients."""

import codecs
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from ._archives import Packing


def _translate(token: re.Match[str]) -> str:
    """In Docker's patterns, only `**` matches across a slash."""
    text = token[0]
    if text.startswith("**"):
        return ".*" if token.end() == len(token.string) else "(?:.*/)?"
    if text in ("*", "?"):
        return "[^/]*" if text == "*" else "[^/]"
    if text.startswith("[!"):
        raise ValueError(f"a shell and Docker read {text} in .dockerignore differently: write '[^' to negate the class")
    return text if text.startswith("[") and text != "[" else re.escape(text[-1])


@dataclass(frozen=True)
class _Pattern:
    matcher: re.Pattern[str]
    start: str
    """Its text up to the first wildcard."""
    is_exception: bool

    @classmethod
    def parse(cls, glob: str, *, is_exception: bool) -> "_Pattern":
        # To Docker, "**.log" is "**/*.log".
        glob = re.sub(r"/\*\*(?=[^/])", "/**/*", glob)[1:]
        source = re.sub(r"\\.|\[[^\]]+\]|\*\*/?|.", _translate, glob)
        # A pattern that matches a folder covers all that is in it.
        return cls(re.compile(rf"{source}(?:/|\Z)", re.DOTALL), re.split(r"[*?[\\]", glob)[0], is_exception)

    def may_match_under(self, folder: str) -> bool:
        return self.start.startswith(f"{folder}/") or folder.startswith(self.start)


class IgnoreFile:
    def __init__(self, context: Path, dockerfile: Path) -> None:
        candidates = (dockerfile.with_name(f"{dockerfile.name}.dockerignore"), context / ".dockerignore")
        file = next((each for each in candidates if each.exists()), None)
        # It is decoded as the names of files are, with which its patterns are compared.
        text = os.fsdecode(file.read_bytes().removeprefix(codecs.BOM_UTF8)) if file else ""
        if "\0" in text:
            raise ValueError(f"{file} has a NUL byte: save it as UTF-8, not as UTF-16")
        self._patterns: list[_Pattern] = []
        for line in (line.strip() for line in re.split(r"[\r\n]", text) if not line.startswith("#")):
            glob = posixpath.normpath("/" + line.removeprefix("!").strip().lstrip("/"))
            if glob != "/":
                self._patterns.append(_Pattern.parse(glob, is_exception=line.startswith("!")))

    def judge(self, path: str) -> Packing:
        """The last pattern that matches decides."""
        last = next((pattern for pattern in reversed(self._patterns) if pattern.matcher.match(path)), None)
        if last is None or last.is_exception:
            return "keep"
        has_exception = any(pattern.is_exception and pattern.may_match_under(path) for pattern in self._patterns)
        return "search" if has_exception else "skip"
