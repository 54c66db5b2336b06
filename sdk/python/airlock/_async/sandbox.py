"""A sandbox, and the scope that removes it."""

import copy
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Self, TypeVar, Unpack

from .. import errors, types
from .._calls import error_from, milliseconds
from .._concurrency import async_shield
from .._lease import Lease, lease_ms_for
from .._results import CompletedProcess
from .client import AsyncClient
from .path import AsyncRemotePath, AsyncSandboxFiles
from .process import AsyncProcess
from .transport import AsyncTransport, AsyncTunnel

_MOST_OUTPUT_BYTES = 64 * 1024**2


Item = TypeVar("Item")


def _listed(values: Sequence[Item], name: str) -> list[Item]:
    """A string is a sequence too, and would become its characters."""
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list, such as [{values!r}]")
    return list(values)


def _bindings(secrets: Sequence[str | types.Binding]) -> list[types.Binding]:
    return [{"name": secret} if isinstance(secret, str) else secret for secret in _listed(secrets, "secrets")]


class AsyncSandbox:
    """A sandbox that `create()` or `fork()` has made is temporary, unless it is kept.

    A temporary sandbox is removed at the end of its `with` block, together with its temporary forks, or else soon after
    this process has ended.
    """

    def __init__(self, client: AsyncClient, info: types.Sandbox, *, owns_client: bool, is_temporary: bool) -> None:
        self.client = client
        self.id = info["id"]
        self.info = info
        """What the daemon last said of it. `refresh()` asks again."""
        self._owns_client = owns_client
        self._lease = Lease(client.transport.daemon, self.id) if is_temporary else None
        self._forks: list[Self] = []

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @classmethod
    async def create(
        cls,
        *,
        secrets: Sequence[str | types.Binding] = (),
        keep: bool = False,
        wait: float | None = None,
        client: AsyncClient | None = None,
        **options: Unpack[types.CreateOptions],
    ) -> Self:
        """It has no network but for `allow` and `secrets`. If there is no room, it waits up to `wait` seconds."""
        caller = client or AsyncClient()
        lease_ms = 0 if keep else lease_ms_for(caller.transport.daemon)
        async with AsyncExitStack() as unless_made:
            if client is None:
                await unless_made.enter_async_context(caller)
            info = await caller.create_sandbox(
                wait_ms=milliseconds(wait), secrets=_bindings(secrets), lease_ms=lease_ms, **options
            )
            unless_made.pop_all()
        return cls(caller, info, owns_client=client is None, is_temporary=not keep)

    @classmethod
    async def get(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        """A `with` block does not remove a sandbox that was found in this way."""
        caller = client or AsyncClient()
        async with AsyncExitStack() as unless_found:
            if client is None:
                await unless_found.enter_async_context(caller)
            info = await caller.get_sandbox(id_or_name)
            unless_found.pop_all()
        return cls(caller, info, owns_client=client is None, is_temporary=False)

    @classmethod
    async def get_or_create(
        cls,
        name: str,
        /,
        *,
        secrets: Sequence[str | types.Binding] = (),
        wait: float | None = None,
        client: AsyncClient | None = None,
        **options: Unpack[types.CreateOptions],
    ) -> Self:
        """Either way, the sandbox is kept. The options count only if it has to be made."""
        options["name"] = name
        with suppress(errors.SandboxNotFoundError):
            return await cls.get(name, client=client)
        with suppress(errors.NameTakenError):
            return await cls.create(secrets=secrets, keep=True, wait=wait, client=client, **options)
        return await cls.get(name, client=client)

    async def refresh(self) -> types.SandboxDetail:
        self.info = detail = await self.client.get_sandbox(self.id)
        return detail

    async def start(
        self,
        args: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        timeout: float | None = None,
        stdin: bool = False,
        tty: tuple[int, int] | None = None,
        detach: bool = False,
    ) -> AsyncProcess:
        """Starts a command. `stdin` keeps its standard input open, and `tty` is a terminal's rows and columns.

        As with a pipe, the command waits while 4 MiB of its output are unread. With `detach` it never waits, and only
        its latest output is kept, which suits a server.
        """
        request: types.Exec = {"argv": _listed(args, "args"), "open_stdin": stdin or tty is not None}
        if env:
            request["env"] = dict(env)
        if cwd:
            request["workdir"] = cwd
        if user:
            request["user"] = user
        if timeout is not None:
            request["timeout_ms"] = milliseconds(timeout)
        if tty:
            request["tty"] = {"rows": tty[0], "cols": tty[1]}
        return await AsyncProcess._start(self.client, self.id, request, detach=detach)

    def attach(self, command: str, offset: int = 0) -> AsyncProcess:
        """Returns to a command by its id, also from another process, and reads its output from that offset."""
        return AsyncProcess(self.client, self.id, command, offset=offset)

    async def run(
        self,
        args: Sequence[str],
        *,
        input: str | bytes | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        timeout: float | None = None,
        check: bool = False,
        max_output: int = _MOST_OUTPUT_BYTES,
        truncate: bool = False,
    ) -> CompletedProcess:
        """Runs a command to its end, and raises `subprocess.TimeoutExpired` or `CalledProcessError` as that does.

        More than `max_output` bytes on one stream are an error, unless `truncate` keeps only the last of them.
        """
        process = await self.start(args, env=env, cwd=cwd, user=user, timeout=timeout, stdin=input is not None)
        async with process:
            result = await process._complete(list(args), input, timeout, max_output, truncate=truncate)
        if check:
            result.check_returncode()
        return result

    def path(self, path: str = ".", *, user: str | None = None) -> AsyncRemotePath:
        """A relative path starts where commands do."""
        return AsyncRemotePath(AsyncSandboxFiles(self.client, self.id, user), path)

    def _client_for_fork(self) -> AsyncClient:
        if not self._owns_client:
            return self.client
        # The fork may outlive this sandbox, which closes its own connections.
        client = copy.copy(self.client)
        client.transport = AsyncTransport(self.client.transport.daemon, self.client.transport.patience)
        return client

    async def fork(
        self, children: int | Sequence[types.SandboxOverrides] = 1, *, keep: bool = False, wait: float | None = None
    ) -> list[Self]:
        """Makes running copies: so many, or one for each set of overrides. If one cannot be made, none is left."""
        request: types.ForkSandbox = {"count": children} if isinstance(children, int) else {"children": list(children)}
        request["lease_ms"] = 0 if keep else lease_ms_for(self.client.transport.daemon)
        results = (await self.client.fork_sandbox(self.id, wait_ms=milliseconds(wait), **request))["items"]
        forks = [
            type(self)(self._client_for_fork(), info, owns_client=self._owns_client, is_temporary=not keep)
            for result in results
            if (info := result["sandbox"])
        ]
        self._forks = [fork for fork in self._forks if fork._lease or fork._forks] + forks
        if error := next((result["error"] for result in results if result["error"]), None):
            for fork in forks:
                await fork.remove()
            raise error_from(error)
        return forks

    async def snapshot(self, **options: Unpack[types.CreateSnapshot]) -> types.Snapshot:
        return await self.client.create_snapshot(self.id, **options)

    async def rollback(self, snapshot: str | types.Snapshot) -> None:
        name = snapshot if isinstance(snapshot, str) else snapshot["id"]
        self.info = await self.client.roll_back_sandbox(self.id, snapshot=name)

    async def pause(self) -> None:
        self.info = await self.client.pause_sandbox(self.id)

    async def suspend(self) -> None:
        self.info = await self.client.suspend_sandbox(self.id)

    async def resume(self, *, wait: float | None = None) -> None:
        self.info = await self.client.resume_sandbox(self.id, wait_ms=milliseconds(wait))

    async def allow(self, *rules: str) -> None:
        await self.client.add_to_policy(self.id, allow=list(rules))

    def approvals(self) -> AsyncGenerator[types.Approval, None]:
        """Answer them with the client's `approve_request()` and `deny_request()`."""
        return self.client.approvals(self.id)

    def audit(self, *, denied: bool = False) -> AsyncGenerator[types.AuditRecord, None]:
        """This also works once the sandbox has been removed."""
        return self.client.read_audit(self.id, denied=denied)

    def changes(self) -> AsyncGenerator[types.FileChange, None]:
        """How its files differ from its image."""
        return self.client.list_changes(self.id)

    async def url(self, port: int, **options: Unpack[types.OpenPort]) -> str:
        """A preview URL, with a token unless it is public."""
        return (await self.client.open_port(self.id, port, **options))["url"]

    async def connect(self, port: int) -> AsyncTunnel:
        return await self.client.tunnel(self.id, port)

    def _release(self) -> None:
        if self._lease:
            self._lease.release()
        self._lease = None

    async def keep(self) -> None:
        """Lets it outlive its `with` block and this process."""
        self.info = await self.client.update_sandbox(self.id, lease_ms=0)
        self._release()

    async def remove(self) -> None:
        try:
            with suppress(errors.SandboxNotFoundError):
                await self.client.remove_sandbox(self.id)
        finally:
            # If the daemon could not be reached, it removes a temporary sandbox itself once the lease runs out.
            self._release()
            if self._owns_client:
                await self.client.aclose()

    async def aclose(self) -> None:
        """Does what the end of a `with` block does."""
        async with AsyncExitStack() as cleanups:
            if self._owns_client:
                await cleanups.enter_async_context(self.client)
            if self._lease:
                cleanups.push_async_callback(self.remove)
            for fork in self._forks:
                await cleanups.enter_async_context(fork)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await async_shield(self.aclose())
