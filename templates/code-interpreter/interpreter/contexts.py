"""A context is one Jupyter kernel, which runs one piece of code at a time."""

import asyncio
import contextlib
import os
import queue
import sys
import tempfile
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from events import Event, error_event, event_of

DEFAULT_FOLDER = "/home/user"
START_SECONDS = 300
# Code that ignores an interrupt for this long loses its kernel, or it would hold up its context for ever.
INTERRUPT_SECONDS = 30

Send = Callable[[Event], Awaitable[None]]
# None stands for a variable that is not set.
Variables = dict[str, str | None]


class Python:
    arguments = ("ipykernel_launcher", "--HistoryManager.enabled=False")
    _helpers = "__import__('sys').modules['airlock_kernel']"
    setup = f"""
__import__("sys").path.append({os.path.dirname(__file__)!r})
get_ipython().extension_manager.load_extension("airlock_kernel")
__import__("sys").path.pop()"""
    warm_up = f"{_helpers}.warm_up()"
    first_use = f"{_helpers}.reseed()"

    def change(self, variables: Variables, *, for_a_while: bool) -> str:
        return f"{self._helpers}.change({variables!r}, {for_a_while})"

    def change_back(self, variables: Variables) -> str:
        return f"{self._helpers}.change_back()"


class Bash:
    arguments = ("bash_kernel",)
    # Without the last two, the terminal would end each line in CR LF, and '!' would be taken for history.
    setup = "declare -A _airlock_saved; stty -onlcr; set +H"
    warm_up = "true"
    first_use = "RANDOM=$SRANDOM"

    @staticmethod
    def _usable(variables: Variables) -> Variables:
        return {name: value for name, value in variables.items() if name.isascii() and name.isidentifier()}

    def change(self, variables: Variables, *, for_a_while: bool) -> str:
        lines = []
        for name, value in self._usable(variables).items():
            if for_a_while:
                lines.append(f'_airlock_saved[{name}]="${{{name}+${{{name}@A}}}}"')
            # In escapes, since a terminal would act on a tab or a control character.
            escaped = "".join(f"\\x{byte:02x}" for byte in (value or "").encode(errors="replace"))
            lines.append(f"unset {name}" if value is None else f"export {name}=$'{escaped}'")
        return "; ".join(lines)

    def change_back(self, variables: Variables) -> str:
        return "; ".join(f'unset {name}; eval "${{_airlock_saved[{name}]}}"' for name in self._usable(variables))


LANGUAGES: dict[str, Python | Bash] = {"python": Python(), "bash": Bash()}


async def discard(_event: Event) -> None:
    pass


class KernelGoneError(Exception):
    pass


class Kernel:
    def __init__(self, arguments: tuple[str, ...]) -> None:
        self._sockets = tempfile.TemporaryDirectory(prefix="kernel-", dir="/run")
        argv = [sys.executable, "-m", *arguments, "-f", "{connection_file}"]

        class Manager(AsyncKernelManager):
            kernel_spec = KernelSpec(argv=argv)

        # Not TCP: a sandbox's ports can be public, and these have no token.
        folder = self._sockets.name
        self._manager = Manager(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel.json")
        self._client: Any = None
        self._stopped = False

    async def start(self, folder: str) -> None:
        await self._manager.start_kernel(cwd=folder)
        self._client = self._manager.client()
        self._client.start_channels(stdin=False, hb=False, control=False)
        await self._client.wait_for_ready(START_SECONDS)

    async def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        if self._manager.has_kernel:
            await self._manager.shutdown_kernel(now=True)
        if self._client:
            self._client.stop_channels()
        self._sockets.cleanup()

    async def is_alive(self) -> bool:
        return not self._stopped and await self._manager.is_alive()

    async def interrupt_when(self, abandoned: asyncio.Event) -> None:
        await abandoned.wait()
        await self._manager.interrupt_kernel()
        await asyncio.sleep(INTERRUPT_SECONDS)
        await asyncio.shield(self.stop())

    async def _next_message(self, receive: Callable[..., Awaitable[Any]], request: str) -> Any:
        while not self._stopped:
            try:
                message = await receive(timeout=1)
            except queue.Empty:
                if not await self.is_alive():
                    break
            except asyncio.CancelledError:
                # That is how a closed socket ends a read.
                if not self._stopped:
                    raise
            else:
                if message["parent_header"].get("msg_id") == request:
                    return message
        raise KernelGoneError

    async def run(self, code: str, send: Send = discard, *, silent: bool = True) -> None:
        request = self._client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
        while True:
            message = await self._next_message(self._client.get_iopub_msg, request)
            if message["content"].get("execution_state") == "idle":
                break
            if event := event_of(message["msg_type"], message["content"]):
                await send(event)
        await self._next_message(self._client.get_shell_msg, request)


class Context:
    def __init__(self, language: str, folder: str, context_id: str | None = None) -> None:
        self.id = context_id or str(uuid.uuid4())
        self.folder = folder
        self._name = language
        self._language = LANGUAGES[language]
        self._kernel: Kernel | None = None
        self._turn = asyncio.Lock()
        self._shared: dict[str, str] | None = None

    def view(self) -> dict[str, str]:
        return {"id": self.id, "language": self._name, "cwd": self.folder}

    async def stop(self) -> None:
        if self._kernel:
            await self._kernel.stop()

    async def restart(self) -> None:
        await self.stop()
        async with self._turn:
            await self._ready_kernel()

    async def warm_up(self) -> None:
        await (await self._ready_kernel()).run(self._language.warm_up)

    async def _ready_kernel(self) -> Kernel:
        if self._kernel and await self._kernel.is_alive():
            return self._kernel
        await self.stop()
        os.makedirs(self.folder, exist_ok=True)
        self._kernel, self._shared = Kernel(self._language.arguments), None
        await self._kernel.start(self.folder)
        await self._kernel.run(self._language.setup)
        return self._kernel

    async def _take_on(self, kernel: Kernel, shared: dict[str, str]) -> None:
        """The kernel is older than its sandbox, so it has neither that one's variables nor randomness of its own."""
        old = self._shared or {}
        changes: Variables = {name: shared.get(name) for name in old | shared if shared.get(name) != old.get(name)}
        steps = [self._language.change(changes, for_a_while=False)] if changes else []
        if self._shared is None:
            steps.append(self._language.first_use)
        if steps:
            await kernel.run("\n".join(steps))
        self._shared = shared

    async def execute(
        self, code: str, shared: dict[str, str] | None, own: dict[str, str], send: Send, abandoned: asyncio.Event
    ) -> None:
        """`shared` has the sandbox's variables, and `own` has those that last for this code alone."""
        async with self._turn:
            try:
                kernel = await self._ready_kernel()
                await self._take_on(kernel, (self._shared or {}) if shared is None else shared)
                if abandoned.is_set():
                    return
                if own:
                    await kernel.run(self._language.change({**own}, for_a_while=True))
                watch = asyncio.create_task(kernel.interrupt_when(abandoned))
                try:
                    await kernel.run(code, send, silent=False)
                finally:
                    watch.cancel()
                if own:
                    with contextlib.suppress(KernelGoneError):
                        await kernel.run(self._language.change_back({**own}))
            except KernelGoneError:
                await send(error_event("KernelDied", "the kernel has ended, and its variables are lost", []))
