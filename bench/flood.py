"""The two ends of a steady flood of HTTP requests. Each runs as a process, in a network namespace of its own."""

import asyncio
import contextlib
import socket
import sys
import time

RATE = 1000
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(REPLY)


async def serve(address: str) -> None:
    server = await asyncio.start_server(answer, address, 80)
    print("ready", flush=True)
    await server.serve_forever()


def send(address: str, host: str, count: int) -> None:
    """Each request has a path of its own, so that none can be folded into another. Prints the rate that it reached."""
    connections = [socket.create_connection((address, 80)) for _ in range(20)]
    start = time.monotonic()
    for first in range(0, count, len(connections)):
        time.sleep(max(0, start + first / RATE - time.monotonic()))
        for number, connection in enumerate(connections, first):
            connection.sendall(f"GET /item/{number} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        if not all(connection.recv(4096).startswith(b"HTTP/1.1 200") for connection in connections):
            sys.exit("a request has failed")
    print(count / (time.monotonic() - start))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        asyncio.run(serve(sys.argv[1]))
    else:
        send(sys.argv[1], sys.argv[2], int(sys.argv[3]))
