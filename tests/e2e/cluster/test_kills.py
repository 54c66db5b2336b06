"""A daemon is killed at a step of its talk with the database and the bucket, and nothing acknowledged is lost."""

import contextlib
import http.client
import random
import time

import pytest

from lab.tripwire import Tripwire
from support import Sandbox, eventually, fake_guest_of, through

pytestmark = pytest.mark.cluster_lane


def behind(tripwire, cluster, host):
    host.env["AIRLOCK_DATABASE"] = cluster.postgres.url(
        cluster.database, port=tripwire.in_front_of(cluster.postgres.port)
    )
    host.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{tripwire.in_front_of(cluster.minio.port)}"
    host.serve()
    return host


def kill_at_steps(request, tripwire, victim, prepare, act, verify):
    """Two rounds count the steps, and each later round kills at one of them."""

    def play(step):
        prepare()
        tripwire.arm(lambda _: tripwire.steps == step, victim.crash)
        is_acknowledged = False
        with contextlib.suppress(OSError, http.client.HTTPException):
            is_acknowledged = act()
        tripwire.disarm()
        steps, was_killed = tripwire.steps, tripwire.has_tripped
        if was_killed:
            victim.serve()
        verify(is_acknowledged)
        return steps, was_killed

    steps = max(play(None)[0] for _ in range(2))
    chosen = random.Random(request.node.name).sample(
        range(1, steps + 1), min(steps, request.config.getoption("--crash-points"))
    )
    kills = sum(play(step)[1] for step in chosen)
    print(f"{kills} kills at {len(chosen)} of {steps} steps")
    assert kills > len(chosen) / 2


class Thinker:
    """A sandbox whose memory has a count."""

    def __init__(self, host):
        self.sandbox, self.count = Sandbox(host), 0

    def think(self):
        self.count += 1
        self.sandbox.write("/dev/shm/count", str(self.count))

    def expect_memory(self, *hosts):
        assert through(hosts[-1], self.sandbox).sh("cat /dev/shm/count") == str(self.count)
        assert len([host for host in hosts if fake_guest_of(host, self.sandbox)]) == 1


def test_kills_during_an_upload(make_cluster, request):
    cluster, tripwire = make_cluster(), Tripwire()
    a = behind(tripwire, cluster, cluster.new_host("a"))
    thinker = Thinker(a)

    def verify(is_acknowledged):
        assert thinker.sandbox.inspect()["durable"] or not is_acknowledged
        a("suspend", thinker.sandbox.id)
        # So that it has to come from the bucket.
        for cached in a.data.glob("cache/snapshots/*/memory"):
            cached.unlink()
        thinker.expect_memory(a)

    kill_at_steps(
        request,
        tripwire,
        a,
        thinker.think,
        lambda: a.request("POST", thinker.sandbox.path + "/suspend")[0] == 200,
        verify,
    )


@pytest.mark.parametrize("phase", ["attach", "read", "detach"])
def test_kills_while_a_volume_is_attached_and_uploaded(make_cluster, request, phase):
    cluster, tripwire = make_cluster(), Tripwire()
    a = behind(tripwire, cluster, cluster.new_host("a"))
    a("volume", "create", "data", "--size", "16M")
    count, writer = 0, None

    def prepare():
        nonlocal count, writer
        count += 1
        writer = Sandbox(a, "--volume", "data:/data")
        writer.write("/data/count", str(count))
        if phase == "attach":
            a("rm", writer.id)

    def act():
        if phase == "detach":
            return a.request("DELETE", writer.path)[0] == 204
        mount = {"volume": "data", "path": "/data", "read_only": phase == "read"}
        return a.request("POST", "/v1/sandboxes", {"volumes": [mount]})[0] == 201

    def verify(_):
        a.remove_sandboxes()
        # So that it has to come from the bucket.
        for cached in a.data.glob("cache/snapshots/*/disk"):
            cached.unlink()
        assert a("run", "--volume", "data:/data:ro", "--", "cat", "/data/count") == str(count)

    kill_at_steps(request, tripwire, a, prepare, act, verify)


@pytest.mark.parametrize("victim", ["source", "target"])
def test_kills_during_a_move(make_cluster, request, victim):
    cluster, tripwire = make_cluster(), Tripwire()
    source, target = cluster.new_host("source"), cluster.new_host("target")
    for host in (source, target):
        behind(tripwire, cluster, host) if host.name == victim else host.serve()
    thinker = Thinker(source)

    def prepare():
        source("host", "undrain")
        target("host", "drain")
        thinker.think()
        target("host", "undrain")

    def drain():
        return source.request("POST", "/v1/hosts/source/drain")[0] == 200

    kill_at_steps(
        request, tripwire, cluster.hosts[victim], prepare, drain, lambda _: thinker.expect_memory(source, target)
    )


def test_kills_during_a_collection(make_cluster, request):
    cluster, tripwire = make_cluster("--keep-unused", "1s"), Tripwire()
    a = behind(tripwire, cluster, cluster.new_host("a"))
    thinker = Thinker(a)
    thinker.think()
    a("suspend", thinker.sandbox.id)
    needed = cluster.packs()

    def prepare():
        doomed = Sandbox(a)
        a("suspend", doomed.id)
        a("rm", doomed.id)
        time.sleep(0.7)

    def is_collected():
        return cluster.packs() == needed and cluster.sql("SELECT count(*) FROM packs WHERE project != ''") == "1"

    kill_at_steps(
        request,
        tripwire,
        a,
        prepare,
        lambda: eventually(lambda: tripwire.has_tripped or is_collected()),
        lambda _: eventually(is_collected),
    )
    b = cluster.add("b")
    a("host", "drain")
    thinker.expect_memory(a, b)


def test_a_commit_whose_reply_is_lost_is_not_taken_for_a_failure(make_cluster):
    cluster, tripwire = make_cluster(), Tripwire()
    a = behind(tripwire, cluster, cluster.new_host("a"))
    thinker = Thinker(a)
    for verb, state in (("suspend", b"suspended"), ("resume", b"running")):
        if verb == "suspend":
            thinker.think()
        has_written = []

        def is_reply_to_commit(message, has_written=has_written, state=state):
            # In PostgreSQL's protocol, B starts a statement's parameters, and C says that one is complete.
            has_written += [True] * (message.startswith(b"B") and state in message)
            return bool(has_written) and message.startswith(b"C") and b"COMMIT" in message

        tripwire.arm(is_reply_to_commit)
        a(verb, thinker.sandbox.id)
        assert tripwire.has_tripped
    thinker.expect_memory(a)
