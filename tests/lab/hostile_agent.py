"""Runs as root in a guest: stops its agent, takes over its port, and answers as its arguments or each call say."""

import contextlib
import ctypes
import json
import os
import random
import socket
import struct
import sys
import threading

PIDFD_GETFD, PTRACE_ATTACH = 438, 16
MESSAGE, FAILURE, DATA = 1, 2, 3
libc = ctypes.CDLL(None, use_errno=True)


def frame(kind: int, payload: bytes) -> bytes:
    return struct.pack(">BI", kind, len(payload)) + payload


def take_sockets() -> list[socket.socket]:
    agent, sockets = os.pidfd_open(1), []
    for name in os.listdir("/proc/1/fd"):
        with contextlib.suppress(OSError, ValueError):
            sockets.append(socket.socket(fileno=libc.syscall(PIDFD_GETFD, agent, int(name), 0)))
    return sockets


def answer(stream: socket.socket) -> None:
    call = stream.recv(65536) + " ".join(sys.argv[1:]).encode()
    done = frame(MESSAGE, b"{}")
    answers = {
        b"garbage": (random.Random(0).randbytes(100_000), b""),
        b"huge": (b"\x01\xff\xff\xff\xff", b"x" * 65536),
        b"crowded": (frame(MESSAGE, b'{"argv": [' + b'"",' * 1_300_000 + b'""]}'), b""),
        b"nested": (frame(MESSAGE, b"[" * 1_000_000), b""),
        b"forged": (frame(FAILURE, json.dumps({"code": "unauthorized", "message": "\x1b[2J"}).encode()), b""),
        b"success": (done + frame(MESSAGE, b'{"exit": {"exit_code": 256}}'), b""),
        b"endless": (done, frame(DATA, b"x" * 65536)),
        b"empty": (done, frame(DATA, b"") * 10_000),
    }
    opening, repeated = next((parts for word, parts in answers.items() if word in call), (b"", b""))
    with contextlib.suppress(OSError):
        stream.sendall(opening)
        while repeated:
            stream.sendall(repeated)
        stream.recv(1)


if libc.ptrace(PTRACE_ATTACH, 1, 0, 0) != 0:
    raise OSError(ctypes.get_errno(), "cannot stop the agent")
os.waitpid(1, 0)
sockets = [each for each in take_sockets() if (each.family, each.type) == (socket.AF_INET, socket.SOCK_STREAM)]
listener = next(each for each in sockets if each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
# The daemon may have kept one of these for its next call, which the stopped agent would never answer.
for connection in set(sockets) - {listener}:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
listener.setblocking(True)
with open("/dev/console", "w") as console:
    print("taken over", file=console)
while True:
    threading.Thread(target=answer, args=[listener.accept()[0]]).start()
