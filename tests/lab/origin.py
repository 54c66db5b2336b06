"""An HTTP/1.1 server that records all that it receives."""

import base64
import contextlib
import gzip
import hashlib
import itertools
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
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
        self.sunk = 0  # Bytes that /sink has taken so far.
        # /events sends its second event only once this is set.
        self.go_on = threading.Event()
        # By host: what answers in place of the usual routes, with a status, headers and a body or its pieces.
        self.sites: dict[str, Callable[[Received], tuple[int, dict[str, str], Any]]] = {}
        self._open: set[socket.socket] = set()

    def reset(self) -> None:
        self.hang_up()
        self.requests.clear()
        self.connections = self.sunk = 0
        self.go_on.clear()

    def hang_up(self) -> None:
        """Closes every connection, so that a gateway has none to use again."""
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def serve(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        def handle(connection: socket.socket, client: tuple[str, int]) -> None:
            with tls.wrap_socket(connection, server_side=True) if tls else connection as stream:
                _Handler(stream, client, self)  # type: ignore[arg-type]

        threading.Thread(target=self._accept, args=(listener, handle), daemon=True).start()

    def serve_plain_tcp(self, listener: socket.socket) -> None:
        """It speaks first, as databases do, and then echoes."""

        def handle(connection: socket.socket, _: tuple[str, int]) -> None:
            connection.sendall(b"ready\n")
            while data := connection.recv(65536):
                connection.sendall(data)

        threading.Thread(target=self._accept, args=(listener, handle), daemon=True).start()

    def _accept(self, listener: socket.socket, handle: Callable[[socket.socket, tuple[str, int]], None]) -> None:
        def run(connection: socket.socket, client: tuple[str, int]) -> None:
            with contextlib.suppress(OSError, ValueError), connection, connection.dup() as handle_to_close:
                self._open.add(handle_to_close)
                try:
                    handle(connection, client)
                finally:
                    self._open.discard(handle_to_close)

        while True:
            accepted = listener.accept()
            self.connections += 1
            threading.Thread(target=run, args=accepted, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def _pieces(self) -> Iterator[bytes]:
        if self.headers["Transfer-Encoding"] != "chunked":
            left = int(self.headers["Content-Length"] or 0)
            while left and (piece := self.rfile.read(min(left, 1 << 20))):
                left -= len(piece)
                yield piece
            return
        while size := int(self.rfile.readline() or b"0", 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def _reply(self, status: int, body: bytes, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _stream(self, status: int, pieces: Iterator[bytes], **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in itertools.chain(pieces, [b""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def _echo(self, form: str) -> None:
        """Gives the request's Authorization back, in every place that it can."""
        value = self.headers["Authorization"] or ""
        if value.startswith("Basic "):
            value += " " + base64.b64decode(value.split()[1]).decode()
        text = f"<{value}>".encode()
        if form == "split":
            self.wfile.write(f"HTTP/1.1 200 {value}\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
            for byte in text:
                self.wfile.write(b"1\r\n%c\r\n" % byte)
                time.sleep(0.002)
            self.wfile.write(f"0\r\nX-Trailer: {value}\r\n\r\n".encode())
        elif form == "plain":
            self._reply(200, text, X_Echo=value)
        elif form == "bomb":
            self._reply(200, gzip.compress(bytes(1 << 20)) * 200, Content_Encoding="gzip")
        else:
            self._reply(200, gzip.compress(text), Content_Encoding=form)

    def _drip(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for _ in range(6000):
            self.wfile.write(b"2\r\n.\n\r\n")
            time.sleep(0.05)

    def handle_expect_100(self) -> bool:
        if self.path == "/no-room":
            self._reply(413, b"")
            return False
        return self.path == "/deaf" or super().handle_expect_100()

    def _answer(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/sink":
            digest = hashlib.sha256()
            for piece in self._pieces():
                self.server.sunk += len(piece)
                digest.update(piece)
            return self._reply(200, digest.hexdigest().encode())
        body = b"".join(self._pieces())
        tls = isinstance(self.connection, ssl.SSLSocket)
        request = Received(self.command, self.path, self.headers, body, tls, self.client_address[1])
        self.server.requests.append(request)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if site := self.server.sites.get(self.headers["Host"]):
            status, headers, content = site(request)
            (self._reply if isinstance(content, bytes) else self._stream)(status, content, **headers)
        elif url.path == "/redirect":
            self._reply(302, b"", Location=query["to"])
        elif url.path == "/digest":
            self._reply(200, hashlib.sha256(body).hexdigest().encode())
        elif url.path == "/bytes":
            self._reply(200, bytes(range(256)) * (int(query["count"]) // 256))
        elif url.path == "/echo":
            self._echo(query.get("form", "plain"))
        elif url.path == "/drip":
            self._drip()
        elif url.path in ("/events", "/abort"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            if url.path == "/events" and self.server.go_on.wait(600):
                self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")
            self.close_connection = True
        elif url.path == "/raw":
            self.wfile.write(bytes.fromhex(query["hex"]))
            if "close_tls" in query:
                self.connection.unwrap()
            self.close_connection = True
        else:
            self._reply(200, f"hello from {self.headers['Host']}\n".encode(), Alt_Svc='h3=":443"')

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = _answer  # noqa: N815

    def log_message(self, *_: Any) -> None:
        pass
