"""A backup is taken while sandboxes run, and is all that a new state folder needs."""

import json
import os
import shutil
import signal

import pytest

from lab.airlock import Airlock
from support import Mind, Sandbox, eventually

SMALL = ["--memory", "256M"]


@pytest.fixture
def heir(tmp_path):
    """One with no state folder yet."""
    airlock = Airlock(tmp_path / "heir")
    yield airlock
    if airlock.daemon:
        airlock.close()
    shutil.rmtree(airlock.home)
    (tmp_path / "backup.tar").unlink()


@pytest.mark.slow
def test_everything_comes_back_and_a_backup_that_is_cut_off_is_refused(pooled_or_fresh, heir, world, tmp_path):
    old, file = pooled_or_fresh, tmp_path / "backup.tar"
    old("project", "create", "team", "--cpus", "8")
    team = old.with_key("--project", "team", "--role", "admin")
    team("secret", "set", "TOKEN", "--for", "api.example.com", input="the real value")
    running = Sandbox(team, *SMALL, "--secret", "TOKEN")
    for volume in ("idle", "busy"):
        old("volume", "create", volume, "--size", "32M")
    old("run", *SMALL, "--volume", "idle:/data", "--", "sh", "-c", "echo idle > /data/file")
    mind = Mind(running)
    mind.tell(running, "before")
    snapshot = running.snapshot()
    (suspended,) = running.fork()
    team("suspend", suspended.id)
    dead = Sandbox(old, *SMALL, "--volume", "busy:/data")
    dead.sh("echo kept > /root/file; echo busy > /data/file; sync")
    os.kill(dead.vmm(), signal.SIGKILL)
    eventually(lambda: dead.state == "dead")

    old("backup", file)
    assert file.stat().st_mode & 0o077 == 0
    assert mind.tell(running, "after")["heard"] == ["before", "after"]
    assert list((old.data / "tmp").iterdir()) == []
    assert "in use already" in old.attempt("restore", file).stderr
    storage = ["--storage-pool", "2G"] if (old.home / "pool.xfs").exists() else ["--no-storage-pool"]
    with open(file, "rb") as whole:
        cut = heir.attempt("restore", "-", *storage, input=whole.read(10 << 20), text=False)
    assert (b"not a whole backup" in cut.stderr, (heir.home / "catalog.db").exists()) == (True, False)

    heir("restore", file)
    (heir.home / "catalog.db").rename(tmp_path / "catalog.db")
    assert "in use already" in heir.attempt("restore", file).stderr
    (tmp_path / "catalog.db").rename(heir.home / "catalog.db")
    heir.serve(*world.serve_flags(), "--listen", "127.0.0.1:0")
    team.env["AIRLOCK_URL"] = heir.url
    assert [item["state"] for item in json.loads(team("ls", "--json"))] == ["suspended"] * 2
    for box in (running, suspended, Sandbox(team, "--template", snapshot)):
        assert mind.tell(box, "restored")["heard"] == ["before", "restored"]
    assert running.curl('-H "Authorization: Bearer $TOKEN" https://api.example.com/')[0] == 200
    assert world.shared.requests[-1].headers["Authorization"] == "Bearer the real value"
    assert running.audit("policy")[0]["action"] == "create"
    assert json.loads(team("project", "inspect", "team"))["quota"]["cpus"] == 8
    heir("resume", "--cold", dead.id)
    assert heir("exec", dead.id, "--", "cat", "/root/file", "/data/file") == "kept\nbusy\n"
    assert heir("run", *SMALL, "--volume", "idle:/data", "--", "cat", "/data/file") == "idle\n"


@pytest.fixture(params=["plain", pytest.param("pool", marks=[pytest.mark.host_only, pytest.mark.slow])])
def pooled_or_fresh(request):
    airlock = request.getfixturevalue("pooled" if request.param == "pool" else "fresh")
    airlock.stop()
    airlock.serve("--listen", "127.0.0.1:0")
    return airlock
