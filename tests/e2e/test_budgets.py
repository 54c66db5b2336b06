"""Token budgets, from real guests against mocks of the providers. Each call to the Anthropic mock costs 20 tokens."""

import json
import threading

import pytest

from lab import models
from support import eventually, kill_all

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

ALLOW = ("--allow", "api.anthropic.com", "--allow", "api.openai.com", "--allow", "generativelanguage.googleapis.com")
CALL = """-d '{"model": "claude-lab", "stream": true, "messages": []}' https://api.anthropic.com/v1/messages"""


def tokens_of(sandbox):
    return sandbox.inspect()["tokens"]


@pytest.fixture
def endless_reply(world, monkeypatch):
    """Each reply reports 1000 tokens of input and some text, and then waits."""
    ended = threading.Event()

    def pieces():
        start = {
            "type": "message_start",
            "message": {"model": "claude-lab", "usage": {"input_tokens": 1000, "output_tokens": 1}},
        }
        yield f"data: {json.dumps(start)}\n\ndata: {json.dumps({'delta': {'text': 'x' * 300}})}\n\n".encode()
        ended.wait(600)

    monkeypatch.setitem(
        world.shared.sites, "api.anthropic.com", lambda _: (200, {"Content-Type": "text/event-stream"}, pieces())
    )
    yield
    ended.set()


def test_a_budget_is_shared_with_forks_and_outlasts_a_rollback_and_a_suspend(airlock, create, world):
    parent = create(*ALLOW, "--token-budget", "50")
    start = parent.snapshot()
    (child,) = parent.fork("--token-budget", "1k")
    assert [sandbox.curl(CALL)[0] for sandbox in (parent, child, child)] == [200] * 3
    airlock("rollback", parent.id, start)
    airlock("suspend", child.id)
    for sandbox in (parent, child):
        status, body = sandbox.curl(CALL)
        assert (status, json.loads(body)["error"]["type"], "60 of 50 tokens" in body) == (403, "permission_error", True)
        assert "sandbox.budget_spent" in dict(sandbox.events())
    assert len(world.shared.requests) == 3
    assert tokens_of(child) == {
        "by_model": {"claude-lab": {"input": 20, "output": 20}},
        "budget": {"limit": 50, "spent": 60},
    }
    assert "claude-lab 20 (60/50)" in airlock("stats", parent.id)
    assert "claude-lab 10 tokens in and 10 out" in airlock("audit", parent.id)

    assert parent.curl("https://api.anthropic.com/v1/models")[0] == 404
    assert json.loads(parent.curl("-d {} https://api.openai.com/v1/responses")[1])["error"]["code"] == "airlock_denied"
    gemini = parent.curl("-d {} https://generativelanguage.googleapis.com/v1beta/models/g:generateContent")
    assert json.loads(gemini[1])["error"]["status"] == "PERMISSION_DENIED"
    airlock("update", parent.id, "--token-budget", "2M")
    assert child.curl(CALL)[0] == 200
    for body, path in [("{}", "batches"), ('{"background": true}', "responses")]:
        assert "cannot be counted" in parent.curl(f"-d '{body}' https://api.openai.com/v1/{path}")[1]


@pytest.mark.usefixtures("endless_reply")
@pytest.mark.slow
def test_a_reply_that_is_cut_off_is_charged_however_that_comes_about(airlock, create):
    def wait_for_text():
        eventually(lambda: "xxx" in (sandbox.read("/root/reply") or ""))

    sandbox = create(*ALLOW)
    for count, cut_off in enumerate(
        [
            lambda: sandbox.policy("--allow", "example.com"),
            lambda: kill_all([sandbox.pid_of("airlock-gateway")]),
            lambda: airlock("suspend", sandbox.id),
        ],
        start=1,
    ):
        sandbox.policy(*ALLOW)
        sandbox.write("/root/reply", "")
        sandbox.detach(f"curl -sN {CALL} >/root/reply")
        wait_for_text()
        cut_off()
        used = eventually(
            lambda count=count: (
                (used := tokens_of(sandbox)["by_model"].get("claude-lab")) and used["input"] == 1000 * count and used
            )
        )
        assert used["output"] >= count


@pytest.mark.single_host("it kills the daemon")
@pytest.mark.slow
def test_with_no_daemon_a_call_waits_if_there_is_a_budget_and_is_counted_later_if_not(airlock, create, lab, world):
    limited, free = create(*ALLOW, "--token-budget", "1M"), create(*ALLOW)
    for sandbox in (limited, free):
        sandbox.detach(f"until curl -sf https://api.anthropic.com/go; do sleep 0.2; done; curl -s {CALL} >/root/reply")
    airlock.crash()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            world.shared.sites,
            "api.anthropic.com",
            lambda request: (200, {}, b"go") if request.method == "GET" else models.anthropic(request),
        )

        def calls():
            return sum(request.method == "POST" for request in world.shared.requests)

        eventually(calls)
        threading.Event().wait(2)
        assert calls() == 1
        airlock.serve(*lab.serve_flags())
        for sandbox in (limited, free):
            eventually(
                lambda sandbox=sandbox: tokens_of(sandbox)["by_model"] == {"claude-lab": {"input": 10, "output": 10}}
            )
