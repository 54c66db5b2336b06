"""Finds the daemon as the CLI does, and makes the HTTP transports that reach it."""

import ipaddress
import os
import socket
import ssl
import subprocess
import urllib.request
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx

from ._base_errors import AirlockError, NotConnectedError


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")


def _parse_url(text: str) -> httpx.URL:
    problem = AirlockError(f"{text!r} is not a daemon's URL: write it as https://HOST:PORT, or with http")
    try:
        url = httpx.URL(text.strip() if "://" in text else f"http://{text.strip()}")
    except httpx.InvalidURL:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.host or url.raw_path != b"/" or url.userinfo:
        raise problem
    return url


class Daemon:
    """Where a daemon is, and who calls it."""

    def __init__(self, url: str | None, api_key: str | None, ca: str | Path | None, project: str | None) -> None:
        self._environment: Mapping[str, str] = {name: value for name, value in os.environ.items() if value}
        usual_url = self._environment.get("AIRLOCK_URL")
        # The key of one daemon must not be sent to another.
        if api_key is None and (url is None or usual_url is None or _parse_url(url) == _parse_url(usual_url)):
            api_key = self._environment.get("AIRLOCK_API_KEY")
        url = url or usual_url
        self.is_local = url is None
        self.url = _parse_url(url or "localhost")
        self.headers = {"User-Agent": "airlock-sdk-python"}
        if api_key and not self.is_local:
            self.headers["Authorization"] = f"Bearer {api_key.strip()}"
        if project := project or self._environment.get("AIRLOCK_PROJECT"):
            self.headers["Airlock-Project"] = project
        self.has_answered = False
        self._ca = ca or self._environment.get("AIRLOCK_CA")
        self._options: dict[str, Any] | None = None

    def transport_options(self) -> dict[str, Any]:
        """The arguments of httpx's transports. The first call blocks, and may start the local daemon."""
        if self._options is None:
            options = {"uds": self._find_socket()} if self.is_local else self._tcp_options()
            # Without a context of its own, httpx would load a whole store of authorities for nothing.
            unused_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=16)
            self._options = {"verify": unused_context, "limits": limits} | options
        return self._options

    def _tcp_options(self) -> dict[str, Any]:
        # So that a quiet stream notices a daemon whose machine has vanished.
        keepalive = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
        for name, seconds in (("TCP_KEEPIDLE", 20), ("TCP_KEEPINTVL", 4)):
            if hasattr(socket, name):
                keepalive.append((socket.IPPROTO_TCP, getattr(socket, name), seconds))
        options: dict[str, Any] = {"socket_options": keepalive}
        # Without TLS, a proxy would read the API key.
        if self.url.scheme == "https":
            options["verify"] = ssl.create_default_context(cafile=self._ca)
            if not _is_this_machine(self.url.host) and not urllib.request.proxy_bypass(self.url.host):
                options["proxy"] = urllib.request.getproxies().get("https")
        return options

    def _find_socket(self) -> str:
        if (home := self._environment.get("AIRLOCK_HOME")) and Path(home).is_dir():
            address = self._address_of(Path(home) / "airlock.sock")
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(address) == 0:
                    return address
        try:
            found = subprocess.run(
                ["airlock", "socket"], stdin=subprocess.DEVNULL, capture_output=True, env=self._environment, check=False
            )
        except FileNotFoundError:
            raise NotConnectedError(
                "no daemon was found: put the program airlock on the PATH, or set AIRLOCK_URL and AIRLOCK_API_KEY"
            ) from None
        if found.returncode != 0:
            raise NotConnectedError(os.fsdecode(found.stderr).strip())
        return self._address_of(Path(os.fsdecode(found.stdout).removesuffix("\n")))

    def _address_of(self, path: Path) -> str:
        """It leads through a descriptor, since the path may be too long for a socket's address."""
        folder = os.open(path.parent, os.O_PATH)
        # A program's own exit handlers may still remove sandboxes.
        weakref.finalize(self, os.close, folder).atexit = False
        # Whoever owns the socket would be sent every secret that is stored.
        for each in (path.parent, path):
            if each.exists() and (owner := each.stat().st_uid) not in (0, os.geteuid()):
                raise AirlockError(f"{each} belongs to the user {owner}: set AIRLOCK_HOME to a folder of your own")
        return f"/proc/self/fd/{folder}/{path.name}"
