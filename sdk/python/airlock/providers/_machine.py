"""Where a harness runs its commands: a sandbox, or a container inside one. File errors are Python's built-in ones."""

import errno
import os
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from .. import AsyncSandbox, CompletedProcess, errors

# What the guest's agent and the usual tools say, and the error that it stands for.
_FILE_PROBLEMS = {
    "Permission denied": errno.EACCES,
    "Operation not permitted": errno.EACCES,
    "Is a directory": errno.EISDIR,
    "is a folder": errno.EISDIR,
    "is not a regular file": errno.EISDIR,
    "No such file": errno.ENOENT,
}
_MOST_OUTPUT_BYTES = 64 * 1024**2


def file_error(message: str, path: str) -> OSError:
    number = next((number for text, number in _FILE_PROBLEMS.items() if text in message.replace(path, "")), None)
    return OSError(number, os.strerror(number), path) if number else OSError(message)


def _with_system_tools(script: str, path: str) -> list[str]:
    """An image's own PATH may begin with a folder that the agent can write, and root must run nothing from there."""
    return ["/bin/sh", "-c", f"PATH=/usr/bin:/bin; {script}", "sh", path]


class Machine:
    def __init__(self, sandbox: AsyncSandbox) -> None:
        self.sandbox = sandbox

    async def run(
        self,
        args: Sequence[str],
        *,
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        max_output: int = _MOST_OUTPUT_BYTES,
    ) -> CompletedProcess:
        """Of longer output, the end is kept."""
        return await self.sandbox.run(
            args, input=input, cwd=cwd, env=env, user=user, timeout=timeout, max_output=max_output, truncate=True
        )

    def _account(self, user: str | None) -> str:
        # With no user the daemon would act as root, whoever commands run as.
        return user or self.sandbox.info["user"] or "0"

    async def read(self, path: str, user: str | None, max_bytes: int) -> bytes:
        try:
            return await self.sandbox.path(path, user=self._account(user)).read_bytes(max_bytes=max_bytes)
        except (errors.FileError, errors.InvalidRequestError) as error:
            raise file_error(error.message, path) from error

    async def write(self, path: str, data: bytes, user: str | None) -> None:
        try:
            await self.sandbox.path(path, user=self._account(user)).write_bytes(data)
        except (errors.FileError, errors.InvalidRequestError) as error:
            raise file_error(error.message, path) from error

    async def upload(self, source: Path, path: str) -> None:
        await self.sandbox.path(path).upload(source)

    async def download(self, path: str, target: Path) -> None:
        await self.sandbox.path(path).download(target)


class Container(Machine):
    """It is reached through the `docker` command of its sandbox."""

    def __init__(self, sandbox: AsyncSandbox, id: str) -> None:
        super().__init__(sandbox)
        self.id = id

    async def _docker(self, *args: str) -> str:
        return (await self.sandbox.run(["docker", *args], check=True)).stdout

    async def run(
        self,
        args: Sequence[str],
        *,
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        max_output: int = _MOST_OUTPUT_BYTES,
    ) -> CompletedProcess:
        if cwd and not cwd.startswith("/"):
            workdir = await self._docker("inspect", "--format={{.Config.WorkingDir}}", self.id)
            cwd = str(PurePosixPath("/", workdir.strip(), cwd))
        # A command outlives the `docker exec` that has started it, and is found by this variable.
        mark = f"AIRLOCK_COMMAND={secrets.token_hex(8)}"
        # A command's arguments are in the audit log, and its variables are not.
        variables = {f"V{index}": f"{name}={value}" for index, (name, value) in enumerate((env or {}).items())}
        script = " ".join(["exec docker exec", *(f'--env="${name}"' for name in variables), '"$@"'])
        options = [f"--env={mark}"]
        options += ["--interactive"] if input is not None else []
        options += [f"--workdir={cwd}"] if cwd else []
        options += [f"--user={user}"] if user else []
        try:
            command = ["sh", "-c", script, "sh", *options, self.id, *args]
            return await super().run(command, input=input, env=variables, timeout=timeout, max_output=max_output)
        except subprocess.TimeoutExpired:
            killer = 'grep -lzFx "$1" /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r kill -KILL'
            await self.sandbox.run(["sh", "-c", killer, "sh", mark])
            raise

    async def read(self, path: str, user: str | None, max_bytes: int) -> bytes:
        result = await self.run(
            _with_system_tools(f'head -c {max_bytes + 1} -- "$1"', path), user=user, max_output=max_bytes + 4096
        )
        if result.returncode != 0:
            raise file_error(result.stderr or result.stdout, path)
        if len(result.stdout_bytes) > max_bytes:
            raise errors.OutputTooLargeError(f"{path} has more than {max_bytes} bytes")
        return result.stdout_bytes

    async def write(self, path: str, data: bytes, user: str | None) -> None:
        script = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'
        result = await self.run(_with_system_tools(script, path), input=data, user=user)
        if result.returncode != 0:
            raise file_error(result.stderr or result.stdout, path)

    async def upload(self, source: Path, path: str) -> None:
        staged = f"/var/tmp/airlock-{secrets.token_hex(8)}"
        await super().upload(source, staged)
        folder = path if source.is_dir() else str(PurePosixPath(path).parent)
        (await self.run(_with_system_tools('mkdir -p -- "$1"', folder), user="0")).check_returncode()
        await self._docker("cp", f"{staged}/." if source.is_dir() else staged, f"{self.id}:{path}")
        await self.sandbox.run(["rm", "-rf", staged])

    async def download(self, path: str, target: Path) -> None:
        staged = f"/var/tmp/airlock-{secrets.token_hex(8)}"
        try:
            # A link must be followed in the container. In the sandbox, it would lead to other services' files.
            await self._docker("cp", "--follow-link", f"{self.id}:{path}", staged)
            if (await self.sandbox.path(staged).stat())["link_target"] is not None:
                raise OSError(f"{path} leads only to another link")
            await super().download(staged, target)
        finally:
            with suppress(errors.AirlockError):
                await self.sandbox.run(["rm", "-rf", staged])
