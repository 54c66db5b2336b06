"""A DNS server that answers from a table, and logs every query."""

import socket
import struct
import threading


class DnsServer:
    def __init__(self, server: socket.socket, records: dict[str, str]) -> None:
        self.records = records
        self.queries: list[str] = []
        self._socket = server
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            query, client = self._socket.recvfrom(1500)
            self._socket.sendto(self._answer(query), client)

    def _answer(self, query: bytes) -> bytes:
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1"))
            at += query[at] + 1
        name = ".".join(labels).lower()
        self.queries.append(name)
        (kind,) = struct.unpack_from("!H", query, at + 1)

        address = self.records.get(name)
        record = b""
        if address is not None and kind == (28 if ":" in address else 1):
            data = socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
            record = struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data
        flags = 0x8183 if address is None else 0x8180
        return query[:2] + struct.pack("!HHHHH", flags, 1, bool(record), 0, 0) + query[12 : at + 5] + record
