"""A DNS server that answers from a table, and logs every query."""

import socket
import struct
import threading


class DnsServer:
    def __init__(self, server: socket.socket, records: dict[str, str]) -> None:
        self.records = records
        # By name and type, the data of records. They take the place of those above.
        self.raw_records: dict[tuple[str, int], list[bytes]] = {}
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
        found = self.raw_records.get((name, kind), [])
        if not found and address is not None and kind == (28 if ":" in address else 1):
            found = [socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)]
        records = b"".join(struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data for data in found)
        flags = 0x8183 if address is None and not found else 0x8180
        return query[:2] + struct.pack("!HHHHH", flags, 1, len(found), 0, 0) + query[12 : at + 5] + records
