"""Runs the containers of a Compose file inside one sandbox.

The images are pulled and built once, in a sandbox that has the network of builds. Each run starts from a snapshot of
that sandbox, with only the task's own network.
"""

import asyncio
import hashlib
import re
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from .. import AsyncClient, AsyncSandbox, errors, types
from .._archives import Packing, pack
from ._machine import Container, Machine
from ._templates import NEVER_IDLE, WAIT_FOR_ROOM_SECONDS, lock_for, name_for, when_room

FOLDER = "/task"
# A template that has this name already is used as it is.
_TEMPLATE = "compose"
_DOCKERFILE = """\
FROM base
RUN apt-get update && apt-get install --yes --no-install-recommends \\
    docker.io docker-cli docker-buildx docker-compose iptables
CMD ["dockerd"]
"""
_SNAPSHOT_LIFETIME_MS = 7 * 24 * 3600 * 1000


def with_tunnels(rules: Sequence[str]) -> list[str]:
    """Containers do not trust the gateway's certificates, so TLS to a wholly allowed host passes through."""
    hosts = [rule for rule in rules if not {" ", "/", "@"} & set(rule) and not re.fullmatch(r"[\d.:]+", rule)]
    return [*rules, *(f"tls://{host}" for host in hosts)]


def _digest(archive: IO[bytes]) -> str:
    """It leaves out the times, so that every checkout of a task has the same one."""
    digest = hashlib.sha256()
    archive.seek(0)
    with tarfile.open(fileobj=archive) as tar:
        for member in tar:
            digest.update(repr((member.name, member.type, member.mode, member.linkname, member.size)).encode())
            content = tar.extractfile(member) if member.isreg() else None
            while content and (chunk := content.read(1 << 20)):
                digest.update(chunk)
    archive.seek(0)
    return digest.hexdigest()


async def _provide_template(client: AsyncClient) -> None:
    async with lock_for(_TEMPLATE):
        try:
            await client.get_template(_TEMPLATE)
        except errors.TemplateNotFoundError:
            start: types.Start = {"ready_argv": ["docker", "info"]}
            await when_room(
                lambda: client.build_template(
                    name=_TEMPLATE, dockerfile=_DOCKERFILE, policy={"allow": ["@apt"]}, start=start
                )
            )


@dataclass(frozen=True)
class ComposeProject:
    folder: Path
    """It is copied to FOLDER, where the files' relative paths start."""
    files: Sequence[str]
    """The texts of the Compose files, each of which overrides those before it."""
    build_allow: Sequence[str]
    size: types.CreateOptions = field(default_factory=types.CreateOptions)
    variables: Mapping[str, str] = field(default_factory=dict)
    judge: Callable[[str], Packing] = lambda _: "keep"
    runtime_override: str = "{}"
    """One more Compose file, which the images do not depend on."""

    @property
    def _build_variables(self) -> dict[str, str]:
        """The others may be keys, and stay out of the sandbox whose memory is kept as a snapshot."""
        return {name: value for name, value in self.variables.items() if any(name in text for text in self.files)}

    async def _compose(self, sandbox: AsyncSandbox, variables: Mapping[str, str], *args: str) -> None:
        files = [f"--file=/etc/compose/{index}.yaml" for index in range(len(self.files))]
        command = ["docker", "compose", "--project-name=task", f"--project-directory={FOLDER}", *files, *args]
        await sandbox.run(command, env=variables, check=True, truncate=True)

    async def _prepare(self, client: AsyncClient, archive: IO[bytes], snapshot: str) -> None:
        await _provide_template(client)
        options: types.CreateOptions = {**self.size, "template": _TEMPLATE, "allow": with_tunnels(self.build_allow)}
        async with await AsyncSandbox.create(client=client, wait=WAIT_FOR_ROOM_SECONDS, **options) as sandbox:
            await client.write_archive(sandbox.id, archive, path=FOLDER)
            for index, text in enumerate(self.files):
                await sandbox.path(f"/etc/compose/{index}.yaml").write_text(text)
            await self._compose(
                sandbox, self._build_variables, "pull", "--ignore-buildable", "--policy=missing", "--quiet"
            )
            await self._compose(sandbox, self._build_variables, "build")
            # Another process may have prepared the same.
            with suppress(errors.NameTakenError):
                await sandbox.snapshot(name=snapshot, ttl_ms=_SNAPSHOT_LIFETIME_MS)

    async def _provide_snapshot(self, client: AsyncClient) -> str:
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(pack, self.folder, archive, self.judge)
            content = await asyncio.to_thread(_digest, archive)
            name = name_for("compose", content, self.files, self.size, self._build_variables)
            async with lock_for(name):
                try:
                    await client.get_snapshot(name)
                except errors.SnapshotNotFoundError:
                    await self._prepare(client, archive, name)
        return name

    async def start(
        self, client: AsyncClient, allow: Sequence[str], labels: Mapping[str, str], main: str
    ) -> dict[str, Machine]:
        """Returns the containers by service, with `main` first, once each runs, or is healthy if it has a check."""
        async with AsyncExitStack() as unless_started:
            sandbox = await AsyncSandbox.create(
                client=client,
                template=await self._provide_snapshot(client),
                allow=with_tunnels(allow),
                labels=dict(labels),
                lifetime=NEVER_IDLE,
                wait=WAIT_FOR_ROOM_SECONDS,
            )
            await unless_started.enter_async_context(sandbox)
            await sandbox.path("/etc/compose/runtime.yaml").write_text(self.runtime_override)
            up = ["--file=/etc/compose/runtime.yaml", "up", "--detach", "--wait", "--no-build", "--pull=never"]
            await self._compose(sandbox, self.variables, *up)
            containers = await self._containers(sandbox)
            if main not in containers:
                raise ValueError(f"the Compose file has not started its service {main!r}")
            unless_started.pop_all()
        return {main: containers[main], **containers}

    @staticmethod
    async def _containers(sandbox: AsyncSandbox) -> dict[str, Container]:
        command = ["docker", "ps", "--all", '--format={{.Label "com.docker.compose.service"}} {{.ID}}']
        rows = (line.partition(" ") for line in (await sandbox.run(command, check=True)).stdout.splitlines())
        return {service: Container(sandbox, id) for service, _, id in rows if service}
