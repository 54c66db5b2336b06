"""Makes what a harness's sandboxes start from, once, however many of them are asked for at the same time."""

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from .. import AsyncClient, errors, types

Result = TypeVar("Result")

WAIT_FOR_ROOM_SECONDS = 3600
# The harness ends its sandboxes itself, and one that was suspended might find no room to wake in.
NEVER_IDLE: types.LifetimeChange = {"idle_timeout_ms": 0}

_locks: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()
_built: set[str] = set()


def name_for(prefix: str, *identity: object) -> str:
    return f"{prefix}-{hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()[:24]}"


def lock_for(name: str) -> asyncio.Lock:
    return _locks.setdefault((id(asyncio.get_running_loop()), name), asyncio.Lock())


async def when_room(work: Callable[[], Awaitable[Result]]) -> Result:
    """For a build, which has no `wait_ms`."""
    deadline = time.monotonic() + WAIT_FOR_ROOM_SECONDS
    while True:
        try:
            return await work()
        except (errors.HostFullError, errors.QuotaExceededError):
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(1)


async def build_once(
    client: AsyncClient, name: str, dockerfile: Path, allow: Sequence[str], *, no_cache: bool = False
) -> str:
    """Each process builds it again, since the files may have changed. The daemon's cache makes that quick."""
    async with lock_for(name):
        if name not in _built:
            policy: types.Policy = {"allow": list(allow)}
            await when_room(
                lambda: client.build(
                    dockerfile.parent, dockerfile=dockerfile, name=name, policy=policy, no_cache=no_cache
                )
            )
            _built.add(name)
    return name
