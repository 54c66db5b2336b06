"""Webhooks, usage records, waiting for room and removal by label, across the hosts of a cluster."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.receiver import Receiver
from support import Sandbox, eventually, owner_of

pytestmark = pytest.mark.host_only


def test_a_back_ends_calls_reach_every_host(make_cluster, world, monkeypatch):
    cluster = make_cluster(*world.serve_flags(), "--max-running", "1")
    first, second = cluster.add("first"), cluster.add("second")
    monkeypatch.setitem(world.shared.sites, "api.example.com", receiver := Receiver())
    receiver.subscribe(second, "https://api.example.com/")
    assert "any host" in first.attempt("webhook", "create", "http://host.airlock.internal:1/").stderr
    boxes = [Sandbox(first, "-l", "run=1", "--ask", "shop.test", "--wait", "30s") for _ in range(2)]
    for box in boxes:
        box.detach("curl shop.test")
    eventually(lambda: {data["sandbox"] for data in receiver.data("approval.waiting")} == {box.id for box in boxes})

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(Sandbox, first, "-l", "run=1", "--wait", "1m")
        time.sleep(1)
        assert not waiting.done()
        first("rm", next(box.id for box in boxes if owner_of(cluster, box) is second))
        boxes.append(waiting.result())
    assert owner_of(cluster, boxes[-1]) is second

    assert len(first.request("DELETE", "/v1/sandboxes?label=run")[1]["removed"]) == 2
    assert {item["sandbox"] for item in json.loads(second("usage", "--json")) if item["removed_at"]} == {
        box.id for box in boxes
    }
    eventually(lambda: len(receiver.data("sandbox.removed")) == 3)


@pytest.mark.cluster_lane
def test_a_fork_waits_for_quota_that_another_host_holds(make_cluster):
    cluster = make_cluster("--max-running", "1")
    first, second = cluster.add("first"), cluster.add("second")
    first("project", "update", "default", "--cpus", "2")
    boxes = [Sandbox(first), Sandbox(first)]
    assert {owner_of(cluster, box) for box in boxes} == {first, second}
    assert first.request("POST", f"{boxes[0].path}/fork", {})[1]["code"] == "quota_exceeded"
    with ThreadPoolExecutor() as threads:
        fork = threads.submit(boxes[0].fork, "--wait", "1m")
        time.sleep(1)
        assert not fork.done()
        first("rm", boxes[1].id)
        assert len(fork.result()) == 1


@pytest.mark.cluster_lane
def test_another_host_delivers_what_a_lost_one_had_not(make_cluster, world, monkeypatch):
    cluster = make_cluster(*world.serve_flags())
    first, second = cluster.add("first"), cluster.add("second")
    monkeypatch.setitem(world.shared.sites, "api.example.com", receiver := Receiver())
    receiver.subscribe(first, "https://api.example.com/", "sandbox.created")
    receiver.status = 503
    made = {Sandbox(first).id for _ in range(3)}
    eventually(lambda: receiver.attempts)
    for host in (first, second):
        host.crash()
    receiver.status = 200
    cluster.add("third")
    eventually(lambda: {data["id"] for data in receiver.data()} == made, 120)
