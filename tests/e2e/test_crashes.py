"""Kills one of Airlock's programs at seeded points in every operation. `--crash-points=200` is the long form."""

import contextlib
import http.client
import itertools
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import Sandbox, eventually, processes, sandbox_processes

VICTIMS = {
    "daemon": (),
    "shim": ("airlock-shim",),
    "vmm": ("qemu-system", "firecracker"),
    "gateway": ("airlock-gateway",),
}
OPERATIONS = ["suspend", "resume", "snapshot", "fork", "rollback", "pause", "unpause", "create", "remove", "boot"]


class Trial:
    """One sandbox, with a word in its memory and on its disk, and one snapshot, with an older word."""

    def __init__(self, airlock):
        self.airlock = airlock
        self.bystanders = set(processes())
        self.words = (f"word {n}" for n in itertools.count())
        self.cgroups = set()
        self.sandbox = Sandbox(airlock, "--memory", "256M")
        self.saved_word = self.write()
        self.saved = self.sandbox.snapshot()

    def write(self):
        word = next(self.words)
        self.sandbox.sh(f"printf '{word}' | tee /dev/shm/word /root/word; sync")
        return word

    def call(self, operation):
        """Its reply if it was acknowledged."""
        path = self.sandbox.path
        method, target, body = {
            "create": ("POST", "/v1/sandboxes", {"template": self.saved}),
            "remove": ("DELETE", path, None),
            "snapshot": ("POST", path + "/snapshots", {}),
            "fork": ("POST", path + "/fork", {"count": 2}),
            "rollback": ("POST", path + "/rollback", {"snapshot": self.saved}),
            "unpause": ("POST", path + "/resume", {}),
            "boot": ("POST", path + "/resume", {"cold": True}),
        }.get(operation, ("POST", f"{path}/{operation}", {}))
        with contextlib.suppress(OSError, http.client.HTTPException):
            status, reply = self.airlock.request(method, target, body)
            return (reply or {}) if status < 300 else None

    def kill(self, victim, choose):
        """Returns the id of the sandbox that lost a program, "" for the daemon, or None if there was none to kill."""
        if victim == "daemon":
            self.airlock.crash()
            return ""
        for ledger in self.airlock.data.glob("sandboxes/*/*/cgroups"):
            with contextlib.suppress(OSError):
                self.cgroups |= set(ledger.read_text().split())
        found = [
            (pid, folder.name)
            for folder in sorted(self.airlock.data.glob("sandboxes/*"))
            for pid, argv in sandbox_processes(folder).items()
            if Path(argv[0]).name.startswith(VICTIMS[victim])
        ]
        with contextlib.suppress(IndexError, ProcessLookupError):
            pid, owner = choose(found)
            os.kill(pid, signal.SIGKILL)
            return owner

    def play(self, operation, victim=None, delay=0.0, choose=None):
        """Returns how long the operation took, and whether the kill came before its reply."""
        word = self.write()
        if before := {"resume": "suspend", "boot": "suspend", "unpause": "pause"}.get(operation):
            self.airlock(before, self.sandbox.id)
        hit, during = None, False
        with ThreadPoolExecutor() as pool:
            start = time.monotonic()
            pending = pool.submit(self.call, operation)
            if victim:
                time.sleep(delay)
                during = not pending.done()
                hit = self.kill(victim, choose)
            reply = pending.result()
            took = time.monotonic() - start
        if victim == "daemon":
            self.airlock.serve()
        self.check(operation, word, reply, hit if victim in ("shim", "vmm") else None)
        return took, during and hit is not None

    def check(self, operation, word, reply, may_die):
        listed = {item["id"]: item for item in self.airlock.request("GET", "/v1/sandboxes")[1]["items"]}
        snapshots = set(self.airlock("snapshot", "ls", "-q").split()) - {self.saved}
        assert {item["state"] for item in listed.values()} <= {"running", "paused", "suspended", "dead"}
        if reply is not None:
            self.check_promise(operation, reply, listed, snapshots, may_die)

        for key, item in listed.items():
            words = {word}
            if (operation, key == self.sandbox.id) in (("create", False), ("rollback", True)):
                words = (
                    {self.saved_word}
                    if item["snapshot"] and (reply or operation == "create")
                    else {word, self.saved_word}
                )
            self.check_alive(Sandbox(self.airlock, existing=key), words, key == may_die, operation == "boot")
        for snapshot in snapshots:
            self.check_alive(Sandbox(self.airlock, "--template", snapshot), {word}, False, False)
            self.airlock("snapshot", "rm", snapshot)

        if extra := set(self.airlock("ls", "-q").split()) - {self.sandbox.id}:
            self.airlock("rm", *extra)
        if self.sandbox.id not in listed:
            assert operation == "remove"
            self.sandbox = Sandbox(self.airlock, "--template", self.saved)
        elif not self.sandbox.inspect()["network"]["gateway_running"]:
            self.airlock("rollback", self.sandbox.id, self.saved)
        self.check_nothing_leaked()

    def check_promise(self, operation, reply, listed, snapshots, may_die):
        state = listed.get(self.sandbox.id, {}).get("state")
        if operation == "snapshot":
            assert snapshots == {reply["id"]}
        elif operation == "fork":
            assert {item["sandbox"]["id"] for item in reply["items"] if item["sandbox"]} | {self.sandbox.id} == set(
                listed
            )
        elif operation == "create":
            assert reply["id"] in listed
        elif operation in ("suspend", "remove"):
            assert state == {"suspend": "suspended", "remove": None}[operation]
        else:
            assert state == ("paused" if operation == "pause" else "running") or (state, may_die) == (
                "dead",
                self.sandbox.id,
            )

    def check_alive(self, sandbox, words, may_be_dead, may_forget):
        """Only a guest whose own VMM or shim was killed may lose its memory, and none may lose its disk."""
        probe = sandbox.attempt("cat /root/word; echo; cat /dev/shm/word || true")
        if probe.returncode != 0:
            assert may_be_dead, probe.stderr
            eventually(lambda: sandbox.state == "dead")
            self.airlock("resume", "--cold", sandbox.id)
            assert sandbox.read("/root/word") in words
        else:
            on_disk, in_memory = probe.stdout.split("\n")
            assert on_disk in words
            assert in_memory == on_disk or (may_forget and not in_memory)

    def check_nothing_leaked(self):
        data, machine = self.airlock.data, self.sandbox.machine
        assert [*data.glob("sandboxes/*"), *data.glob("snapshots/*"), *data.glob("tmp/*")] == [
            self.sandbox.folder,
            data / "snapshots" / self.saved,
        ]
        assert not {"memory", "state", "capture-draft"} & {
            path.name for path in [*machine.glob("output/*"), *machine.glob("capture-*")]
        }
        ours = sandbox_processes(data)
        assert len(ours) == 5
        orphans = {pid for pid, (_, argv) in processes().items() if is_jailed(argv) and pid not in ours}
        assert orphans <= self.bystanders
        own = set((machine / "cgroups").read_text().split()) if (machine / "cgroups").exists() else set()
        assert {path for path in self.cgroups if os.path.exists(path)} <= own


def is_jailed(argv):
    return Path(argv[0]).name.startswith(("bwrap", *itertools.chain(*VICTIMS.values())))


def test_a_kill_at_any_point_loses_nothing_acknowledged_and_leaks_nothing(fresh, request):
    fresh.serve()
    trial = Trial(fresh)
    usual = {operation: trial.play(operation)[0] for operation in OPERATIONS}
    pairs = list(itertools.product(OPERATIONS, VICTIMS))
    random.Random(0).shuffle(pairs)
    landed = Counter()
    for seed, (operation, victim) in zip(range(request.config.getoption("--crash-points")), itertools.cycle(pairs)):
        dice = random.Random(seed)
        delay = dice.uniform(0, usual[operation] * 1.1)
        print(f"seed {seed}: killing the {victim} {delay:.3f} s into {operation}")
        landed[victim] += trial.play(operation, victim, delay, dice.choice)[1]
    print("kills that came during their operation:", dict(landed))
    assert landed.total() > 0
