"""The lab's servers, and the names that they go by."""

import socket
from pathlib import Path

from lab import models, tokens
from lab.certificates import Authority
from lab.dns import DnsServer
from lab.network import DNS, FORBIDDEN, HOST, MODERN, PRIVATE, SHARED, Network
from lab.origin import Origin

RECORDS = {
    "api.example.com": SHARED,
    "neighbour.example.com": SHARED,
    "a.b.wild.example.com": SHARED,
    "wild.example.com": SHARED,
    "xn--bcher-kva.example.com": SHARED,
    "wrong-name.example.com": SHARED,
    **{f"{name}.example.com": MODERN for name in ("h2", "grpc", "index", "files", "npm", "apt")},
    # The names that the docs use.
    **dict.fromkeys(("example.com", "github.com", "api.github.com"), SHARED),
    **dict.fromkeys(models.SITES, SHARED),
    "git.example.com": SHARED,
    "registry.example.com": SHARED,
    "db.example.com": SHARED,
    "s3.example.com": SHARED,
    **dict.fromkeys(tokens.HOSTS, SHARED),
    "evil.example.net": FORBIDDEN,
    "intranet.example.com": PRIVATE,
    "loopback.example.com": "127.0.0.1",
    "wrapped.example.com": "::ffff:127.0.0.1",
    "own.example.com": HOST,
}


class World:
    def __init__(self, network: Network, folder: Path) -> None:
        self.network = network
        self.authority = Authority(folder / "authority")
        self.dns = DnsServer(network.bind(DNS, 53, socket.SOCK_DGRAM), dict(RECORDS))
        self.shared, self.forbidden, self.private = Origin(), Origin(), Origin()
        self.shared.sites |= models.SITES
        tls = self.authority.server_context([name for name in RECORDS if not name.startswith("wrong-name")])
        for origin, address in [(self.shared, SHARED), (self.forbidden, FORBIDDEN), (self.private, PRIVATE)]:
            origin.serve(network.bind(address, 80))
            origin.serve(network.bind(address, 443), tls)
            origin.serve(network.bind(address, 8443), tls)
            origin.serve_plain_tcp(network.bind(address, 5432))

    def serve_flags(self) -> list[str]:
        """What makes a daemon use this world."""
        return ["--dns", DNS, "--upstream-ca", str(self.authority.root)]

    def reset(self) -> None:
        self.dns.records = dict(RECORDS)
        self.dns.raw_records.clear()
        self.dns.queries.clear()
        for origin in (self.shared, self.forbidden, self.private):
            origin.reset()
