"""Debian's docker-registry, with TLS and a password."""

import json
import re
import socket
import subprocess
import time
from pathlib import Path

from lab.airlock import ROOT
from lab.certificates import Authority
from lab.network import SHARED, Network

USER, PASSWORD = "reader", "open sesame"
_PASSWORD_HASH = "$2b$04$/hd5ihTewQAKYMPfenYvXOaIOOPnsvFdLIaHuChZifE8rSZOGdje6"
PORT = 5000


class ImageRegistry:
    """The operator's pulls use the host's resolver, so they name it by `address`. A key's can use `name`."""

    address = f"{SHARED}:{PORT}"
    name = f"registry.example.com:{PORT}"

    def __init__(self, network: Network, authority: Authority, folder: Path) -> None:
        self._network, self._folder, self._root = network, folder, authority.root
        certificate, key = authority.issue("registry", ["DNS:registry.example.com", f"IP:{SHARED}"])
        (folder / "passwords").write_text(f"{USER}:{_PASSWORD_HASH}\n")
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "store")}},
            "http": {"addr": self.address, "tls": {"certificate": str(certificate), "key": str(key)}},
            "auth": {"htpasswd": {"realm": "lab", "path": str(folder / "passwords")}},
        }
        (folder / "settings.yml").write_text(json.dumps(settings))

    def __enter__(self) -> "ImageRegistry":
        with self._network.in_world(), open(self._folder / "log", "wb") as log:
            command = [ROOT / "build/tools/usr/bin/docker-registry", "serve", self._folder / "settings.yml"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        for _ in range(1200):
            with socket.socket() as probe:
                if probe.connect_ex((SHARED, PORT)) == 0:
                    return self
            time.sleep(0.05)
        self.__exit__()
        raise RuntimeError("the registry did not start:\n" + (self._folder / "log").read_text())

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def push(self, layout: Path, name: str) -> str:
        """Returns the reference by which the operator can pull it."""
        reference = f"{self.address}/{name}"
        login = ["--dest-creds", f"{USER}:{PASSWORD}"]
        command = ["skopeo", "--insecure-policy", "copy", "--all", *login, f"oci:{layout}", f"docker://{reference}"]
        env = {"PATH": "/usr/bin", "HOME": str(self._folder), "SSL_CERT_FILE": str(self._root)}
        subprocess.run(command, env={**env, "XDG_RUNTIME_DIR": env["HOME"]}, check=True, stdout=subprocess.DEVNULL)
        return reference

    def downloads(self) -> list[str]:
        """The digests of the blobs that it has been asked for, in order."""
        return re.findall(r'"GET /v2/\S+/blobs/(\S+) HTTP/[\d.]+" 200', (self._folder / "log").read_text())

    def blob(self, digest: str) -> Path:
        """The file in which it keeps one."""
        value = digest.removeprefix("sha256:")
        return self._folder / "store/docker/registry/v2/blobs/sha256" / value[:2] / value / "data"
