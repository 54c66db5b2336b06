"""The few things that the asynchronous code and its blocking twin cannot spell alike, in pairs.

The twin is generated from the asynchronous code, by dropping `async`, `await`, and the prefixes `Async` and `async_`.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import IO, Any, ParamSpec, TypeVar

Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")

_CHUNK_BYTES = 256 * 1024

sleep = time.sleep
async_sleep = asyncio.sleep
# Blocking code cannot be cancelled, so the twin simply makes the call.
async_shield = asyncio.shield


def in_thread(work: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    return work(*args, **kwargs)


async_in_thread = asyncio.to_thread


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk


async def async_chunks_of(file: IO[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
        yield chunk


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
