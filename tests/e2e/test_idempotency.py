"""A retry with the same key never runs twice."""

import time
from concurrent.futures import ThreadPoolExecutor

from support import Sandbox, eventually


def test_creates_with_one_key_make_one_sandbox(airlock):
    def post(**body):
        return airlock.request("POST", "/v1/sandboxes", {"labels": {"keyed": ""}, **body}, Idempotency_Key="make")[1]

    assert post(template="absent")["code"] == "template_not_found"
    with ThreadPoolExecutor() as pool:
        (sandbox,) = {reply["id"] for reply in pool.map(lambda _: post(), range(4))}
    assert airlock("ls", "-q", "-l", "keyed").split() == [sandbox]
    assert post(cpus=1, memory_mib=512)["code"] == "idempotency_conflict"
    airlock("rm", sandbox)
    assert "has been removed" in post()["message"]


def test_the_clis_retry_does_not_copy_again(create, tmp_path):
    (tmp_path / "file").write_text("first")
    options = ["--idempotency-key", "cli", "--copy", f"{tmp_path}/file:/root/file"]
    sandbox = create(*options)
    sandbox.write("/root/file", "work")
    assert (create(*options).id, sandbox.read("/root/file")) == (sandbox.id, "work")


def test_a_retry_takes_over_from_a_create_that_was_killed(airlock, create):
    options = ["--idempotency-key", "killed", "--cold", "-l", "killed"]
    with airlock.popen("create", *options) as first:
        made = eventually(lambda: airlock("ls", "-q", "-l", "killed").strip())
        first.kill()
    sandbox = create(*options)
    time.sleep(3)
    assert (sandbox.id, sandbox.state) == (made, "running")


def test_execs_with_one_key_run_once_and_share_the_result(airlock, box):
    body = {"argv": ["sh", "-c", "cat >> /root/runs; cat /root/runs; exit 3"], "stdin": "x" * 200_000}

    def post(sandbox=box, **fields):
        return airlock.request("POST", sandbox.path + "/exec", body | fields, Idempotency_Key="run")[1]

    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: post(), range(4)))
    airlock("suspend", box.id)
    results = {(reply["id"], reply["exit_code"], len(reply["stdout"])) for reply in [*replies, post()]}
    assert results == {(replies[0]["id"], 3, 200_000)}
    assert post(stdin="other")["code"] == "idempotency_conflict"
    airlock("rollback", box.id, box.snapshot())
    assert "rolled back" in post()["message"]


def test_a_retry_after_the_daemon_died_attaches_to_the_first_run(fresh):
    fresh.serve()
    sandbox = Sandbox(fresh)
    script = "echo ran >> /root/runs; until [ -e /tmp/go ]; do sleep 0.1; done; cat /root/runs"
    call = ["exec", "--idempotency-key", "k", sandbox.id, "--", "sh", "-c", script]
    with fresh.popen(*call) as first:
        eventually(lambda: sandbox.read("/root/runs"))
        fresh.crash()
        first.kill()
    fresh.serve()
    sandbox.write("/tmp/go", "")
    assert fresh(*call) == "ran\n"
