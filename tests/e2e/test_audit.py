"""The audit log tells what happened and who asked, and outlives its sandbox."""

import json
import os

import pytest

from lab.airlock import Airlock
from support import Sandbox, eventually, kill_all

pytestmark = pytest.mark.host_only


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
        ("policy", "set", by_key),
        ("command", "exec", by_key),
        ("secret", "remove", by_key),
    ]
    assert sandbox.audit("command")[0]["detail"]["argv"] == ["echo", "hello"]
    project = [json.loads(line) for line in remote("audit", "--json").splitlines()]
    assert story(project)[-2:] == [("secret", "set", "operator"), ("secret", "remove", by_key)]
    assert project[-4]["detail"]["id"] == sandbox.id

    fresh.stop()
    for log in (fresh.home / "audit/default").iterdir():
        os.utime(log, (0, 0))
    fresh.serve()
    eventually(lambda: "no sandbox" in fresh.attempt("audit", sandbox.id).stderr)
    assert living.audit()
