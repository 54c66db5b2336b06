"""What the end-to-end tests share."""

import contextlib
import json
import os
import pty
import select
import time
from pathlib import Path


def eventually(condition, seconds=60):
    """Waits for something that happens in the background, and returns the condition's value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def findings(airlock):
    """The doctor's exit status, and its findings by topic."""
    result = airlock.attempt("doctor", "--json")
    return result.returncode, {finding["topic"]: finding for finding in json.loads(result.stdout)}


def processes():
    """Maps each living process to its parent and its command line."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent = (entry / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(entry.name)] = (int(parent), (entry / "cmdline").read_text(errors="replace").split("\0"))
    return found


def sandbox_processes(folder):
    """The shims of the sandboxes in or under a folder, with all their descendants."""
    table = processes()
    family = {pid: argv for pid, (_, argv) in table.items() if argv[0].endswith("-shim") and str(folder) in argv[1]}
    while more := {pid: argv for pid, (parent, argv) in table.items() if parent in family and pid not in family}:
        family |= more
    return family


def proc_field(pid, file, name):
    """A figure of /proc/PID/status or the like, without its unit."""
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(name + ":")).split()[1])


class Sandbox:
    def __init__(self, airlock, *options):
        self.airlock = airlock
        self.id = airlock("create", *options).strip()
        self.path = f"/v1/sandboxes/{self.id}"
        self.folder = airlock.home / "data/sandboxes" / self.id

    def attempt(self, script, *options, **run_options):
        return self.airlock.attempt("exec", *options, self.id, "--", "bash", "-c", script, **run_options)

    def sh(self, script, *options, **run_options):
        return self.airlock("exec", *options, self.id, "--", "bash", "-ec", script, **run_options)

    def python(self, source, *arguments):
        return self.airlock("exec", self.id, "--", "python3", "-c", source, *arguments)

    def detach(self, script):
        return self.sh(script, "-d").strip()

    def exec(self, script, **fields):
        status, reply = self.airlock.request("POST", self.path + "/exec", {"argv": ["bash", "-c", script], **fields})
        assert status in (200, 202), reply
        return reply

    def command(self, command):
        return self.airlock.request("GET", f"{self.path}/commands/{command}")[1]

    def inspect(self):
        return json.loads(self.airlock("inspect", self.id))

    def audit(self):
        return [json.loads(line) for line in self.airlock("audit", self.id, "--json").splitlines()]

    def pid_of(self, *programs):
        (pid,) = [
            pid for pid, argv in sandbox_processes(self.folder).items() if Path(argv[0]).name.startswith(programs)
        ]
        return pid

    def vmm(self):
        return self.pid_of("qemu-system", "firecracker")


class Terminal:
    """Runs the CLI as a person would: on a terminal that it controls."""

    def __init__(self, airlock, *args):
        self.master, self.slave = pty.openpty()
        self.seen = ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = airlock.popen(*args, preexec_fn=lambda: os.login_tty(os.dup(0)), **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.master], [], [], 60)[0], f"{text!r} never came, only {self.seen!r}"
            self.seen += os.read(self.master, 4096).decode(errors="replace")
        before, _, self.seen = self.seen.partition(text)
        return before
