"""A certificate authority for the lab's origins."""

import ssl
import subprocess
from pathlib import Path


def _issue(folder: Path, name: str, *options: str) -> None:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    subprocess.run(
        ["openssl", "req", "-x509", "-days", "2", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options],
        cwd=folder,
        check=True,
        capture_output=True,
    )


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self.root = folder / "root.pem"
        self.certificate, self.key = folder / "server.pem", folder / "server.key"
        _issue(folder, "root")

    def issue(self, file: str, subjects: list[str]) -> tuple[Path, Path]:
        """A certificate and its key. A subject is DNS:NAME or IP:ADDRESS."""
        extensions = [
            "-addext",
            "subjectAltName=" + ",".join(subjects),
            "-addext",
            "basicConstraints=critical,CA:FALSE",
        ]
        _issue(self._folder, file, "-CA", "root.pem", "-CAkey", "root.key", *extensions)
        return self._folder / f"{file}.pem", self._folder / f"{file}.key"

    def server_context(self, names: list[str]) -> ssl.SSLContext:
        self.issue("server", [f"DNS:{name}" for name in names])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context
