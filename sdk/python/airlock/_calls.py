"""What a call of the API consists of, what its errors become, and when it is tried again."""

import json
import random
import time
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import httpx

from . import errors

Content = bytes | IO[bytes]
"""A body of bytes. A file is sent from its current position, and must be seekable, so that it can be sent again."""


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    json: Mapping[str, Any] | None = None
    content: Content | None = None
    idempotency_key: str | None = None
    is_repeatable: bool = True
    """Whether it does no harm to carry it out twice."""

    def target(self) -> bytes:
        given = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in self.query.items()
            if value is not None
        }
        query = urllib.parse.urlencode(given, doseq=True, quote_via=urllib.parse.quote)
        return (f"{self.path}?{query}" if query else self.path).encode()


def segment(name: str | int) -> str:
    """Escapes one part of a route's path."""
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} is not an id or a name")
    return urllib.parse.quote(str(name), safe="")


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def error_from(body: Mapping[str, Any], status: int | None = None) -> errors.ApiError:
    retry_after = body["retry_after_ms"] / 1000 if "retry_after_ms" in body else None
    return errors.BY_CODE.get(body["code"], errors.ApiError)(body["code"], body["message"], status, retry_after)


def error_in(response: httpx.Response) -> errors.ApiError:
    """For a reply that has been read. It may come from a proxy in front of the daemon, and then has no code."""
    status = response.status_code
    try:
        error = error_from(json.loads(response.content), status)
    except (ValueError, TypeError, KeyError):
        code = "too_many_requests" if status == 429 else "unavailable" if status in (502, 503, 504) else "internal"
        error = error_from({"code": code, "message": f"the daemon's URL answered with the status {status}"}, status)
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        error.retry_after = float(seconds)
    return error


def may_have_run(error: errors.AirlockError) -> bool:
    is_lost = isinstance(error, errors.ConnectionLostError) and not isinstance(error, errors.NotConnectedError)
    return is_lost or isinstance(error, errors.UnavailableError)


def is_interruption(error: errors.AirlockError) -> bool:
    """Whether the error has ended a stream that can be resumed."""
    is_passing = isinstance(error, errors.UnavailableError | errors.NotReadyError) and error.status is None
    return is_passing or isinstance(error, errors.StreamBrokenError)


class Backoff:
    """The delays between the tries of one call. They end `patience` seconds after its first failure."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._begun = time.monotonic()
        self._failed_at: float | None = None
        self._delay = 0.025

    def after(self, error: errors.AirlockError) -> float:
        """Returns how long to wait, or raises the error if the time is up."""
        now = time.monotonic()
        self._failed_at = self._failed_at or now
        self._delay = min(self._delay * 2, 1)
        delay, since = self._delay * random.uniform(0.5, 1), self._failed_at
        if isinstance(error, errors.ApiError) and error.retry_after is not None:
            # The time that the daemon has spent waiting for room counts too.
            delay, since = max(delay, error.retry_after), self._begun
        if now + delay > since + self._patience:
            raise error
        return delay
