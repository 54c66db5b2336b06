"""Idle timeouts, deadlines, and changing a sandbox later."""

import time

import pytest

from support import Sandbox, eventually


def test_by_default_an_idle_sandbox_is_suspended_and_never_removed(box):
    expected = {"idle_timeout_ms": 900_000, "on_idle": "suspend", "activity": "commands", "deadline": None}
    assert box.inspect()["lifetime"].items() >= expected.items()


@pytest.mark.slow
def test_commands_and_what_they_leave_behind_keep_it_awake(airlock, create):
    sandbox = create()
    sandbox.sh("(sleep 6; date +%s.%N > /dev/shm/ended) >/dev/null 2>&1 &")
    airlock("update", sandbox.id, "--idle-timeout", "2s")
    eventually(lambda: sandbox.state == "suspended")
    suspended_by = time.time()
    assert float(sandbox.read("/dev/shm/ended")) + 1.5 < suspended_by
    eventually(lambda: sandbox.state == "suspended")


def test_in_traffic_mode_only_an_attached_command_keeps_it_awake(airlock, create):
    sandbox = create("--activity", "traffic")
    command = sandbox.detach("sleep 600")
    airlock("update", sandbox.id, "--idle-timeout", "2s")
    assert sandbox.sh("sleep 4; echo whole") == "whole\n"
    eventually(lambda: sandbox.state == "suspended")
    assert sandbox.command(command)["state"] == "running"


def test_idleness_can_end_in_removal(create):
    sandbox = create("--idle-timeout", "2s", "--on-idle", "remove")
    eventually(lambda: sandbox.state == "gone")
    assert not sandbox.folder.exists()


def test_a_deadline_suspends_a_busy_sandbox_and_starts_again_when_it_wakes(airlock, create):
    sandbox = create()
    sandbox.detach("sleep 600")
    airlock("update", sandbox.id, "--ttl", "3s")
    first = sandbox.inspect()["lifetime"]["deadline"]
    eventually(lambda: sandbox.state == "suspended")
    assert airlock.request("POST", sandbox.path + "/resume")[1]["lifetime"]["deadline"] > first
    eventually(lambda: sandbox.state == "suspended")


@pytest.mark.slow
def test_a_busy_sandbox_is_not_idle_from_before_it_was_suspended(airlock, create):
    sandbox = create()
    sandbox.detach("sleep 600")
    start = time.monotonic()
    airlock("update", sandbox.id, "--ttl", "4s", "--idle-timeout", "5s", "--on-idle", "remove")
    eventually(lambda: sandbox.state == "gone")
    assert time.monotonic() - start > 9


def test_a_deadline_can_be_renewed_and_outlasts_the_daemon(fresh):
    fresh.serve()
    sandbox = Sandbox(fresh)
    fresh("update", sandbox.id, "--ttl", "3s", "--on-deadline", "remove")
    fresh("update", sandbox.id, "--ttl", "1h")
    time.sleep(4)
    fresh("suspend", sandbox.id)
    fresh("update", sandbox.id, "--ttl", "2s")
    fresh.crash()
    fresh.serve()
    eventually(lambda: sandbox.state == "gone")


def test_names_and_labels_change_without_waking_it(airlock, create):
    create("--name", "other")
    sandbox = create("--name", "old", "-l", "a=1", "-l", "b=2")
    airlock("pause", "old")
    airlock("update", "old", "--name", "new", "-l", "c=3", "--unset-label", "a", "--idle-timeout", "never")
    for bad, cause in [(["--name", "other"], "already a sandbox"), (["-l", "x=y", "--ttl", "5ms"], "'ttl_ms' must be")]:
        assert cause in airlock.attempt("update", "new", *bad).stderr
    details = sandbox.inspect()
    assert (details["name"], details["labels"], details["state"]) == ("new", {"b": "2", "c": "3"}, "paused")
    assert (details["lifetime"]["idle_timeout_ms"], airlock.attempt("inspect", "old").returncode) == (0, 1)
