"""Metrics, the log, health, events and each sandbox's figures."""

import http.client
import json
import os
import signal
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab.airlock import Airlock
from support import Sandbox, eventually


def series(text):
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text.decode())
        for sample in family.samples
    }


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.read(), reply.headers


@pytest.mark.host_only
def test_metrics_are_whole_on_their_own_port_and_a_projects_own_with_a_key(fresh):
    fresh.serve("--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:7709")
    fresh("project", "create", "team", "--memory", "2G")
    team = fresh.with_key("--project", "team")
    Sandbox(team)
    fresh.request("GET", "/v1/sandboxes/absent")
    found = series(get(7709, "/metrics")[1])
    assert found["airlock_sandboxes", "team", "running"] == 1
    assert found["airlock_sandboxes", "default", "running"] == 0
    assert found["airlock_events_total", "team", "sandbox.created"] == 1
    assert [found[f"airlock_project_{name}", "team", "memory_bytes"] for name in ("usage", "quota")] == [2**30, 2**31]
    assert found["airlock_requests_total", "GET /v1/sandboxes/{id}", "404"] == 1
    assert found["airlock_request_duration_seconds_count", "POST /v1/sandboxes"] == 1
    assert series(team.request("GET", "/metrics")[1]) == {key: value for key, value in found.items() if "team" in key}
    assert [get(7709, path)[0] for path in ("/healthz", "/readyz", "/v1/sandboxes")] == [200, 200, 404]


@pytest.mark.host_only
def test_a_daemon_that_is_not_set_up_is_alive_but_not_ready(tmp_path):
    airlock = Airlock(tmp_path / "home")
    (airlock.home / "data").mkdir(parents=True)
    with airlock.popen("serve", "--metrics-listen", "127.0.0.1:7708") as daemon:
        assert "listening" in daemon.stderr.readline().decode()
        status, body, _ = get(7708, "/readyz")
        assert (get(7708, "/healthz")[0], status, json.loads(body)["code"]) == (200, 503, "not_ready")
        airlock.set_up()
        eventually(lambda: get(7708, "/readyz")[0] == 200)
        airlock("stop")


@pytest.mark.host_only
def test_each_request_is_logged_under_its_id_and_without_what_it_carried(airlock):
    remote = airlock.with_key()
    port, key = int(remote.url.rpartition(":")[2]), remote.env["AIRLOCK_API_KEY"]
    ids = [
        get(port, "/v1/sandboxes/a%0A%1B%22b/file?path=hush", Authorization=f"Bearer {key}", **header)[2][
            "X-Request-Id"
        ]
        for header in ({}, {"X-Request-Id": "trace-1"}, {"X-Request-Id": "not a word"})
    ]
    assert [each[:3] for each in ids] == ["req", "tra", "req"]
    eventually(lambda: set(ids) <= {line["request_id"] for line in airlock.log("request")})
    (line,) = [line for line in airlock.log("request") if line["request_id"] == "trace-1"]
    assert (line["route"], line["status"], line["code"]) == ("GET /v1/sandboxes/{id}/file", 404, "sandbox_not_found")
    assert (line["project"], line["actor"][:4], line["sandbox"].isprintable()) == ("default", "key:", True)
    text = (airlock.home / "daemon.log").read_text()
    assert all({"time", "level", "message"} <= json.loads(each).keys() for each in text.splitlines())
    assert (key in text, "hush" in text) == (False, False)


@pytest.mark.host_only
def test_a_log_that_nobody_reads_holds_up_no_request(fresh):
    with fresh.popen("serve", stdout=subprocess.DEVNULL) as daemon:
        eventually(fresh.is_listening)
        assert all(fresh.request("GET", "/v1/daemon")[0] == 200 for _ in range(2000))
        daemon.kill()


def test_events_tell_a_sandboxs_life_in_order_also_after_a_crash(fresh):
    fresh.serve()
    earlier = len(fresh("events").splitlines())
    with fresh.popen("events", "-f", "--json") as follower:
        box = Sandbox(fresh, "--name", "box", "--label", "job=7")
        snapshot = box.snapshot()
        for command in (["pause"], ["resume"], ["suspend"], ["resume"]):
            fresh(*command, box.id)
        fresh("rollback", box.id, snapshot)
        os.kill(box.vmm(), signal.SIGKILL)
        eventually(lambda: box.state == "dead")
        fresh("snapshot", "rm", snapshot)
        fresh("rm", box.id)
        events = [json.loads(follower.stdout.readline()) for _ in range(earlier + 10)][earlier:]
        follower.kill()
    assert [event["type"].replace("sandbox.", "") for event in events] == [
        *("created", "snapshot.created", "paused", "resumed", "suspended", "resumed"),
        *("rolled_back", "died", "snapshot.removed", "removed"),
    ]
    assert {(event["id"], event["name"]) for event in events} == {(box.id, "box"), (snapshot, None)}
    assert [(event["labels"], event["actor"], event["cause"]) for event in (events[2], events[7])] == [
        ({"job": "7"}, "operator", "request"),
        ({"job": "7"}, "host", "incident"),
    ]
    later = f"/v1/events?after={events[7]['cursor']}"
    assert fresh.request("GET", later)[1] == {"items": events[8:], "next": None}
    fresh.crash()
    fresh.serve()
    assert fresh.request("GET", later)[1] == {"items": events[8:], "next": None}


def test_stats_follow_what_a_guest_does_and_wake_nothing(airlock, create, world):
    box = create("--allow", "api.example.com")

    def figures():
        return airlock.request("GET", box.path + "/stats")[1]

    before = figures()
    box.sh("head -c 30M /dev/urandom | tee /dev/shm/f > /root/f; sync")
    assert box.curl("-o /dev/null -H Expect: --data-binary @<(head -c 3M /root/f) http://api.example.com/")[0] == 200
    grown = {name: value - before[name] for name, value in figures().items() if name.endswith(("_bytes", "_ms"))}
    assert (grown["memory_bytes"] > 30 << 20, grown["disk_bytes"] >= 30 << 20, grown["cpu_ms"] > 0) == (True,) * 3
    assert 3 << 20 < grown["sent_bytes"] < 4 << 20
    assert grown["received_bytes"] > 0
    box.detach("while :; do :; done")
    assert json.loads(airlock("stats", "--json", box.id))[0]["cpu_percent"] > 0
    airlock("suspend", box.id)
    assert airlock("stats").splitlines()[1].split()[:4] == [box.id, "suspended", "0%", "0K/1G"]
