"""What the end-to-end tests share."""

import base64
import codecs
import contextlib
import copy
import fcntl
import json
import os
import pty
import re
import resource
import select
import shutil
import signal
import struct
import subprocess
import sys
import termios
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from lab.airlock import PROGRAM, ROOT

# Other runs may share the host. This limit binds only real-time programs, and every descendant keeps it, even as an
# orphan in a jail, so it marks the processes of this run.
MARK = 10**9 + os.getpid()
resource.setrlimit(resource.RLIMIT_RTTIME, (MARK, resource.getrlimit(resource.RLIMIT_RTTIME)[1]))


# On an emulated CPU, OpenSSL takes over a second to read the guest's whole trust store. These read only Airlock's part.
OWN_ROOT = "/usr/local/share/ca-certificates/airlock.crt"
CURL = f"CURL_CA_BUNDLE={OWN_ROOT} curl"
SMALL_TRUST_STORE = ("--env", f"CURL_CA_BUNDLE={OWN_ROOT}", "--env", f"SSL_CERT_FILE={OWN_ROOT}")
NODE = shutil.which("node", path=f"{ROOT}/build/node/bin:{os.environ['PATH']}")
PYTHON_SDK = str(ROOT / "build/installed/python")


def eventually(condition, seconds=60):
    """Waits for something that happens in the background, and returns the condition's value."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, "the condition never held"
        # Most conditions start a program, so a long wait asks less often.
        time.sleep(min(0.05 + waited / 8, 0.5))
    return value


def on_host(folder, script):
    """Runs shell commands, in which git has none of this machine's settings."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=env, check=True, capture_output=True, text=True
    ).stdout


def new_repository(folder):
    """With one commit, of the file a.txt."""
    folder.mkdir(parents=True)
    on_host(folder, "git init -qb main; git config user.name Test; git config user.email test@example.com")
    on_host(folder, "echo one > a.txt; git add .; git commit -qm first")
    return folder


def use_mirrors(airlock, mirrors):
    """Makes the host's package managers use the lab's mirrors, for a daemon that is yet to start."""
    airlock.env = {name: value for name, value in airlock.env.items() if not name.upper().startswith(("PIP_", "NPM_"))}
    airlock.env |= mirrors
    # The presets ask the host's own tools. These two may not be installed, but the tests have a pip.
    airlock.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def with_own_home(airlock, folder):
    """A client of the same daemon, for a user who has an empty home folder and no model's key."""
    folder.mkdir(exist_ok=True)
    user = copy.copy(airlock)
    user.env = {
        name: value
        for name, value in airlock.env.items()
        if not name.endswith("_API_KEY") or name.startswith("AIRLOCK_")
    }
    user.env |= {"HOME": str(folder), "XDG_CONFIG_HOME": str(folder / ".config"), "TERM": "xterm-256color"}
    return user


def findings(airlock):
    """The doctor's exit status, and its findings by topic."""
    result = airlock.attempt("doctor", "--json")
    return result.returncode, {finding["topic"]: finding for finding in json.loads(result.stdout)}


def processes():
    """Maps each living process that this run started to its parent and its command line."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent = (entry / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z" and re.search(rf"realtime timeout +{MARK} ", (entry / "limits").read_text()):
                found[int(entry.name)] = (int(parent), (entry / "cmdline").read_text(errors="replace").split("\0"))
    return found


def log_of(shim):
    """It is in the shim's folder, which need not be the one that it was started in."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{shim}/fd/1")
    return ""


def sandbox_processes(folder):
    """The shims of the sandboxes in or under a folder, with all their descendants."""
    table = processes()
    family = {pid: argv for pid, (_, argv) in table.items() if argv[0].endswith("-shim") and str(folder) in log_of(pid)}
    while more := {pid: argv for pid, (parent, argv) in table.items() if parent in family and pid not in family}:
        family |= more
    return family


def leads_session(pid):
    with contextlib.suppress(ProcessLookupError):
        return os.getsid(pid) == pid
    return False


def proc_field(pid, file, name):
    """A figure of /proc/PID/status or the like, without its unit."""
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(name + ":")).split()[1])


def found_in_files(values, *paths):
    """Those of the values that are in any file under the paths. It passes over the holes of sparse files."""
    found = set()
    for file in [each for path in paths for each in (path, *path.rglob("*")) if each.is_file()]:
        with open(file, "rb", buffering=0) as stream, contextlib.suppress(OSError):
            end = 0
            # It ends with an error when no data is left.
            while True:
                start = stream.seek(end, os.SEEK_DATA)
                end = stream.seek(start, os.SEEK_HOLE)
                content = os.pread(stream.fileno(), end - start, start)
                found |= {value for value in values if value.encode() in content}
    return found


def found_in_memory(values, pid):
    found = set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if line.split()[1].startswith("rw"):
                memory.seek(start)
                content = memory.read(end - start)
                found |= {value for value in values if value.encode() in content}
    return found


class Sandbox:
    def __init__(self, airlock, *options, existing=None):
        self.airlock = airlock
        self.id = existing or airlock("create", *airlock.create_options, *options).strip()
        self.path = f"/v1/sandboxes/{self.id}"
        self.folder = airlock.home / "data/sandboxes" / self.id

    @property
    def machine(self):
        """The one subfolder that holds it, whether it runs or is suspended."""
        (folder,) = (self.airlock.data / "sandboxes" / self.id).glob("*/")
        return folder

    @property
    def state(self):
        return self.airlock.request("GET", self.path)[1].get("state", "gone")

    def fork(self, *options):
        return [Sandbox(self.airlock, existing=child) for child in self.airlock("fork", self.id, *options).split()]

    def snapshot(self, *options):
        return self.airlock("snapshot", "create", self.id, *options).strip()

    def read(self, path):
        status, content = self.airlock.request("GET", f"{self.path}/file?path={quote(path)}")
        return content.decode() if status == 200 else None

    def write(self, path, text):
        assert self.airlock.request("PUT", f"{self.path}/file?path={quote(path)}", text.encode())[0] == 204

    def attempt(self, script, *options, **run_options):
        return self.airlock.attempt("exec", *options, self.id, "--", "bash", "-c", script, **run_options)

    def sh(self, script, *options, **run_options):
        return self.airlock("exec", *options, self.id, "--", "bash", "-ec", script, **run_options)

    def python(self, source, *arguments):
        return self.airlock("exec", self.id, "--", "python3", "-c", source, *arguments)

    def curl(self, arguments):
        """The status, which is 0 if there was none, and the body."""
        body, _, status = self.attempt(f"{CURL} -sS -m 60 -w '\\n%{{http_code}}' {arguments}").stdout.rpartition("\n")
        return int(status), body

    def start(self, script):
        """A command whose output can be read as it comes."""
        return self.airlock.popen("exec", self.id, "--", "bash", "-c", script, text=True)

    def lend(self, payload):
        """Adds the files of a folder to the guest's root, where it lacks them."""
        self.airlock("cp", payload, f"{self.id}:/payload", timeout=None)
        self.sh("chmod -R a+rX /payload; cp -an /payload/. /; rm -r /payload; ldconfig")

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

    def audit(self, kind=None):
        records = map(json.loads, self.airlock("audit", self.id, "--json").splitlines())
        return [record for record in records if kind in (None, record["kind"])]

    def events(self):
        """Only the events that nobody asked for."""
        records = map(json.loads, self.airlock("events", "--json").splitlines())
        return [(event["type"], event["reason"]) for event in records if event["id"] == self.id and event["reason"]]

    def policy(self, *options):
        self.airlock("policy", "set", self.id, *options)

    def pid_of(self, *programs):
        (pid,) = [
            pid for pid, argv in sandbox_processes(self.folder).items() if Path(argv[0]).name.startswith(programs)
        ]
        return pid

    def shim(self):
        """Its helpers are its children, and lead no session."""
        (pid,) = [pid for pid in sandbox_processes(self.folder) if leads_session(pid)]
        return pid

    def vmm(self):
        return self.pid_of("qemu-system", "firecracker")


def through(host, sandbox):
    """The same sandbox, used through another host of its cluster."""
    return Sandbox(host, existing=sandbox.id)


def owner_of(cluster, sandbox):
    return cluster.hosts[sandbox.inspect()["host"]]


def fake_guest_of(host, sandbox):
    """The state of the sandbox's fake guest, if this host has one."""
    with contextlib.suppress(FileNotFoundError):
        return next(
            (json.loads(file.read_text()) for file in host.data.glob(f"sandboxes/{sandbox.id}/*/fake-guest.json")), None
        )
    return None


def on_each(hosts, call):
    """All at the same time."""
    with ThreadPoolExecutor(len(hosts)) as threads:
        return list(threads.map(call, hosts))


def kill_all(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not set(pids) & processes().keys())


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


@contextlib.contextmanager
def stopped(*pids):
    """Processes that answer nothing for a while."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def links_held_by(pids):
    """How many links to each namespace and each open file the processes have."""
    targets = Counter()
    for link in [link for pid in pids for kind in ("ns", "fd") for link in Path(f"/proc/{pid}/{kind}").glob("*")]:
        with contextlib.suppress(OSError):
            targets[link.parent.name, os.readlink(link)] += 1
    return targets


def free_mib(folder):
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize >> 20


def cut_power_to_pool(airlock):
    """XFS_IOC_GOINGDOWN with NOLOGFLUSH: the pool drops all that it has not yet written, and fails every write."""
    pool = os.open(airlock.data, os.O_RDONLY)
    fcntl.ioctl(pool, 0x8004587D, struct.pack("I", 2))
    os.close(pool)


class McpLines:
    """`airlock mcp`, with one call at a time."""

    def __init__(self, airlock, *options, **popen_options):
        self.process = airlock.popen("mcp", *options, stdin=subprocess.PIPE, text=True, **popen_options)

    def send(self, tool, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        print(json.dumps(call), file=self.process.stdin, flush=True)

    def receive(self):
        result = json.loads(self.process.stdout.readline())["result"]
        assert not result["isError"], result
        return result["content"][0]["text"]

    def __call__(self, tool, **arguments):
        self.send(tool, **arguments)
        return self.receive()

    def close(self):
        """Returns what it wrote to standard error."""
        return self.process.communicate(timeout=200)[1]


class Mind:
    """A Python process in a guest, which remembers each word that it is told only in its memory."""

    SOURCE = """
import json, os, random, sys, time
heard = []
for line in sys.stdin:
    heard.append(line.strip())
    print(json.dumps({"heard": heard, "kernel": os.urandom(8).hex(), "own": random.random(), "time": time.time()}))
"""

    def __init__(self, sandbox):
        body = {"argv": ["python3", "-uc", self.SOURCE], "mode": "detach", "open_stdin": True}
        self.command = sandbox.airlock.request("POST", sandbox.path + "/exec", body)[1]["id"]

    def tell(self, sandbox, word):
        path = f"{sandbox.path}/commands/{self.command}"
        status, error = sandbox.airlock.request("POST", path + "/stdin", f"{word}\n".encode())
        assert status == 204, error

        def answer():
            events = sandbox.airlock.request("GET", path + "/output")[1]
            lines = b"".join(base64.b64decode(event.get("base64", "")) for event in events).split(b"\n")[:-1]
            return next((reply for reply in map(json.loads, lines) if reply["heard"][-1] == word), None)

        return eventually(answer)


class Terminal:
    """Runs the CLI as a person would: on a terminal that it controls."""

    def __init__(self, airlock, *args, **options):
        self.master, self.slave = pty.openpty()
        self.resize(24, 80)
        self.seen = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = airlock.popen(*args, preexec_fn=lambda: os.login_tty(os.dup(0)), **streams, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def close_window(self):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self.master)

    def read(self, seconds):
        assert select.select([self.master], [], [], seconds)[0], f"nothing more came after {self.seen!r}"
        self.seen += self._decoder.decode(os.read(self.master, 4096))

    def expect(self, text, seconds=60):
        while text not in self.seen:
            self.read(seconds)
        before, _, self.seen = self.seen.partition(text)
        return before


def belongings(airlock):
    """All that an import or a build could leave behind, but the cache of finished steps."""
    folders = [airlock.data / name for name in ("images", "tmp", "sandboxes")]
    return {
        "files": sorted(path for folder in folders for path in folder.iterdir()),
        "templates": airlock("template", "ls", "-q"),
        "sandboxes": airlock("ls", "-q"),
        "tools": [argv for _, argv in processes().values() if re.search("skopeo|airlock-imager", " ".join(argv))],
    }


def e2b_variables(airlock):
    """As a user gets them."""
    script = f'eval "$({PROGRAM} env e2b --role admin)"; env -0'
    output = subprocess.run(["sh", "-ec", script], env=airlock.env, capture_output=True, text=True, check=True).stdout
    return dict(entry.split("=", 1) for entry in output.split("\0") if entry.startswith("E2B_"))


def run_javascript(name, folder):
    """Runs one file of tests in clients/js, beside the packages that it needs."""
    packages = ROOT / "build/js/node_modules"
    if not packages.exists():
        pytest.skip("E2B's JavaScript SDK needs Node.js 22.19, or micromamba to get it")
    (folder / "node_modules").symlink_to(packages)
    for file in ("package.json", name):
        shutil.copy(ROOT / "tests/e2e/clients/js" / file, folder)
    done = subprocess.run([NODE, "--test", name], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def run_example(airlock, path, *arguments, **variables):
    env = {**os.environ, **airlock.env, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "PYTHONPATH": PYTHON_SDK}
    env |= variables
    command = [sys.executable] * path.endswith(".py") + [ROOT / "examples" / path, *arguments]
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
