"""What a program that runs many sandboxes needs: waiting for room, removal by label, and variables for each fork."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, eventually

pytestmark = [pytest.mark.host_only, pytest.mark.fake_guests]


def names(airlock):
    return [item["name"] for item in json.loads(airlock("ls", "--json")) if item["state"] != "creating"]


def begin_to_wait(client, **fields):
    connection, key = client.connect(), client.env["AIRLOCK_API_KEY"]
    connection.request("POST", "/v1/sandboxes?wait_ms=60000", json.dumps(fields), {"Authorization": f"Bearer {key}"})
    # Nothing shows when the daemon has refused its first try.
    time.sleep(1)
    return connection


@pytest.fixture
def small(airlock, request):
    """A client whose project has room for two running sandboxes."""
    project = request.node.name[-20:].strip("_").replace("_", "-")
    airlock("project", "create", project, "--cpus", "2")
    return airlock.with_key("--project", project)


def test_those_that_wait_for_room_get_it_in_their_order(small):
    for name in ("a", "b"):
        small("create", "--name", name)
    waiting = [begin_to_wait(small, name=name) for name in ("c", "d", "e")]
    for leaving, expected in [("a", ["b", "c"]), ("b", ["c", "d"]), ("c", ["d", "e"])]:
        small("rm", leaving)
        assert eventually(lambda: len(found := names(small)) == 2 and found) == expected
    assert [connection.getresponse().status for connection in waiting] == [201] * 3


def test_a_wait_ends_at_its_limit_or_with_its_client(small):
    box = Sandbox(small, "--name", "a", "--cpus", "2")
    status, refusal = small.request("POST", "/v1/sandboxes?wait_ms=300", {})
    assert (status, refusal["code"]) == (429, "quota_exceeded")
    # No wait could help these.
    assert small.request("POST", "/v1/sandboxes?wait_ms=3600000", {"cpus": 3})[0] == 422
    for query in ("wait_ms=-1", "wait_ms=86400001", "wait=1"):
        assert small.request("POST", f"/v1/sandboxes?{query}", {})[0] == 400
    begin_to_wait(small).close()
    small("rm", box.id)
    small("create", "--name", "later", "--cpus", "2", "--wait", "20s")
    assert names(small) == ["later"]


def test_a_fork_and_a_resume_wait_too(small):
    sleeper = Sandbox(small)
    small("suspend", sleeper.id)
    parent, other = Sandbox(small), Sandbox(small)
    with ThreadPoolExecutor() as threads:
        fork = threads.submit(parent.fork, "--wait", "1m")
        time.sleep(0.5)
        assert not fork.done()
        small("rm", other.id)
        (child,) = fork.result()
        resume = threads.submit(small, "resume", sleeper.id, "--wait", "1m")
        time.sleep(0.5)
        assert not resume.done()
        small("rm", child.id)
        resume.result()
    verdicts = [record["verdict"] for record in parent.audit("sandbox") if record["action"] == "fork"]
    # In a cluster, the sandbox's own host records a refusal, once a minute.
    assert verdicts in (["allowed"], ["failed", "allowed"])


def test_removal_by_label_takes_only_what_has_every_label_in_the_callers_project(airlock, small):
    kept = [Sandbox(airlock, "-l", "run=1"), Sandbox(airlock, "-l", "run=2", "-l", "user=a")]
    foreign = Sandbox(small, "-l", "run=1", "-l", "user=a")
    doomed = [Sandbox(airlock, "-l", "run=1", "-l", f"user={user}") for user in "abc"]
    airlock("suspend", doomed[0].id)
    assert airlock.request("DELETE", "/v1/sandboxes")[0] == 400
    assert "--label" in airlock.attempt("rm").stderr
    status, reply = airlock.request("DELETE", "/v1/sandboxes?label=run%3D1&label=user")
    assert (status, sorted(reply["removed"]), reply["failed"]) == (200, sorted(box.id for box in doomed), [])
    assert [box.state for box in (*kept, foreign, *doomed)] == ["running"] * 3 + ["gone"] * 3
    airlock("rm", "--label", "run")
    assert [box.state for box in (*kept, foreign)] == ["gone", "gone", "running"]
    usage = json.loads(airlock("usage", "--label", "user=a", "--json"))
    assert {item["sandbox"] for item in usage if item["removed_at"]} == {doomed[0].id, kept[1].id}
    assert small("usage", "-q") == ""


def test_each_child_of_a_fork_has_variables_of_its_own(airlock, create):
    parent = create("-e", "SHARED=1", "-e", "SEED=0")
    children = [{"env": {"SEED": seed}} for seed in "12"]
    forks = airlock.request("POST", f"{parent.path}/fork", {"children": children})[1]["items"]
    boxes = [
        parent,
        *(Sandbox(airlock, existing=each["sandbox"]["id"]) for each in forks),
        *parent.fork("-e", "SEED=3"),
    ]
    assert [box.sh("printenv SHARED; printenv SEED").split() for box in boxes] == [["1", seed] for seed in "0123"]
    assert airlock.request("POST", f"{parent.path}/fork", {"children": [{"env": {"A=B": ""}}]})[0] == 400
