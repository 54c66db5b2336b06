"""An ask rule holds a request until a person answers."""

import json

import pytest

from support import CURL, Sandbox, eventually

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

POST = CURL + " -sS -w ' %{http_code}' -d 'amount=5' 'https://api.example.com/pay?to=shop'"


def waiting(airlock, count=1):
    return eventually(lambda: len(items := json.loads(airlock("approvals", "--json"))) == count and items)


@pytest.mark.quick
def test_an_approval_covers_exactly_the_request_shown(airlock, box, token, world):
    box.policy("--secret", "TOKEN", "--ask", "POST api.example.com")
    assert box.curl("https://api.example.com/")[0] == 200
    world.reset()
    with airlock.popen("approvals", "-f", "--json") as follower:
        with box.start(POST + ' -H "Authorization: $TOKEN"') as first:
            (shown,) = waiting(airlock)
            assert json.loads(follower.stdout.readline()) == {"type": "waiting", "approval": shown}
            expected = {"method": "POST", "url": "https://api.example.com/pay?to=shop", "body": "amount=5"}
            assert (
                shown.items() >= (expected | {"sandbox": box.id, "secrets": ["TOKEN"], "body_complete": True}).items()
            )
            assert (token in airlock("approvals"), world.shared.connections) == (False, 0)
            with box.start(POST) as twin:
                other = waiting(airlock, 2)[1]
                assert json.loads(follower.stdout.readline()) == {"type": "waiting", "approval": other}
                airlock("approve", shown["id"])
                assert first.stdout.read().endswith(" 200")
                assert "no request" in airlock.attempt("approve", shown["id"]).stderr
                airlock("deny", other["id"])
                assert twin.stdout.read().endswith("which was refused\n 403")
        assert [json.loads(follower.stdout.readline())["type"] for _ in range(2)] == ["ended", "ended"]
        follower.kill()
    assert [(request.body, request.headers["Authorization"]) for request in world.shared.requests] == [
        (b"amount=5", token)
    ]
    answers = [(record["action"], record["actor"], record["approval"]) for record in box.audit("approval")]
    assert answers == [("approve", "operator", shown["id"]), ("deny", "operator", other["id"])]
    assert [record["approval"] for record in box.audit("request")[-2:]] == [shown["id"], other["id"]]


def test_from_now_on_covers_that_method_and_path(airlock, box, world):
    box.policy("--ask", "*.example.com")
    with box.start(POST) as request:
        (shown,) = waiting(airlock)
        assert world.dns.queries == []
        assert "does not match" in airlock.attempt("approve", shown["id"], "--rule", "evil.example.net").stderr
        airlock("approve", "--always", shown["id"])
        assert request.stdout.read().endswith(" 200")
    assert box.sh(POST).endswith(" 200")
    with box.start("curl -sSf -Z https://api.example.com/a https://api.example.com/b") as requests:
        airlock("approve", waiting(airlock, 2)[0]["id"], "--rule", "GET api.example.com")
        assert requests.wait(60) == 0
    assert json.loads(airlock("policy", "show", box.id, "--json"))["approved"] == [
        "POST api.example.com/pay",
        "GET api.example.com",
    ]


def test_silence_denies_and_so_does_a_client_that_left(airlock, box, world):
    airlock("policy", "set", box.id, "-", input='version = 1\nask = ["api.example.com"]\nask_timeout_ms = 1000')
    assert box.sh(POST).endswith("nobody answered in time\n 403")
    box.policy("--ask", "api.example.com")
    with box.start(POST) as request:
        waiting(airlock)
        request.terminate()
    eventually(lambda: not airlock("approvals", "-q"))
    assert (world.shared.connections, world.dns.queries) == (0, [])


def test_a_long_body_is_marked_and_arrives_whole_and_a_tunnel_can_be_held(airlock, box, world):
    box.policy("--ask", "api.example.com", "--ask", "tcp://db.example.com:5432")
    with box.start("printf '\\033[2J%0500000d' 0 | curl -sSf --data-binary @- https://api.example.com/") as upload:
        (shown,) = waiting(airlock)
        assert (shown["body_complete"], "Content-Length: 500004" in shown["headers"]) == (False, True)
        assert all(line.isprintable() for line in airlock("approvals").splitlines())
        airlock("approve", shown["id"])
        assert upload.wait(60) == 0
    assert world.shared.requests[0].body == b"\033[2J" + b"0" * 500_000
    with box.start("head -1 < /dev/tcp/db.example.com/5432") as tunnel:
        (shown,) = waiting(airlock)
        assert (shown["url"], world.shared.connections) == ("tcp://db.example.com:5432", 1)
        airlock("approve", shown["id"])
        assert tunnel.stdout.read() == "ready\n"


def test_a_request_waits_while_the_daemon_restarts(fresh, world):
    fresh.serve(*world.serve_flags())
    Sandbox(fresh, "--ask", "api.example.com").detach(POST)
    (shown,) = waiting(fresh)
    fresh.crash()
    fresh.serve(*world.serve_flags())
    assert waiting(fresh) == [shown]
    fresh("approve", shown["id"])
    eventually(lambda: world.shared.requests)


def test_a_key_that_cannot_approve_cannot_release_by_policy_or_by_fork(airlock, create, world):
    sandbox = create("--allow", "api.example.com", "--ask", "POST api.example.com")
    user, approver = airlock.with_key(), airlock.with_key("--role", "read", "--can-approve")
    with sandbox.start(POST) as request:
        (shown,) = waiting(airlock)
        assert "--can-approve" in user.attempt("approve", shown["id"]).stderr
        for release in ({"approved": ["POST api.example.com"]}, {"allow": ["tls://api.example.com"]}):
            assert user.request("PATCH", sandbox.path + "/policy", release)[0] == 403
            assert user.request("POST", sandbox.path + "/fork", {"children": [{"policy": release}]})[0] == 403
        assert "still hold" in user.attempt("policy", "set", sandbox.id, "--allow", "api.example.com").stderr
        assert (waiting(airlock), world.shared.requests) == ([shown], [])
        approver("deny", shown["id"], "--reason", "use the test shop")
        assert request.stdout.read().endswith("which was refused: use the test shop\n 403")
    assert [record["verdict"] for record in sandbox.audit("policy")] == ["allowed", "denied", "denied", "allowed"]
    (answer,) = sandbox.audit("approval")
    assert (answer["reason"], answer["path"], answer["actor"][:4]) == ("use the test shop", "/pay", "key:")
    assert approver.attempt("secret", "set", "X", "--for", "a.test", input="value").returncode == 1

    child = Sandbox(airlock, existing=user("fork", sandbox.id, "--allow", "*").strip())
    with child.start(POST) as request:
        approver("approve", waiting(airlock)[0]["id"])
        assert request.stdout.read().endswith(" 200")
    child.policy("--allow", "api.example.com")
    assert child.sh(POST).endswith(" 200")


def test_a_ceiling_that_asks_holds_for_every_sandbox_until_someone_answers(airlock, world):
    airlock("project", "create", "asking")
    user, admin = (airlock.with_key("--project", "asking", "--role", role) for role in ("use", "admin"))
    policy = {"allow": ["api.example.com"], "approved": ["POST api.example.com"]}
    sandbox = Sandbox(user, existing=user.request("POST", "/v1/sandboxes", {"policy": policy})[1]["id"])
    admin("ceiling", "set", "--allow", "*", "--ask", "POST *")
    assert sandbox.curl("https://api.example.com/")[0] == 200
    with sandbox.start(POST) as request:
        (shown,) = waiting(admin)
        assert (shown["rule"], len(world.shared.requests)) == ("POST *", 1)
        admin("approve", "--always", shown["id"])
        assert request.stdout.read().endswith(" 200")
    assert sandbox.sh(POST).endswith(" 200")
