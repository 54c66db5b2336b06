"""The baseline: a VMM with no daemon, shim, jail or gateway, and a client that talks straight to the guest's agent."""

import abc
import base64
import contextlib
import json
import os
import secrets
import shutil
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

from calls import require, vmm_of
from lab.airlock import Airlock, UnixConnection
from lab.network import entered, run_ip, spare_namespace

AGENT = ("198.18.1.2", 7000)
MESSAGE, FAILURE = 1, 2
TAPS = {"egress": ("198.18.0.1", "02:a1:00:00:00:01"), "control": ("198.18.1.1", "02:a1:00:00:01:01")}


class Model:
    """What a sandbox's VMM was started with, so that a bare one restores the same snapshot in the same way."""

    def __init__(self, airlock: Airlock, sandbox: str, scratch: Path) -> None:
        (memory,) = (airlock.data / "sandboxes" / sandbox).glob("*/memory")
        saved = [*airlock.data.glob("boot/*/memory"), *airlock.data.glob("snapshots/*/memory")]
        (self.snapshot,) = (file.parent for file in saved if file.samefile(memory))
        self.scratch = scratch
        self.root_certificate = airlock("exec", sandbox, "--", "cat", "/usr/local/share/ca-certificates/airlock.crt")
        vmm = vmm_of(airlock, sandbox)
        self.argv = (vmm / "cmdline").read_text().split("\0")[:-1]
        self.program = Path(shutil.copy(vmm / "exe", scratch))


class BareVmm(abc.ABC):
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process:
            with self.process:
                self.process.kill()
        os.close(self.namespace)
        shutil.rmtree(self.folder)

    @abc.abstractmethod
    def load(self) -> None:
        """Starts the VMM, and returns when the state is loaded."""

    @abc.abstractmethod
    def resume(self) -> None: ...

    @abc.abstractmethod
    def save(self, name: str) -> None:
        """Stops the guest, and writes it to a file in the way that the VMM's own manual describes."""

    def go(self) -> None:
        """A snapshot's commands are frozen until the agent has had this call."""
        self.resume()
        self._call(
            "awaken",
            time_ns=time.time_ns(),
            entropy_base64=base64.b64encode(os.urandom(64)).decode(),
            hostname="sandbox",
            instance=self.folder.name,
            root_certificate=self.model.root_certificate,
        )

    def start(self) -> None:
        self.load()
        self.go()
        self.run("/bin/true")

    def ask_on_console(self) -> bytes:
        """Sends a byte to the guest's serial port, and returns the first that comes back."""
        assert self.process
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(b".")
        return os.read(self.process.stdout.fileno(), 1)

    def run(self, *argv: str) -> str:
        return self._call("start", id="cmd" + secrets.token_hex(8), argv=argv, follow=True).decode()

    def _call(self, op: str, **body: Any) -> bytes:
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
                    require(json.loads(payload)["exit"]["exit_code"] == 0, body)
                    break
                output += payload
            return output


def read_frame(stream: BinaryIO) -> tuple[int, bytes]:
    kind, length = struct.unpack(">BI", stream.read(5))
    payload = stream.read(length)
    require(kind != FAILURE, payload)
    return kind, payload


class BareQemu(BareVmm):
    def load(self) -> None:
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as monitor:
            listener.bind("")
            listener.listen()
            argv = [word.replace("/vm/", "").replace("fd=3", f"fd={listener.fileno()}") for word in self.model.argv]
            # These four words are the shim's own monitor.
            at = argv.index("socket,id=events,fd=4") - 1
            del argv[at : at + 4]
            with entered(self.namespace):
                self.process = subprocess.Popen(
                    argv,
                    cwd=self.folder,
                    pass_fds=[listener.fileno()],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                )
            monitor.connect(listener.getsockname())
            self._monitor = monitor.makefile("rwb")
        self._execute("qmp_capabilities")
        self._execute("migrate-set-capabilities", capabilities=[{"capability": "events", "state": True}])
        self._migrate("migrate-incoming", "file:state")

    def resume(self) -> None:
        self._execute("cont")

    def save(self, name: str) -> None:
        self._execute("migrate-set-parameters", **{"max-bandwidth": 2**40})
        self._execute("stop")
        self._migrate("migrate", f"file:{name}")

    def _execute(self, command: str, **arguments: Any) -> list[Any]:
        """Returns the events that came before the reply."""
        self._monitor.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        self._monitor.flush()
        events = []
        while "return" not in (reply := json.loads(self._monitor.readline())):
            require("error" not in reply, reply)
            events.append(reply)
        return events

    def _migrate(self, command: str, uri: str) -> None:
        events = self._execute(command, uri=uri)
        while "completed" not in (states := [event.get("data", {}).get("status") for event in events]):
            require("failed" not in states, command)
            events = [json.loads(self._monitor.readline())]


class BareFirecracker(BareVmm):
    """A snapshot names its disks under /vm. So a shell waits where that is this folder, until it is told to start."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        os.link(model.program, self.folder / "firecracker")
        shared = [
            word
            for name in ("/usr", "/lib", "/lib64", "/dev", "/proc", "/sys")
            for word in ("--dev-bind-try", name, name)
        ]
        script = "echo; read _; exec /vm/firecracker --api-sock /vm/api --level Error"
        with entered(self.namespace):
            self.process = subprocess.Popen(
                ["bwrap", "--die-with-parent", *shared, "--bind", ".", "/vm", "/usr/bin/sh", "-c", script],
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        assert self.process.stdout
        require(self.process.stdout.readline() == b"\n", "bwrap failed")

    def load(self) -> None:
        assert self.process
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        self._api = UnixConnection(self.folder / "api")
        while self.process.poll() is None:
            with contextlib.suppress(OSError):
                self._api.connect()
                break
            time.sleep(0.0005)
        memory = {"backend_type": "File", "backend_path": "/vm/memory"}
        self._request("PUT", "/snapshot/load", snapshot_path="/vm/state", mem_backend=memory, track_dirty_pages=True)

    def resume(self) -> None:
        self._request("PATCH", "/vm", state="Resumed")

    def save(self, name: str) -> None:
        self._request("PATCH", "/vm", state="Paused")
        self._request("PUT", "/snapshot/create", snapshot_path=f"/vm/{name}.state", mem_file_path=f"/vm/{name}")

    def _request(self, method: str, path: str, **body: Any) -> None:
        self._api.request(method, path, json.dumps(body).encode())
        reply = self._api.getresponse()
        complaint = reply.read()
        require(reply.status == 204, complaint)


@contextlib.contextmanager
def twins_of(airlock: Airlock, sandbox: str) -> Iterator[Callable[[], BareVmm]]:
    """Makes bare VMMs for the snapshot that a sandbox has started from."""
    with tempfile.TemporaryDirectory(dir=airlock.data / "tmp") as scratch:
        model = Model(airlock, sandbox, Path(scratch))
        yield lambda: BareQemu(model) if "qemu" in model.argv[0] else BareFirecracker(model)
