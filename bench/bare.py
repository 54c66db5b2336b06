"""The baseline: QEMU with no daemon, shim, jail or gateway, and a client that talks straight to the guest's agent."""

import base64
import json
import os
import secrets
import shutil
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, BinaryIO

from lab.airlock import Airlock
from lab.network import entered, run_ip, spare_namespace

AGENT = ("198.18.1.2", 7000)
MESSAGE, FAILURE = 1, 2
TAPS = {"egress": ("198.18.0.1", "02:a1:00:00:00:01"), "control": ("198.18.1.1", "02:a1:00:00:01:01")}


class Model:
    """What a sandbox's VMM was started with, so that a bare one restores the same snapshot in the same way."""

    def __init__(self, airlock: Airlock, sandbox: str, snapshot: Path) -> None:
        self.snapshot = snapshot
        self.scratch = snapshot.parents[1] / "tmp"
        self.root_certificate = airlock("exec", sandbox, "--", "cat", "/usr/local/share/ca-certificates/airlock.crt")
        (disk,) = (airlock.data / "sandboxes" / sandbox).glob("*/disk")
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "root/vm/disk").samefile(disk) and "qemu" in (process / "comm").read_text():
                    self.argv = (process / "cmdline").read_text().split("\0")[:-1]
                    return
            except OSError:
                continue
        raise RuntimeError(f"sandbox {sandbox} has no QEMU")


class BareVmm:
    """Its disk and its taps are made beforehand, and are not timed."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.folder = Path(tempfile.mkdtemp(dir=model.scratch))
        for name in ("image", "modules", "memory", "state"):
            os.link(model.snapshot / name, self.folder / name)
        subprocess.run(["cp", "--no-preserve=mode", model.snapshot / "disk", self.folder], check=True)
        self.namespace = spare_namespace()
        with entered(self.namespace):
            for tap, (address, mac) in TAPS.items():
                run_ip(
                    f"tuntap add {tap} mode tap", f"link set {tap} address {mac} up", f"addr add {address}/30 dev {tap}"
                )
        self.process: subprocess.Popen[bytes] | None = None

    def load(self) -> None:
        """Returns when the state is loaded."""
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as monitor:
            listener.bind("")
            listener.listen()
            argv = [word.replace("/vm/", "").replace("fd=3", f"fd={listener.fileno()}") for word in self.model.argv]
            with entered(self.namespace):
                self.process = subprocess.Popen(
                    argv,
                    cwd=self.folder,
                    pass_fds=[listener.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                )
            monitor.connect(listener.getsockname())
            self.monitor = monitor.makefile("rwb")
        self.execute("qmp_capabilities")
        self.execute("migrate-set-capabilities", capabilities=[{"capability": "events", "state": True}])
        self.migrate("migrate-incoming", "file:state")

    def execute(self, command: str, **arguments: Any) -> list[Any]:
        """Returns the events that came before the reply."""
        self.monitor.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        self.monitor.flush()
        events = []
        while "return" not in (reply := json.loads(self.monitor.readline())):
            if "error" in reply:
                raise RuntimeError(f"{command}: {reply}")
            events.append(reply)
        return events

    def migrate(self, command: str, uri: str) -> None:
        events = self.execute(command, uri=uri)
        while "completed" not in (states := [event.get("data", {}).get("status") for event in events]):
            if "failed" in states:
                raise RuntimeError(f"{command} failed")
            events = [json.loads(self.monitor.readline())]

    def call(self, op: str, **body: Any) -> bytes:
        """Returns the data that follows the reply, if the call asks to follow."""
        with entered(self.namespace):
            connection = socket.socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.connect(AGENT)
        text = json.dumps({"version": 1, "op": op, "body": body}).encode()
        connection.sendall(struct.pack(">BI", MESSAGE, len(text)) + text)
        with connection, connection.makefile("rb") as stream:
            read_frame(stream)
            output = b""
            while body.get("follow"):
                kind, payload = read_frame(stream)
                if kind == MESSAGE:
                    if json.loads(payload)["exit"]["exit_code"] != 0:
                        raise RuntimeError(f"{body} failed")
                    break
                output += payload
            return output

    def go(self) -> None:
        """A snapshot's commands are frozen until the agent has had this call."""
        self.execute("cont")
        entropy = base64.b64encode(os.urandom(64)).decode()
        identity = {
            "hostname": "sandbox",
            "instance": self.folder.name,
            "root_certificate": self.model.root_certificate,
        }
        self.call("awaken", time_ns=time.time_ns(), entropy_base64=entropy, **identity)

    def run(self, *argv: str) -> str:
        return self.call("start", id="cmd" + secrets.token_hex(8), argv=argv, follow=True).decode()

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        os.close(self.namespace)
        shutil.rmtree(self.folder)


def read_frame(stream: BinaryIO) -> tuple[int, bytes]:
    kind, length = struct.unpack(">BI", stream.read(5))
    payload = stream.read(length)
    if kind == FAILURE:
        raise RuntimeError(payload.decode())
    return kind, payload
