"""A sandbox provider for Inspect AI, which a task chooses with `sandbox="airlock"`."""

import errno
import getpass
import os
import posixpath
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, overload

import yaml
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
)
from pydantic import BaseModel, field_validator

from .. import AsyncClient, AsyncSandbox, errors, types
from .._archives import Packing
from .._ignore_file import IgnoreFile
from ._compose import ComposeProject
from ._machine import Machine
from ._templates import NEVER_IDLE, WAIT_FOR_ROOM_SECONDS, build_once, name_for

_LABEL = "inspect.task"
_NOT_FOUND = 127


class AirlockConfig(BaseModel, frozen=True, extra="forbid"):
    """With none of `template`, `image` and `file`, a sample starts from the template `base`."""

    template: str | None = None
    image: str | None = None
    file: str | None = None
    """A Dockerfile or a Compose file."""
    allow: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    build_allow: tuple[str, ...] = ("*",)
    """The network of the file's build steps and pulls, which end before the model can act."""
    user: str | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    disk_mib: int | None = None

    @field_validator("file")
    @classmethod
    def _from_the_tasks_folder(cls, file: str | None) -> str | None:
        """Inspect loads a task inside that task's folder, and runs its samples elsewhere."""
        return file and os.path.abspath(file)


def _config_of(given: SandboxEnvironmentConfigType | None) -> AirlockConfig:
    config = AirlockConfig(file=given) if isinstance(given, str | None) else given
    if not isinstance(config, AirlockConfig):
        raise TypeError(f"the sandbox 'airlock' takes a file's name or an AirlockConfig, not a {type(given).__name__}")
    if sum(source is not None for source in (config.template, config.image, config.file)) > 1:
        raise ValueError("give only one of template, image and file")
    return config


def _files_used_by(compose: dict[str, Any], folder: Path) -> Callable[[str], Packing]:
    """The rest of the folder, which may have the answers and the user's keys, stays out of the sandbox."""

    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value] if value else []

    contexts: dict[str, IgnoreFile] = {}
    paths = [each.get("file") for kind in ("configs", "secrets") for each in compose.get(kind, {}).values()]
    for service in compose["services"].values():
        for build in ({"context": each} if isinstance(each, str) else each for each in listed(service.get("build"))):
            context = os.path.relpath(folder / build.get("context", "."), folder)
            paths.append(posixpath.join(context, build.get("dockerfile", "Dockerfile")))
            contexts[context] = IgnoreFile(folder / context, folder / paths[-1])
        paths += [each if isinstance(each, str) else each["path"] for each in listed(service.get("env_file"))]
        volumes = listed(service.get("volumes"))
        sources = [each.split(":")[0] if isinstance(each, str) else each.get("source", "") for each in volumes]
        paths += [source for source in sources if source.startswith(".")]
    wanted = [Path(posixpath.normpath(path)) for path in paths if path]
    if outside := [path for path in (*wanted, *map(Path, contexts)) if path.is_absolute() or ".." in path.parts]:
        raise ValueError(f"the Compose file uses {outside[0]}, which is outside its folder {folder}")

    def judge(name: str) -> Packing:
        path = Path(name)
        verdicts = {
            ignored.judge(posixpath.relpath(name, context))
            for context, ignored in contexts.items()
            if path.is_relative_to(context)
        }
        if "keep" in verdicts or any(map(path.is_relative_to, wanted)):
            return "keep"
        leads_there = any(each.is_relative_to(path) for each in (*wanted, *map(Path, contexts)))
        return "search" if leads_there or "search" in verdicts else "skip"

    return judge


async def _start_services(
    client: AsyncClient, config: AirlockConfig, size: types.CreateOptions, task_name: str, metadata: dict[str, str]
) -> dict[str, Machine]:
    if config.secrets or config.user:
        raise ValueError("secrets and user do not reach the containers of a Compose file")
    file = Path(config.file or "")
    text = file.read_text(encoding="utf-8-sig")
    compose = yaml.safe_load(text)
    services = compose["services"]
    default = next((name for name, service in services.items() if service.get("x-default")), "default")
    if default not in services:
        raise ValueError(f"{file} has no service that is named 'default', or is marked with 'x-default: true'")
    offered = {f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": str(value) for key, value in metadata.items()}
    variables = {name: value for name, value in offered.items() if name in text}
    project = ComposeProject(
        file.parent, [text], config.build_allow, size, variables, _files_used_by(compose, file.parent)
    )
    return await project.start(client, config.allow, {_LABEL: task_name}, default)


class AirlockEnvironment(SandboxEnvironment):
    _living: ClassVar[set[AsyncSandbox]] = set()

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine = machine
        self._living.add(machine.sandbox)

    @classmethod
    def config_files(cls) -> list[str]:
        return ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return AirlockConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        given = _config_of(config)
        client = AsyncClient()
        options: types.CreateOptions = {"cpus": given.cpus, "memory_mib": given.memory_mib, "disk_mib": given.disk_mib}
        if given.file and given.file.endswith((".yaml", ".yml")):
            machines = await _start_services(client, given, options, task_name, metadata)
            return {service: cls(machine) for service, machine in machines.items()}
        options |= {"template": given.template, "image": given.image, "user": given.user, "allow": list(given.allow)}
        if given.file:
            dockerfile = Path(given.file)
            name = name_for("inspect", socket.gethostname(), getpass.getuser(), dockerfile)
            options["template"] = await build_once(client, name, dockerfile, given.build_allow)
        options |= {"labels": {_LABEL: task_name}, "lifetime": NEVER_IDLE}
        sandbox = await AsyncSandbox.create(client=client, secrets=given.secrets, wait=WAIT_FOR_ROOM_SECONDS, **options)
        return {"default": cls(Machine(sandbox))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for sandbox in {environment.as_type(cls).machine.sandbox for environment in environments.values()}:
            async with sandbox.client, sandbox:
                cls._living.discard(sandbox)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        """Inspect calls no `sample_cleanup()` with `--no-sandbox-cleanup`, and those sandboxes are then kept."""
        while not cleanup and cls._living:
            sandbox = cls._living.pop()
            async with sandbox.client:
                await sandbox.keep()
            print(f"The sandbox {sandbox.id} is kept. To remove all such: inspect sandbox cleanup airlock")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient() as client:
            if id:
                await client.remove_sandbox(id)
                return
            # A sandbox that has a lease belongs to an evaluation that is still running.
            async for sandbox in client.list_sandboxes(label=[_LABEL]):
                if sandbox["lease_ms"] == 0:
                    await client.remove_sandbox(sandbox["id"])

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            result = await self.machine.run(
                cmd, input=input, cwd=cwd, env=env, user=user, timeout=timeout or None, max_output=limit
            )
        except subprocess.TimeoutExpired as error:
            output = ((error.stdout or b"") + (error.stderr or b"")).decode(errors="replace")
            raise SandboxTimeoutError(f"the command was killed after {timeout} s", output, reason="command") from None
        except errors.ProgramNotExecutableError as error:
            raise PermissionError(errno.EACCES, error.message) from error
        except (errors.ProgramNotFoundError, errors.UserNotFoundError, errors.FileNotFoundError) as error:
            return ExecResult(False, _NOT_FOUND, "", error.message)
        except (errors.WrongStateError, errors.UnreachableError, errors.SandboxNotFoundError) as error:
            raise SandboxUnavailableError(error.message) from error
        return ExecResult(result.returncode == 0, result.returncode, result.stdout, result.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        await self.machine.write(file, contents.encode() if isinstance(contents, str) else contents, user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        try:
            content = await self.machine.read(file, user, SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        except errors.OutputTooLargeError:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from None
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        return SandboxConnection(type="airlock", command=f"airlock shell {self.machine.sandbox.id}")
