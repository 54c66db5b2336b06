"""Holds a sandbox's lease, so that the daemon removes the sandbox soon after this process has ended.

The hold is an open stream, which lasts even while a debugger has stopped the process. It has a thread in asynchronous
programs too, since a blocked event loop could not restore the hold after a restart of the daemon.
"""

import threading
from contextlib import closing

from . import errors
from ._daemon import Daemon
from ._sync.api import Api
from ._sync.transport import Transport


def lease_ms_for(daemon: Daemon) -> int:
    return 10_000 if daemon.is_local else 60_000


class Lease:
    def __init__(self, daemon: Daemon, sandbox: str) -> None:
        self._released = threading.Event()
        threading.Thread(target=self._hold, args=[daemon, sandbox], name=f"lease of {sandbox}", daemon=True).start()

    def release(self) -> None:
        """The hold ends with the stream's next heartbeat, unless the daemon has ended the stream before."""
        self._released.set()

    def _hold(self, daemon: Daemon, sandbox: str) -> None:
        with closing(Transport(daemon, patience=0)) as transport:
            while not self._released.is_set():
                try:
                    with closing(Api(transport).stream_renew_lease(sandbox)) as heartbeats:
                        any(self._released.is_set() for _ in heartbeats)
                    return
                except (errors.SandboxNotFoundError, errors.WrongStateError, errors.UnauthorizedError):
                    # The sandbox has been removed or kept, or the key has been revoked.
                    return
                except errors.AirlockError:
                    self._released.wait(0.5)
