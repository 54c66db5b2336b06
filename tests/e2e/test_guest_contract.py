"""What the fake guest must do as a real one does. Each test runs on both, so that they cannot drift apart."""

import json

import pytest

from support import Sandbox, eventually

pytestmark = [
    pytest.mark.host_only,
    pytest.mark.quick,
    pytest.mark.parametrize("airlock", [pytest.param("fake", marks=pytest.mark.fake_guests), "real"], indirect=True),
]


def run(box, *argv):
    status, reply = box.airlock.request("POST", box.path + "/exec", {"argv": argv})
    return (reply["exit_code"], reply["stdout"]) if status == 200 else reply["code"]


def command(box, command_id):
    return box.airlock.request("GET", f"{box.path}/commands/{command_id}")[1]


def test_a_command_gives_its_output_and_exit_code(create):
    box = create("--env", "WORD=set")
    assert run(box, "sh", "-c", "echo one; echo two") == (0, "one\ntwo\n")
    assert run(box, "hostname") == (0, box.id + "\n")
    assert [run(box, "printenv", name) for name in ("WORD", "UNSET")] == [(0, "set\n"), (1, "")]
    assert [run(box, program) for program in ("false", "absent")] == [(1, ""), "program_not_found"]
    assert command(box, "absent")["code"] == "command_not_found"


def test_files_and_commands_go_through_each_change_of_state(airlock, create):
    box = create()
    box.write("/root/on-disk", "first")
    box.write("/dev/shm/in-memory", "first")
    sleeper = box.detach("sleep 600")
    snapshot = box.snapshot()
    (child,) = box.fork()
    box.write("/root/on-disk", "second")
    assert (child.read("/root/on-disk"), run(child, "hostname")) == ("first", (0, child.id + "\n"))

    airlock("suspend", box.id)
    assert (box.read("/root/on-disk"), box.read("/dev/shm/in-memory")) == ("second", "first")
    airlock("rollback", box.id, snapshot)
    assert (box.read("/root/on-disk"), box.read("/root/absent")) == ("first", None)
    assert command(box, sleeper)["exit_code"] is None
    assert airlock.request("POST", f"{box.path}/commands/{sleeper}/signal", {"signal": "KILL"})[0] == 204
    assert eventually(lambda: command(box, sleeper)["exit_code"]) == 137
    assert command(child, sleeper)["exit_code"] is None
    airlock("snapshot", "rm", snapshot)


def test_a_request_waits_for_approval_and_a_guest_outlives_its_daemon(airlock, create, lab):
    box = create("--ask", "api.example.com")
    asker = box.detach("curl -s http://api.example.com/")
    (request,) = eventually(lambda: json.loads(airlock("approvals", "--json")))
    airlock.crash()
    airlock.serve(*lab.serve_flags())
    assert Sandbox(airlock, existing=box.id).state == "running"
    assert eventually(lambda: airlock("approvals", "-q").split()) == [request["id"]]
    assert command(box, asker)["exit_code"] is None
    airlock("approve", request["id"])
    eventually(lambda: command(box, asker)["exit_code"] == 0)
