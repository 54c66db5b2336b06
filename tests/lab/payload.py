"""Lends this host's programs to a guest, which has this or a later release of Debian, and no way to install them."""

import re
import shutil
import subprocess
from pathlib import Path


def place(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def place_libraries(program: Path, payload: Path) -> None:
    libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    for library in map(Path, re.findall(r"=> (/\S+)", libraries)):
        place(library, payload / "usr/lib/x86_64-linux-gnu" / library.name)
