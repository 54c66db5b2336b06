"""What commands give back."""

import subprocess
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Output:
    """A piece of a command's output. It may end in the middle of a line, or of a character."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int
    """Where it begins. Offsets count the bytes of both streams together."""


@dataclass(frozen=True)
class CompletedProcess:
    args: list[str]
    returncode: int
    """As in a shell, it is 128 plus the signal's number if a signal ended the command."""
    stdout_bytes: bytes
    stderr_bytes: bytes
    signal: str | None
    oom_killed: bool
    truncated: bool
    """Whether the start of a stream was left out. That happens only with `truncate=True`."""

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def check_returncode(self) -> None:
        if self.returncode != 0:
            error = subprocess.CalledProcessError(self.returncode, self.args, self.stdout, self.stderr)
            error.add_note(f"The end of its standard error: {self.stderr[-2000:]!r}")
            raise error
