"""Proxies in front of the database and the bucket that act at a chosen step of what a daemon does."""

import contextlib
import socket
import threading
from collections.abc import Callable


class Tripwire:
    """A step is each message to either server, and each reply to one."""

    def __init__(self) -> None:
        self.steps = 0
        self._lock = threading.Lock()
        self._is_chosen: Callable[[bytes], bool] = lambda _: False
        self._action: Callable[[], None] = lambda: None
        self.has_tripped = False

    def arm(self, is_chosen: Callable[[bytes], bool], action: Callable[[], None] = lambda: None) -> None:
        """The first step that is chosen is not passed on, and its connection is closed after `action`."""
        with self._lock:
            self.steps, self.has_tripped, self._is_chosen, self._action = 0, False, is_chosen, action

    def disarm(self) -> None:
        with self._lock:
            self._is_chosen = lambda _: False

    def in_front_of(self, port: int) -> int:
        listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()
        return int(listener.getsockname()[1])

    def _accept(self, listener: socket.socket, port: int) -> None:
        while True:
            client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, target in [(client, server), (server, client)]:
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass_on, args=(source, target), daemon=True).start()

    def _trips(self, message: bytes) -> bool:
        with self._lock:
            self.steps += 1
            if self.has_tripped or not self._is_chosen(message):
                return False
            self.has_tripped = True
            self._action()
            return True

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (message := source.recv(1 << 20)) and not self._trips(message):
                target.sendall(message)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
