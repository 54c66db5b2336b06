"""The client, which adds to the generated routes the few calls that take more than one request."""

import json
import os
import tempfile
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from pathlib import Path
from typing import IO, Any, Self, Unpack

from .. import errors, types
from .._archives import pack
from .._calls import Call, is_interruption
from .._concurrency import async_in_thread, async_sleep
from .._daemon import Daemon
from .._ignore_file import IgnoreFile
from .api import AsyncApi
from .path import AsyncRemotePath, AsyncVolumeFiles
from .transport import AsyncTransport


def _write_build(body: IO[bytes], settings: dict[str, Any], context: Path, dockerfile: Path) -> None:
    body.write(json.dumps(settings | {"dockerfile": dockerfile.read_text(encoding="utf-8-sig")}).encode() + b"\n")
    pack(context, body, IgnoreFile(context, dockerfile).judge)
    body.seek(0)


class AsyncClient(AsyncApi):
    """A connection to a daemon, with a method for each route of the REST API.

    What is not given comes from `AIRLOCK_URL`, `AIRLOCK_API_KEY`, `AIRLOCK_CA` and `AIRLOCK_PROJECT`. With no URL, the
    client uses the local daemon, and starts that if need be. A call that can safely be repeated is tried again for
    `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        ca: str | Path | None = None,
        project: str | None = None,
        patience: float = 30,
    ) -> None:
        super().__init__(AsyncTransport(Daemon(url, api_key, ca, project), patience))

    async def aclose(self) -> None:
        await self.transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _follow(self, open_stream: Callable[[], AsyncGenerator[Any, None]]) -> AsyncGenerator[Any, None]:
        while True:
            try:
                async with aclosing(open_stream()) as stream:
                    async for item in stream:
                        yield item
            except errors.AirlockError as error:
                if not is_interruption(error):
                    raise
            await async_sleep(0.25)

    async def events(self, after: str | None = None) -> AsyncGenerator[types.Event, None]:
        """Follows the project's events from a cursor, or else from now. It goes on across restarts of the daemon."""
        cursor = after or "0"
        if after is None:
            async for past in self.read_events():
                cursor = past["cursor"]
        async with aclosing(self._follow(lambda: self.stream_read_events(after=cursor))) as events:
            async for event in events:
                cursor = event["cursor"]
                yield event

    async def approvals(self, sandbox: str | None = None) -> AsyncGenerator[types.Approval, None]:
        """Gives each request that waits for approval, now or later, once. It goes on across restarts of the daemon."""
        given: set[str] = set()
        async with aclosing(self._follow(lambda: self.stream_list_approvals(sandbox=sandbox))) as events:
            async for event in events:
                if event["type"] == "ended":
                    given.discard(event["id"])
                elif event["approval"]["id"] not in given:
                    given.add(event["approval"]["id"])
                    yield event["approval"]

    def volume_path(self, volume: str, path: str = "/", *, user: str | None = None) -> AsyncRemotePath:
        """A file or folder of a volume that no sandbox writes."""
        return AsyncRemotePath(AsyncVolumeFiles(self, volume, user), path)

    async def build(
        self,
        context: str | os.PathLike[str],
        *,
        dockerfile: str | os.PathLike[str] | None = None,
        **settings: Unpack[types.BuildOptions],
    ) -> types.Template:
        """Builds a template from a folder and its Dockerfile. What `.dockerignore` names is not sent."""
        with tempfile.TemporaryFile() as body:
            file = Path(dockerfile or Path(context, "Dockerfile"))
            await async_in_thread(_write_build, body, dict(settings), Path(context), file)
            built: types.Template = await self.transport.json(Call("POST", "/v1/templates/build", content=body))
            return built
