"""A mixed load, with the daemon killed again and again. `--soak-minutes=30 --soak-clients=20` is the long form."""

import contextlib
import fcntl
import http.client
import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import pytest

from support import CURL, McpLines, eventually, links_held_by, processes

pytestmark = pytest.mark.host_only

SIZE = {"memory_mib": 256, "disk_mib": 256}
SIZE_OPTIONS = ["--memory", "256M", "--disk", "256M"]


class Client:
    """Repeats each call until it is acknowledged, and before each checks that all the earlier ones still hold."""

    def __init__(self, api, number):
        self.api, self.name, self.dice = api, f"c{number}", random.Random(number)
        self.path = f"/v1/sandboxes/{self.name}"
        self.words = (f"{self.name}-{n}" for n in itertools.count())
        self.done = Counter()
        self.saved = None

    def call(self, method, path, body=None, *, if_repeated=None, **headers):
        """`if_repeated` is the error that says that a try whose reply was lost had its effect."""
        deadline, repeated = time.monotonic() + 600, False
        while True:
            try:
                status, reply = self.api.request(method, path, body, **headers)
            except (ConnectionError, http.client.HTTPException):
                assert time.monotonic() < deadline
                self.done["cut off"] += not repeated
                repeated = True
                time.sleep(0.2)
                continue
            assert status < 300 or (repeated and reply["code"] == if_repeated), (method, path, reply)
            return reply

    def sh(self, script):
        body = {"argv": ["sh", "-ec", script]}
        reply = self.call("POST", self.path + "/exec", body, Idempotency_Key=next(self.words))
        assert reply["exit_code"] == 0, reply
        return reply["stdout"]

    def create(self):
        body = {"name": self.name, "labels": {"word": "new"}, "secrets": [{"name": self.name, "env": "KEY"}], **SIZE}
        self.call("POST", "/v1/sandboxes", body, Idempotency_Key=next(self.words))
        self.label, self.denied, self.state = "new", [], "running"
        self.files = {"/dev/shm/log": "", "/root/file": ""}
        self.sh("touch " + " ".join(self.files))

    def write(self):
        word = next(self.words)
        self.call("PUT", self.path + "/file?path=/root/file", word.encode())
        self.files["/root/file"] = word

    def append(self):
        """It must happen exactly once, and is kept only in memory."""
        word = next(self.words)
        self.sh(f"echo {word} >> /dev/shm/log")
        self.files["/dev/shm/log"] += word + "\n"

    def relabel(self):
        self.label = next(self.words)
        self.call("PATCH", self.path, {"labels": {"word": self.label}})

    def change_policy(self):
        self.denied = [next(self.words) + ".test"]
        self.call("PUT", self.path + "/policy", {"deny": self.denied, "secrets": [{"name": self.name, "env": "KEY"}]})

    def set_secret(self):
        self.secret = next(self.words) + "-value"
        self.call("PUT", f"/v1/secrets/{self.name}", {"value": self.secret, "rules": ["api.example.com"]})

    def use_secret(self):
        word = next(self.words)
        self.sh(f'{CURL} -sSf -H "Authorization: Bearer $KEY" https://api.example.com/{word}')
        (request,) = [request for request in self.origin.requests if request.target == "/" + word]
        assert request.headers["Authorization"] == f"Bearer {self.secret}"

    def snapshot(self):
        name = next(self.words)
        self.call("POST", self.path + "/snapshots", {"name": name}, if_repeated="name_taken")
        self.forget_snapshot()
        self.saved = name, dict(self.files)

    def forget_snapshot(self):
        if self.saved:
            self.call("DELETE", f"/v1/snapshots/{self.saved[0]}", if_repeated="snapshot_not_found")
        self.saved = None

    def roll_back(self):
        if self.saved:
            self.call("POST", self.path + "/rollback", {"snapshot": self.saved[0]})
            self.files = dict(self.saved[1])

    def fork(self):
        child = next(self.words)
        self.call("POST", self.path + "/fork", {"children": [{"name": child}]})
        self.check_files(f"/v1/sandboxes/{child}")
        self.call("DELETE", f"/v1/sandboxes/{child}", if_repeated="sandbox_not_found")

    def pause(self):
        self.state = self.call("POST", self.path + "/pause")["state"]

    def suspend(self):
        self.state = self.call("POST", self.path + "/suspend")["state"]

    def remove(self):
        self.call("DELETE", self.path, if_repeated="sandbox_not_found")

    def replace(self):
        self.remove()
        self.create()

    def check_files(self, path):
        assert {name: self.call("GET", f"{path}/file?path={name}").decode() for name in self.files} == self.files

    def check(self):
        now = self.call("GET", self.path)
        assert (now["labels"]["word"], now["deny"], now["state"]) == (self.label, self.denied, self.state)
        self.check_files(self.path)
        self.state = "running"

    def run(self, origin, until):
        self.origin = origin
        self.set_secret()
        self.create()
        actions = [self.write, self.append] * 3 + [self.relabel, self.change_policy, self.set_secret, self.use_secret]
        actions += [self.snapshot, self.roll_back, self.fork, self.pause, self.suspend, self.replace]
        while not until():
            action = self.dice.choice(actions)
            action()
            self.check()
            self.done[action.__name__] += 1
        self.use_secret()
        self.forget_snapshot()
        self.remove()


class Jobs:
    """Runs one `airlock run` after another, each with more output than a guest keeps."""

    LINES = 1_200_000

    def __init__(self, api):
        self.api, self.done = api, Counter()

    def run(self, _, until):
        expected = "".join(f"{n}\n" for n in range(1, self.LINES + 1))
        script = f"seq {self.LINES // 2}; sleep 3; seq {self.LINES // 2 + 1} {self.LINES}; cat; exit 7"
        while not until():
            job = self.api.attempt("run", *SIZE_OPTIONS, "--", "sh", "-c", script, input="input", timeout=900)
            assert (job.returncode, job.stderr, job.stdout == expected + "input") == (7, "", True), job.stderr
            self.done["job"] += 1


class Conversation:
    """One MCP session for the whole test, each of whose commands must run exactly once."""

    def __init__(self, api):
        self.api, self.done = api, Counter()

    def run(self, _, until):
        model, log = McpLines(self.api, *SIZE_OPTIONS), ""
        while not until():
            log += f"{self.done['tool']}\n"
            command = f"echo {self.done['tool']} >> /dev/shm/log; sleep 1; cat /dev/shm/log"
            assert model("run_command", command=command, timeout_seconds=900) == log + "[exit code 0]"
            assert model("read_file", path="/dev/shm/log") == log
            self.done["tool"] += 1
        model.close()


def resources(airlock, bystanders):
    """With the caches and the pool emptied, since those are meant to grow."""
    airlock("prune", "--all")
    ours = set(processes()) - bystanders
    # The daemon may still be closing the connection of the last call, so only what stays open for a second counts.
    targets = links_held_by(ours)
    time.sleep(1)
    targets &= links_held_by(ours)
    files = sorted(airlock.data.rglob("*"))
    return {
        "processes": len(ours),
        "descriptors": sum(count for (kind, _), count in targets.items() if kind == "fd"),
        "namespaces": {target for kind, target in targets if kind == "ns" or target.startswith(("net:", "user:"))},
        "files": files,
        "blocks": sum(path.stat().st_blocks for path in files if path.is_file()),
        "usage": [project["usage"] for project in airlock.request("GET", "/v1/projects")[1]["items"]],
    }


def test_no_acknowledged_write_is_lost_and_nothing_leaks(fresh, world, pytestconfig):
    seconds, count = pytestconfig.getoption("--soak-minutes") * 60, pytestconfig.getoption("--soak-clients")
    flags = [*world.serve_flags(), "--listen", "127.0.0.1:7720", "--pool", "2"]
    bystanders = set(processes())
    fresh.serve(*flags)
    # A client has a sandbox and its child. A fork that is repeated claims room for one more, until its name is refused.
    quota = 3 * ((count + 1) // 2)
    projects = [fresh("project", "create", f"team-{n}", "--sandboxes", str(quota)).strip() for n in range(2)]
    clients = [Client(fresh.with_key("--role", "admin", "--project", projects[n % 2]), n) for n in range(count)]
    clients += [Jobs(fresh), Jobs(fresh.with_key()), Conversation(fresh)]
    before = resources(fresh, bystanders)
    # So that the first kills do not all come during the first boot.
    fresh("run", *SIZE_OPTIONS, "--", "true")

    dice, cgroups, kills, ending = random.Random(0), set(), 0, False
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(client.run, world.shared, lambda: ending) for client in clients]
        try:
            # The last daemon lives as long as the others, so that a leak of descriptors has time to show.
            period = min(150, seconds / 4)
            while not wait(running, dice.uniform(0.8, 1.2) * period, FIRST_EXCEPTION).done and time.monotonic() < end:
                with contextlib.suppress(OSError):
                    for ledger in fresh.data.glob("sandboxes/*/*/cgroups"):
                        cgroups |= set(ledger.read_text().split())
                # A job that begins now would otherwise start a daemon of its own, without these flags.
                with open(fresh.home / "start.lock", "a") as start_lock:
                    fcntl.flock(start_lock, fcntl.LOCK_EX)
                    (fresh.stop if kills % 3 == 2 else fresh.crash)()
                    fresh.serve(*flags)
                kills += 1
        finally:
            ending = True
        for client in running:
            client.result()

    done = sum((client.done for client in clients), Counter())
    print(f"{kills} kills; {dict(done)}")
    assert (kills >= 2, done["cut off"] > 0, done.total() > done["cut off"]) == (True, True, True)
    assert all(client.done for client in clients)
    with contextlib.suppress(AssertionError):
        eventually(lambda: resources(fresh, bystanders) == before, 10)
    assert resources(fresh, bystanders) == before
    assert not any(map(os.path.exists, cgroups))
    assert [line for line in fresh.log("request") if line["level"] == "error"] == []
