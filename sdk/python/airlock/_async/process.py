"""A command in a sandbox, in the manner of `subprocess.Popen`."""

import base64
import secrets
import subprocess
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Self

from .. import errors, types
from .._calls import Backoff, is_interruption
from .._concurrency import AsyncBackground, AsyncLock, AsyncReader, async_shield, async_sleep
from .._results import CompletedProcess, Output
from .api import AsyncApi

# The daemon asks for an acknowledgement at least every 1 MiB and every 16,000 events.
_BYTES_FOR_ACKNOWLEDGEMENT = 512 * 1024
_EVENTS_FOR_ACKNOWLEDGEMENT = 8000


class AsyncProcess:
    """Iterating over it gives its output. A stream that breaks is resumed where it broke, so nothing is lost."""

    def __init__(self, api: AsyncApi, sandbox: str, id: str, *, offset: int = 0, reader: str | None = None) -> None:
        self.id = id
        self.offset = offset
        """How much of its output has been read."""
        self.missed = 0
        """How many bytes of its output were gone before they could be read. Only an attached process misses any."""
        self.exit: types.ExitEvent | None = None
        """How it ended. This is None until its output has been read to the end."""
        self._api = api
        self._sandbox = sandbox
        self._reader = reader
        self._request: types.Exec | None = None
        self._events: AsyncReader[types.OutputEvent] | None = None
        self._acknowledged = offset
        self._unacknowledged_events = 0
        self._writer = secrets.token_hex(8)
        self._written = 0
        self._writing = AsyncLock()
        self._input_failure: errors.AirlockError | None = None

    @classmethod
    async def _start(cls, api: AsyncApi, sandbox: str, request: types.Exec, *, detach: bool) -> Self:
        # With an id of our own, the call is safe to repeat.
        request["id"] = f"cmd{secrets.token_hex(12)}"
        if detach:
            request["mode"] = "detach"
            return cls(api, sandbox, (await api.exec(sandbox, **request))["id"])
        request["reader"] = secrets.token_hex(12)
        process = cls(api, sandbox, request["id"], reader=request["reader"])
        process._request = request
        try:
            await process._next_event()
        except errors.ApiError:
            raise
        except BaseException:
            await async_shield(process._abandon())
            raise
        process._request = None
        return process

    @property
    def returncode(self) -> int | None:
        return self.exit["exit_code"] if self.exit else None

    def _open(self) -> AsyncGenerator[types.OutputEvent, None]:
        if self._request:
            return self._api.stream_exec(self._sandbox, **self._request)
        return self._api.read_output(self._sandbox, self.id, offset=self.offset, follow=True, reader=self._reader)

    async def _next_event(self) -> types.OutputEvent:
        backoff = Backoff(self._api.transport.patience)
        while True:
            is_resumed, begun = self._events is None and self._request is None, time.monotonic()
            self._events = self._events or AsyncReader(self._open())
            try:
                # A resumed stream begins by describing the command again, which is no progress.
                if is_resumed:
                    await self._events.next()
                if event := await self._events.next():
                    return event
                raise errors.StreamBrokenError(f"the output of the command {self.id} broke off")
            except errors.AirlockError as error:
                self._events = None
                if not is_interruption(error):
                    raise
                # The stream of a quiet command has worked if it has stayed open for a while.
                if time.monotonic() - begun > 1:
                    backoff = Backoff(self._api.transport.patience)
                await async_sleep(backoff.after(error))

    async def _acknowledge_if_due(self) -> None:
        is_due = (
            self.offset - self._acknowledged >= _BYTES_FOR_ACKNOWLEDGEMENT
            or self._unacknowledged_events >= _EVENTS_FOR_ACKNOWLEDGEMENT
        )
        if self._reader and is_due:
            await self._api.acknowledge_output(self._sandbox, self.id, reader=self._reader, offset=self.offset)
            self._acknowledged, self._unacknowledged_events = self.offset, 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Output:
        while self.exit is None:
            await self._acknowledge_if_due()
            event = await self._next_event()
            if event["type"] == "stdout" or event["type"] == "stderr":
                output = Output(event["type"], base64.b64decode(event["base64"]), event["offset"])
                self.offset = output.offset + len(output.data)
                self._unacknowledged_events += 1
                return output
            if event["type"] == "gap":
                self.missed += event["missed"]
                self.offset = event["offset"] + event["missed"]
                if self._reader:
                    raise errors.OutputLostError(f"{event['missed']} bytes of the output of {self.id} are gone")
            elif event["type"] == "exit" and self._events:
                self.exit = event
                # A connection is used again only if its reply has been read to the end.
                with suppress(errors.StreamBrokenError):
                    await self._events.next()
        raise StopAsyncIteration

    async def wait(self) -> int:
        """Reads and drops the rest of its output, and returns its exit code."""
        async for _ in self:
            pass
        assert self.returncode is not None
        return self.returncode

    async def write(self, data: str | bytes, *, close: bool = False) -> None:
        """Writes to its standard input or its terminal. It waits while the command does not read."""
        content = data.encode() if isinstance(data, str) else data
        async with self._writing:
            writer, offset = self._writer, self._written
            # If this write fails or is cancelled, nobody knows how much of it has arrived. The next then counts anew.
            self._writer, self._written = secrets.token_hex(8), 0
            await self._api.write_stdin(self._sandbox, self.id, content, close=close, offset=offset, writer=writer)
            self._writer, self._written = writer, offset + len(content)

    async def close_stdin(self) -> None:
        await self.write(b"", close=True)

    async def resize(self, rows: int, cols: int) -> None:
        await self._api.resize_command(self._sandbox, self.id, rows=rows, cols=cols)

    async def send_signal(self, signal: str, *, descendants: bool = False) -> None:
        """The signal is a name, such as `TERM` or `SIGINT`."""
        await self._api.signal_command(self._sandbox, self.id, signal=signal, descendants=descendants)

    async def kill(self) -> None:
        """Kills it with all its descendants, unless it has ended."""
        with suppress(errors.WrongStateError):
            await self.send_signal("KILL", descendants=True)

    async def aclose(self) -> None:
        """Stops reading its output. The command runs on."""
        events, self._events = self._events, None
        if events:
            await events.aclose()

    async def _abandon(self) -> None:
        """This is a clean-up, whose own failure would only hide the reason for it."""
        with suppress(errors.AirlockError):
            # A kill must not overtake the call that starts the command.
            if self._request and self._events:
                await self._events.next()
            await self.kill()
        await self.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Kills it if it has not been seen to end."""
        if self.exit is None:
            await async_shield(self._abandon())

    async def _feed(self, data: str | bytes) -> None:
        try:
            await self.write(data, close=True)
        except errors.WrongStateError:
            # A command is free not to read its input.
            pass
        except errors.AirlockError as error:
            self._input_failure = error
            # It would otherwise wait for ever for the rest of its input.
            with suppress(errors.AirlockError):
                await self.kill()

    async def _complete(
        self, args: list[str], input: str | bytes | None, timeout: float | None, max_output: int, *, truncate: bool
    ) -> CompletedProcess:
        streams = {"stdout": bytearray(), "stderr": bytearray()}
        truncated = False
        feeder = None if input is None else AsyncBackground(lambda: self._feed(input))
        try:
            async for output in self:
                collected = streams[output.stream]
                collected += output.data
                if len(collected) > max_output and not truncate:
                    raise errors.OutputTooLargeError(
                        f"{args[0]} has written more than {max_output} bytes to {output.stream}, and was killed: "
                        "raise max_output, pass truncate=True, or read the output in pieces with start()"
                    )
                truncated = truncated or len(collected) > max_output
                del collected[: max(len(collected) - max_output, 0)]
        finally:
            if feeder:
                feeder.abandon()
        if self._input_failure:
            raise self._input_failure
        assert self.exit
        stdout, stderr = bytes(streams["stdout"]), bytes(streams["stderr"])
        if self.exit["timed_out"]:
            raise subprocess.TimeoutExpired(args, timeout or 0, stdout, stderr)
        return CompletedProcess(
            args, await self.wait(), stdout, stderr, self.exit["signal"], self.exit["oom_killed"], truncated
        )
