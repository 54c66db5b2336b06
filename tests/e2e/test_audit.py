"""The audit log tells what happened and who asked, and outlives its sandbox."""

import json
import os

import pytest

from lab.airlock import Airlock
from support import Sandbox, eventually, kill_all

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]


def test_each_query_connection_and_request_has_a_record(airlock, create, world):
    sandbox = create("--name", "audited", "--allow", "api.example.com")
    with airlock.popen("audit", sandbox.id, "-f", "--json") as follower:
        sandbox.curl("-d abc 'https://api.example.com/a?private=query'")
        sandbox.curl("https://evil.example.net/b")
        hostile = r"GET /\2332J\302\233 HTTP/1.1\r\nHost: \23331m\r\n\r\n"
        sandbox.sh(f"exec 3<>/dev/tcp/api.example.com/80; printf '{hostile}' >&3; cat <&3 > /dev/null; echo '\x1b[2J'")
        sandbox.detach("curl -sS https://api.example.com/drip")
        eventually(lambda: len(world.shared.requests) == 2)
        airlock("rm", sandbox.id)
        records = sandbox.audit()
        assert [json.loads(line) for line in follower.stdout] == records

    allowed, denied, _, unfinished = sandbox.audit("request")
    expected = {"verdict": "allowed", "rule": "api.example.com", "path": "/a", "status": 200, "bytes_sent": 3}
    assert allowed.items() >= expected.items()
    assert (denied["verdict"], denied["host"], denied["status"]) == ("denied", "evil.example.net", 403)
    assert (unfinished["path"], unfinished["verdict"], "cut off" in unfinished["reason"]) == ("/drip", "allowed", True)
    assert {record["host"] for record in sandbox.audit("dns")} == {"api.example.com", "evil.example.net"}
    assert [record["verdict"] for record in sandbox.audit("connection")] == ["allowed", "denied", "denied", "allowed"]
    assert "private=query" not in json.dumps([record for record in records if record["kind"] != "command"])
    for form in ([], ["--json"]):
        assert all(line.isprintable() for line in airlock("audit", "audited", *form).split("\n"))


def test_a_request_is_recorded_even_if_the_gateway_dies_under_it(create, world):
    sandbox = create("--allow", "api.example.com")
    sandbox.detach("curl -sS https://api.example.com/drip")
    eventually(lambda: world.shared.requests)
    kill_all([sandbox.pid_of("airlock-gateway")])
    (record,) = eventually(lambda: sandbox.audit("request"))
    assert (record["path"], record["forwarded"], "gateway died" in record["reason"]) == ("/drip", True, True)


def test_commands_and_changes_say_who_asked_and_old_logs_go(fresh, tmp_path):
    fresh.serve("--listen", "127.0.0.1:7703")
    key = fresh.request("POST", "/v1/keys", {"role": "admin"})[1]
    remote = Airlock(tmp_path / "elsewhere")
    remote.env |= {"AIRLOCK_URL": "http://127.0.0.1:7703", "AIRLOCK_API_KEY": key["key"]}
    sandbox, living = Sandbox(fresh), Sandbox(fresh)
    fresh("secret", "set", "KEY", "--for", "api.example.com", input="value")
    remote("policy", "set", sandbox.id, "--secret", "KEY")
    remote("exec", sandbox.id, "--", "echo", "hello")
    remote("secret", "rm", "KEY")
    fresh("rm", sandbox.id)

    def story(records):
        return [(record["kind"], record["action"], record["actor"]) for record in records]

    by_key = f"key:{key['id']}"
    assert story(sandbox.audit()) == [
        ("policy", "create", "operator"),
        ("sandbox", "update", "operator"),
        ("policy", "set", by_key),
        ("command", "exec", by_key),
        ("command", "exit", "guest"),
        ("secret", "remove", by_key),
        ("sandbox", "remove", "operator"),
    ]
    assert sandbox.audit("command")[0]["detail"]["argv"] == ["echo", "hello"]
    project = [json.loads(line) for line in remote("audit", "--json").splitlines()]
    assert story(project)[-3:-1] == [("secret", "set", "operator"), ("secret", "remove", by_key)]
    assert project[-5]["detail"]["id"] == sandbox.id

    fresh.stop()
    for log in (fresh.home / "audit/default").iterdir():
        os.utime(log, (0, 0))
    fresh.serve()
    eventually(lambda: "no sandbox" in fresh.attempt("audit", sandbox.id).stderr)
    assert living.audit()


# Requests with long paths that do not compress, on one connection.
FLOOD = """
import http.client, os, sys
connection, statuses = http.client.HTTPConnection(sys.argv[1]), []
for _ in range(int(sys.argv[2])):
    connection.request("HEAD", "/" + os.urandom(500).hex())
    with connection.getresponse() as reply:
        statuses.append(reply.status)
print(statuses.count(200))"""
DELETE = '-X DELETE -H "Authorization: $KEY" https://api.example.com/everything'


@pytest.mark.slow
def test_a_guest_that_fills_its_log_loses_its_network_and_hides_nothing(fresh, world):
    fresh.serve(*world.serve_flags(), "--audit-limit", "1M")
    fresh("secret", "set", "KEY", "--for", "api.example.com", input="the real value")
    sandbox = Sandbox(fresh, "--secret", "KEY", "--allow", "neighbour.example.com")
    passed = int(sandbox.python(FLOOD, "neighbour.example.com", "3400"))
    eventually(lambda: sandbox.audit("overflow"))
    status, body = sandbox.curl(DELETE)
    assert (status, "audit log is full" in body, len(world.shared.requests)) == (503, True, passed)
    assert "api.example.com" not in world.dns.queries
    assert [path.suffix for path in fresh.home.glob(f"audit/default/{sandbox.id}.d/0*")] == [".zst"]

    fresh.stop()
    fresh.serve(*world.serve_flags())
    assert sandbox.curl(DELETE)[0] == 200
    forwarded = [record["path"] for record in sandbox.audit("request") if record["forwarded"]]
    assert forwarded == [request.target for request in world.shared.requests]


def test_nothing_is_forwarded_while_the_log_cannot_be_written(airlock, create, world):
    sandbox = create("--allow", "api.example.com")
    log = airlock.home / f"audit/default/{sandbox.id}.jsonl"
    log.rename(log.with_suffix(".aside"))
    log.mkdir()
    try:
        # The journal has the first query, so the shim learns of the trouble only when that is to be moved.
        status, body = sandbox.curl("https://api.example.com/unrecorded")
        assert (status, "cannot be written" in body, world.shared.requests) == (503, True, [])
    finally:
        log.rmdir()
        log.with_suffix(".aside").rename(log)
    eventually(lambda: sandbox.curl("https://api.example.com/")[0] == 200)
    assert sandbox.audit("dns")[0]["host"] == "api.example.com"


@pytest.mark.slow
def test_repeated_refusals_are_counted(create, world):
    sandbox = create("--allow", "api.example.com")
    sandbox.python(FLOOD, "evil.example.net", "300")
    sandbox.curl("https://neighbour.example.com/last")
    eventually(lambda: sum(record["count"] for record in sandbox.audit("request")) == 301)
    assert len(sandbox.audit("request")) < 200
    assert "/last" in [record["path"] for record in sandbox.audit("request")]


def test_a_request_is_recorded_even_if_the_shim_is_killed_under_it(create, world):
    sandbox = create("--allow", "api.example.com")
    sandbox.detach("curl -sS -X DELETE https://api.example.com/drip")
    eventually(lambda: world.shared.requests)
    kill_all([sandbox.shim()])
    (record,) = eventually(lambda: sandbox.audit("request"))
    assert (record["method"], record["forwarded"], "shim was killed" in record["reason"]) == ("DELETE", True, True)


def test_an_exit_that_nobody_waits_for_is_recorded_also_across_a_restart(fresh):
    fresh.serve()
    sandbox = Sandbox(fresh)
    command = sandbox.detach("sleep 1; exit 7")
    fresh.crash()
    fresh.serve()
    eventually(lambda: len(sandbox.audit("command")) == 2)
    assert sandbox.audit("command")[1]["detail"].items() >= {"id": command, "exit_code": 7}.items()


def test_a_search_covers_a_projects_sandboxes_removed_ones_too(airlock, world):
    airlock("project", "create", "searched")
    client = airlock.with_key("--project", "searched")

    def search(*options):
        return [json.loads(line) for line in client("audit", "--json", *options).splitlines()]

    def refusals(*options):
        return [(record["sandbox_name"], record["path"]) for record in search("--denied", *options) if record["path"]]

    old, new = (Sandbox(client, "--name", name, "--label", f"team={name}") for name in ("old", "new"))
    old.curl("https://evil.example.net/first")
    client("rm", old.id)
    since = search("--all")[-1]["time"]
    with client.popen("audit", "--denied", "-f", "--json", "--label", "team=new") as follower:
        new.curl("https://evil.example.net/second")
        assert json.loads(follower.stdout.readline())["sandbox"] == new.id
        follower.kill()
    assert refusals() == refusals("--since", "1h") == [("old", "/first"), ("new", "/second")]
    assert (refusals("--label", "team=old"), refusals("--since", since)) == ([("old", "/first")], [("new", "/second")])
    assert "'since' must be" in client.attempt("audit", "--since", "yesterday").stderr

    paged, after = [], ""
    while after is not None:
        page = client.request("GET", f"/v1/audit?all=true&limit=3&after={after}")[1]
        paged, after = paged + page["items"], page["next"]
    assert sorted(paged, key=lambda record: record["time"]) == search("--all")
