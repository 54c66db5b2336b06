"""A web server that records all that it receives."""

import contextlib
import hashlib
import socket
import ssl
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, urlsplit


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    tls: bool
    client_port: int


class Origin:
    def __init__(self) -> None:
        self.requests: list[Received] = []
        self.connections = 0
        # /events sends its second event only once this is set.
        self.go_on = threading.Event()

    def reset(self) -> None:
        self.requests.clear()
        self.connections = 0
        self.go_on.clear()

    def serve(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        threading.Thread(target=self._accept, args=(listener, tls), daemon=True).start()

    def _accept(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        while True:
            connection, client = listener.accept()
            self.connections += 1
            threading.Thread(target=self._handle, args=(connection, client, tls), daemon=True).start()

    def _handle(self, connection: socket.socket, client: tuple[str, int], tls: ssl.SSLContext | None) -> None:
        with contextlib.suppress(OSError), connection:
            stream = tls.wrap_socket(connection, server_side=True) if tls else connection
            with stream:
                _Handler(stream, client, self)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Any

    def _read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _reply(self, status: int, body: bytes, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _answer(self) -> None:
        body = self._read_body()
        tls = isinstance(self.connection, ssl.SSLSocket)
        self.server.requests.append(Received(self.command, self.path, self.headers, body, tls, self.client_address[1]))
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path == "/redirect":
            self._reply(302, b"", Location=query["to"])
        elif url.path == "/digest":
            self._reply(200, hashlib.sha256(body).hexdigest().encode())
        elif url.path == "/bytes":
            self._reply(200, bytes(range(256)) * (int(query["count"]) // 256))
        elif url.path in ("/events", "/abort"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            if url.path == "/events" and self.server.go_on.wait(60):
                self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")
            self.close_connection = True
        elif url.path == "/raw":
            self.wfile.write(bytes.fromhex(query["hex"]))
            self.close_connection = True
        else:
            self._reply(200, f"hello from {self.headers['Host']}\n".encode(), Alt_Svc='h3=":443"')

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = _answer  # noqa: N815

    def log_message(self, *_: Any) -> None:
        pass
