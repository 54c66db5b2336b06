"""Sends calls to the daemon, tries them again where that is safe, and reads the replies."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Self

import httpx

from .. import errors
from .._calls import Backoff, Call, error_from, error_in, may_have_run
from .._concurrency import async_chunks_of, async_in_thread, async_sleep
from .._daemon import Daemon

# A call returns when its work is done, however long that takes.
_EXTENSIONS = {"timeout": {"connect": 10}}
_LONGEST_PAGE = 1000


class AsyncTunnel:
    """A TCP connection to a port of a sandbox."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._stream = response.extensions["network_stream"]

    async def recv(self, most_bytes: int = 65536) -> bytes:
        """Returns nothing once the other end has closed the connection."""
        return bytes(await self._stream.read(most_bytes))

    async def sendall(self, data: bytes) -> None:
        await self._stream.write(data)

    async def aclose(self) -> None:
        await self._response.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class AsyncTransport:
    def __init__(self, daemon: Daemon, patience: float) -> None:
        self.daemon = daemon
        self.patience = patience
        self._http: httpx.AsyncHTTPTransport | None = None

    async def aclose(self) -> None:
        """Closes its connections. A later call makes a new one."""
        if self._http:
            await self._http.aclose()

    async def _try_once(self, call: Call, headers: dict[str, str]) -> httpx.Response:
        if self._http is None:
            options = await async_in_thread(self.daemon.transport_options)
            self._http = self._http or httpx.AsyncHTTPTransport(**options)
        content = call.content
        request = httpx.Request(
            call.method,
            self.daemon.url.copy_with(raw_path=call.target()),
            headers=headers,
            json=call.json,
            content=content if isinstance(content, bytes | None) else async_chunks_of(content),
            extensions=_EXTENSIONS,
        )
        place = "on its Unix socket" if self.daemon.is_local else f"at {self.daemon.url}"
        try:
            response = await self._http.handle_async_request(request)
            self.daemon.has_answered = True
            if response.status_code < 300:
                return response
            await response.aread()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise errors.NotConnectedError(f"cannot reach the daemon {place}: {error}") from error
        except httpx.TransportError as error:
            raise errors.ConnectionLostError(f"the connection to the daemon {place} broke: {error}") from error
        raise error_in(response)

    def _may_retry(self, call: Call, error: errors.AirlockError) -> bool:
        if isinstance(error, errors.NotConnectedError):
            # A daemon that has answered may be restarting. Otherwise the address is probably wrong.
            return self.daemon.has_answered
        if may_have_run(error):
            return call.is_repeatable
        is_refusal_for_now = isinstance(error, errors.ApiError) and error.retry_after is not None
        return is_refusal_for_now or isinstance(error, errors.NotReadyError | errors.TooManyRequestsError)

    async def _open(self, call: Call, *, whole: bool, **headers: str) -> httpx.Response:
        headers |= self.daemon.headers
        if call.idempotency_key:
            headers["Idempotency-Key"] = call.idempotency_key
        file = None if isinstance(call.content, bytes) else call.content
        start = file.tell() if file else 0
        backoff = Backoff(self.patience)
        may_be_done = False
        while True:
            try:
                response = await self._try_once(call, headers)
                return await self._read_whole(response) if whole else response
            except errors.AirlockError as error:
                # An earlier try has removed it, and its reply was lost.
                if may_be_done and call.method == "DELETE" and getattr(error, "status", None) == 404:
                    return httpx.Response(204)
                if not self._may_retry(call, error):
                    raise
                may_be_done = may_be_done or may_have_run(error)
                await async_sleep(backoff.after(error))
            if file:
                file.seek(start)

    async def _read_whole(self, response: httpx.Response) -> httpx.Response:
        try:
            await response.aread()
        except httpx.TransportError as error:
            raise errors.ConnectionLostError(f"the daemon's reply broke off: {error}") from error
        return response

    async def json(self, call: Call) -> Any:
        response = await self._open(call, whole=True)
        return None if response.status_code == 204 else json.loads(response.content)

    async def text(self, call: Call) -> str:
        return (await self._open(call, whole=True)).text

    async def items(self, call: Call) -> AsyncGenerator[Any, None]:
        """Those of every page of a list."""
        query = {**call.query, "limit": _LONGEST_PAGE}
        while True:
            page = await self.json(replace(call, query=query))
            for item in page["items"]:
                yield item
            if page["next"] is None:
                return
            query["after"] = page["next"]

    async def chunks(self, call: Call) -> AsyncGenerator[bytes, None]:
        response = await self._open(call, whole=False)
        try:
            async for chunk in response.aiter_raw():
                yield chunk
        except httpx.TransportError as error:
            raise errors.StreamBrokenError(f"the daemon's reply broke off: {error}") from error
        finally:
            await response.aclose()

    async def lines(self, call: Call) -> AsyncGenerator[Any, None]:
        """The events of a stream of JSON Lines. An `error` event is raised."""
        rest = b""
        async with aclosing(self.chunks(call)) as chunks:
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event.get("type") == "error":
                        raise error_from(event)
                    yield event

    async def upgrade(self, call: Call) -> AsyncTunnel:
        return AsyncTunnel(await self._open(call, whole=False, Connection="Upgrade", Upgrade="tcp"))
