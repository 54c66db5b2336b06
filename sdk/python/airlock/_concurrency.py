"""The few things that the asynchronous code and its blocking twin cannot spell alike, in pairs.

The twin is generated from the asynchronous code, by dropping `async`, `await`, and the prefixes `Async` and `async_`.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import IO, Any, Generic, ParamSpec, TypeVar

Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")

_CHUNK_BYTES = 256 * 1024

sleep = time.sleep
async_sleep = asyncio.sleep
# Blocking code cannot be cancelled, so the twin simply makes the call.
async_shield = asyncio.shield

Lock = threading.Lock
AsyncLock = asyncio.Lock


def in_thread(work: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    return work(*args, **kwargs)


async_in_thread = asyncio.to_thread


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk


async def async_chunks_of(file: IO[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
        yield chunk


class Reader(Generic[Result]):
    """Reads a stream's items one at a time, and gives None at its end."""

    def __init__(self, items: Generator[Result, None, None]) -> None:
        self._items = items

    def next(self) -> Result | None:
        return next(self._items, None)

    def close(self) -> None:
        self._items.close()


class AsyncReader(Generic[Result]):
    """A read that is cancelled leaves the stream open, and the next read gets its item."""

    def __init__(self, items: AsyncGenerator[Result, None]) -> None:
        self._items = items
        self._pending: asyncio.Task[Result | None] | None = None

    async def _read(self) -> Result | None:
        return await anext(self._items, None)

    async def next(self) -> Result | None:
        pending = self._pending = self._pending or asyncio.create_task(self._read())
        await asyncio.wait([pending])
        self._pending = None
        return pending.result()

    async def aclose(self) -> None:
        if self._pending:
            self._pending.cancel()
            await asyncio.gather(self._pending, return_exceptions=True)
        await self._items.aclose()


class Background:
    """Runs work, which handles its own errors, beside its caller."""

    def __init__(self, work: Callable[[], None]) -> None:
        threading.Thread(target=work, daemon=True).start()

    def abandon(self) -> None:
        """A thread cannot be cancelled, so its work has to end by itself."""


class AsyncBackground:
    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._task = asyncio.create_task(work())

    def abandon(self) -> None:
        self._task.cancel()
