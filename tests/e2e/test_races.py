"""Operations race on one sandbox, and what happens must be what some order of them gives in a simple model."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from support import Sandbox, eventually, sandbox_processes

OPERATIONS = ["pause", "suspend", "resume", "exec", "snapshot", "fork", "rollback", "remove"]
# These come first, so that even a short run has them.
CHOSEN = [
    ["remove", "fork"],
    ["fork", "remove"],
    ["suspend", "exec"],
    ["exec", "suspend", "fork"],
    ["rollback", "remove"],
]


class Model(NamedTuple):
    state: str
    ran: tuple  # The commands that the guest remembers, which is state in its memory.

    def after(self, operation, word):
        """The next model, and the operation's result."""
        if self.state == "gone":
            return self, "done" if operation == "remove" else "not found"
        if operation in ("snapshot", "fork"):
            return self, self.ran
        state = {"pause": "paused", "suspend": "suspended", "remove": "gone"}.get(operation, "running")
        if (operation, self.state) == ("pause", "suspended"):
            state = self.state
        ran = {"exec": (*self.ran, word), "rollback": (), "remove": ()}.get(operation, self.ran)
        return Model(state, ran), "done"


def commands_in(sandbox):
    return tuple(item["argv"][1] for item in sandbox.airlock.request("GET", sandbox.path + "/commands")[1]["items"])


def perform(sandbox, operation, word, delay, saved):
    airlock = sandbox.airlock
    method, suffix, body = {
        "exec": ("POST", "/exec", {"argv": ["true", word], "mode": "detach"}),
        "snapshot": ("POST", "/snapshots", {}),
        "rollback": ("POST", "/rollback", {"snapshot": saved}),
        "remove": ("DELETE", "", None),
    }.get(operation, ("POST", "/" + operation, {}))
    time.sleep(delay)
    start = time.monotonic()
    status, reply = airlock.request(method, sandbox.path + suffix, body)
    return start, time.monotonic(), status, reply


def result_of(airlock, operation, status, reply, rivals):
    """None for an operation that one of `rivals` cut short, which must then have had no effect."""
    if status == 404:
        return "done" if operation == "remove" else "not found"
    if status == 502 and "was removed" in reply["message"]:
        return None
    if (operation, status) == ("exec", 409) and "rollback" in rivals and "was rolled back" in reply["message"]:
        return None
    assert status in (200, 201, 202, 204), reply
    if operation not in ("snapshot", "fork"):
        return "done"
    if operation == "snapshot":
        copy = Sandbox(airlock, "--template", reply["id"])
        airlock("snapshot", "rm", reply["id"])
    else:
        copy = Sandbox(airlock, existing=reply["items"][0]["sandbox"]["id"])
    ran = commands_in(copy)
    airlock("rm", copy.id)
    return ran


def explains(model, order, end):
    if any(later.end < earlier.start for earlier, later in itertools.combinations(order, 2)):
        return False
    for call in order:
        model, result = model.after(call.operation, call.word)
        if result != call.result:
            return False
    return model == end


class Call(NamedTuple):
    operation: str
    word: str
    start: float
    end: float
    result: object


def test_racing_operations_end_as_some_order_of_them_would(airlock, request):
    sandbox = Sandbox(airlock, "--memory", "256M")
    saved = sandbox.snapshot()
    model = Model("running", ())
    for seed in range(request.config.getoption("--race-rounds")):
        dice = random.Random(seed)
        operations = CHOSEN[seed] if seed < len(CHOSEN) else dice.choices(OPERATIONS, [3, 3, 2, 4, 2, 2, 2, 1], k=4)
        words = [f"{seed}.{n}" for n in range(len(operations))]
        delays = sorted(dice.uniform(0, dice.choice([0.002, 0.4])) for _ in operations)
        with ThreadPoolExecutor() as pool:
            pending = [
                pool.submit(perform, sandbox, *plan, saved) for plan in zip(operations, words, delays, strict=True)
            ]
        calls = []
        answers = [(operation, *future.result()) for operation, future in zip(operations, pending, strict=True)]
        for word, (operation, start, end, status, reply) in zip(words, answers, strict=True):
            rivals = [other for other, began, ended, *_ in answers if began < end and start < ended]
            if (result := result_of(airlock, operation, status, reply, rivals)) is not None:
                calls.append(Call(operation, word, start, end, result))

        state = sandbox.state
        assert len(sandbox_processes(airlock.data)) == (5 if state in ("running", "paused") else 0)
        final = Model(state, () if state == "gone" else commands_in(sandbox))
        assert any(explains(model, order, final) for order in itertools.permutations(calls)), (
            seed,
            model,
            calls,
            final,
        )
        assert (list(airlock.data.glob("tmp/*")), len(list(airlock.data.glob("sandboxes/*/*/")))) == (
            [],
            state != "gone",
        )
        if state == "gone":
            sandbox = Sandbox(airlock, "--template", saved)
        model = Model("running", final.ran)


def test_a_command_that_races_a_suspend_ends_or_is_told(airlock, create):
    sandbox = create("--memory", "256M")
    for delay in (0, 0.01, 0.05):
        with ThreadPoolExecutor() as pool:
            running = pool.submit(airlock.request, "POST", sandbox.path + "/exec", {"argv": ["sleep", "0.1"]})
            time.sleep(delay)
            airlock("suspend", sandbox.id)
        status, reply = running.result()
        assert (status, reply.get("exit_code", reply.get("code"))) in ((200, 0), (409, "wrong_state"))
    commands = airlock("ps", "-q", sandbox.id).split()
    assert [
        airlock.request("GET", f"{sandbox.path}/commands/{key}/output?follow=true")[1][-1]["exit_code"]
        for key in commands
    ] == [0] * 3


def test_a_command_that_a_rollback_ends_is_told(airlock, create):
    sandbox = create("--memory", "256M")
    saved = sandbox.snapshot()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(airlock.request, "POST", sandbox.path + "/exec", {"argv": ["sleep", "60"]})
        eventually(lambda: commands_in(sandbox))
        airlock("rollback", sandbox.id, saved)
    assert running.result() == (409, {"code": "wrong_state", "message": "the sandbox was rolled back"})
    assert commands_in(sandbox) == ()
