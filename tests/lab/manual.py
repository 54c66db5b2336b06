"""The commands in the README and the docs."""

import re
from dataclasses import dataclass
from pathlib import Path

from lab.airlock import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@dataclass
class Block:
    language: str
    text: str
    # From a comment above it, for one that needs more than the lab has: the file of the test that runs it.
    runner: str


def blocks_of(page: Path) -> list[Block]:
    found = re.findall(r"^(?:<!-- run by (\S+) -->\n)?```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [Block(language, text, runner) for runner, language, text in found]


def commands_for(runner: str, having: str) -> str:
    """The one block that is left to this file and has these words."""
    name = str(Path(runner).resolve().relative_to(ROOT))
    (text,) = {
        block.text for page in PAGES for block in blocks_of(page) if block.runner == name and having in block.text
    }
    return text
