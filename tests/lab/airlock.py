"""Drives the real programs, with a state folder of their own."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("AIRLOCK_BIN", ROOT / "build/bin")) / "airlock"
DAEMON_WITH_FAKE_GUESTS = PROGRAM.with_name("airlock-with-fake-guests")
# A state folder that has been set up, to take the kernel and the base image from.
SEED = Path(os.environ.get("AIRLOCK_SEED_HOME", ROOT / "build/home"))


def copy_state_folder(source: Path, target: Path) -> None:
    """Of one with no daemon and no storage pool. Its large files never change, so they are only linked to."""

    def link_or_copy(file: str, copy: str) -> None:
        (os.link if Path(file).is_relative_to(source / "data") else shutil.copy2)(file, copy)

    shutil.copytree(source, target, copy_function=link_or_copy)


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("localhost", timeout=300)
        self._path = path

    def connect(self) -> None:
        # Through a descriptor, since the path may be too long for a socket's address.
        handle = os.open(self._path, os.O_PATH)
        try:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(self.timeout)
            self.sock.connect(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)


class Child(subprocess.Popen):  # type: ignore[type-arg]
    def __exit__(self, kind: Any, *details: Any) -> None:
        """A test that has failed must not then wait for ever."""
        if kind is not None:
            self.kill()
        super().__exit__(kind, *details)


class Airlock:
    def __init__(self, home: Path, daemon_program: Path = PROGRAM) -> None:
        self.home = home
        self.daemon_program = daemon_program
        unwanted = ("AIRLOCK_URL", "AIRLOCK_API_KEY", "AIRLOCK_PROJECT", "HTTPS_PROXY", "NO_PROXY")
        self.env = {name: value for name, value in os.environ.items() if name.upper() not in unwanted}
        # Only the tests of the pool want processes that belong to no sandbox.
        self.env |= {"AIRLOCK_HOME": str(home), "AIRLOCK_POOL": "0", "AIRLOCK_CONFIG": "/dev/null"}
        # For every sandbox that a test makes through its class Sandbox.
        self.create_options: tuple[str, ...] = ()
        self.daemon: subprocess.Popen[bytes] | None = None

    def popen(self, *args: str | Path, **options: Any) -> "subprocess.Popen[Any]":
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": self.env}
        return Child([PROGRAM, *args], **{**defaults, **options})

    def attempt(self, *args: str | Path, **options: Any) -> "subprocess.CompletedProcess[Any]":
        defaults: dict[str, Any] = {"capture_output": True, "text": True, "env": self.env, "timeout": 300}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run([PROGRAM, *args], check=False, **{**defaults, **options})

    def __call__(self, *args: str | Path, **options: Any) -> Any:
        """Runs a subcommand that must succeed, and returns its output."""
        result = self.attempt(*args, **options)
        if result.returncode != 0:
            raise RuntimeError(f"airlock {args} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def run_script(self, script: str, folder: Path) -> str:
        """Runs shell commands as a user would, with the CLI on the PATH. Each must succeed."""
        env = self.env | {"PATH": f"{PROGRAM.parent}:{Path(sys.executable).parent}:{self.env['PATH']}"}
        command = ["bash", "-exo", "pipefail", "-c", script]
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3000
        )
        if done.returncode != 0:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def set_up(self, *storage: str, seed: Path = SEED) -> None:
        """By default without a storage pool, so that the image is only linked to and every file can be seen."""
        self("setup", "--from", seed, *(storage or ["--no-storage-pool"]))

    @property
    def data(self) -> Path:
        """A storage pool is mounted only where the daemon sees it."""
        if self.daemon and (self.home / "pool.xfs").exists():
            return Path(f"/proc/{self.daemon.pid}/root{self.home}/data")
        return self.home / "data"

    @property
    def url(self) -> str:
        return self.env.get("AIRLOCK_URL") or str(self.request("GET", "/v1/daemon")[1]["url"])

    def with_key(self, *options: str) -> "Airlock":
        """A client of this daemon's TCP port, with a new API key. The options are those of `key create`."""
        return self.client_with(self("key", "create", *options).strip())

    def client_with(self, key: str) -> "Airlock":
        remote = Airlock(self.home / "elsewhere")
        remote.env |= {"AIRLOCK_URL": self.url, "AIRLOCK_API_KEY": key}
        remote.env["XDG_CACHE_HOME"] = str(self.home / "cache")
        return remote

    def log(self, message: str) -> list[dict[str, Any]]:
        """The lines of the daemon's log that have this message. The latest may be a moment late."""
        lines = (self.home / "daemon.log").read_text().split("\n")[:-1]
        return [entry for line in lines if line.startswith("{") and (entry := json.loads(line))["message"] == message]

    def connect(self) -> http.client.HTTPConnection:
        if url := self.env.get("AIRLOCK_URL"):
            return http.client.HTTPConnection(url.removeprefix("http://"), timeout=300)
        return UnixConnection(self.home / "airlock.sock")

    def request(self, method: str, path: str, body: Any = None, **headers: str) -> tuple[int, Any]:
        """One REST call. Bytes are sent as they are, and all else as JSON."""
        connection = self.connect()
        if key := self.env.get("AIRLOCK_API_KEY"):
            headers.setdefault("Authorization", f"Bearer {key}")
        try:
            content = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, content, {name.replace("_", "-"): text for name, text in headers.items()})
            reply = connection.getresponse()
            data = reply.read()
            kind = reply.getheader("Content-Type")
            if kind == "application/x-ndjson":
                return reply.status, [json.loads(line) for line in data.splitlines()]
            return reply.status, json.loads(data) if kind == "application/json" else data
        finally:
            connection.close()

    def is_listening(self) -> bool:
        try:
            return self.request("GET", "/v1/daemon")[0] == 200
        except OSError:
            return False

    def serve(self, *flags: str, **options: Any) -> None:
        with open(self.home / "daemon.log", "ab") as log:
            options = {"executable": self.daemon_program, "stdout": log, "stderr": log} | options
            self.daemon = self.popen("serve", *flags, **options)
        deadline = time.monotonic() + 600
        while not self.is_listening():
            if self.daemon.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("the daemon did not start:\n" + (self.home / "daemon.log").read_text())
            time.sleep(0.02)

    def crash(self) -> None:
        assert self.daemon
        self.daemon.kill()
        self.daemon.wait()

    def stop(self) -> None:
        self("stop")
        if self.daemon:
            self.daemon.wait(60)
            self.daemon = None

    def remove_sandboxes(self) -> None:
        for project in self("project", "ls", "-q").split():
            if sandboxes := self("ls", "-q", "--project", project).split():
                self("rm", "--project", project, *sandboxes)

    def close(self) -> None:
        self.remove_sandboxes()
        self.stop()
