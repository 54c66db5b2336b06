"""Sandboxes go on through an upgrade.

A restriction takes effect whatever is in its way: an older gateway, or a capture that the guest stalls.
"""

import os
import shutil
import signal

import pytest

from lab.airlock import PROGRAM, Airlock
from support import Mind, Sandbox, eventually, stopped

pytestmark = pytest.mark.host_only

URL = "https://api.example.com/"


def older_release(folder, *programs):
    """A copy of Airlock in which these programs call one feature by another name, and so seem to lack it."""
    folder.mkdir()
    for name in ("airlock", "airlock-shim", "airlock-gateway", "airlock-guest"):
        shutil.copy(PROGRAM.with_name(name), folder)
    for name in programs:
        code = (folder / name).read_bytes()
        assert b"masked-ranges-and-encodings" in code
        (folder / name).write_bytes(code.replace(b"masked-ranges-and-encodings", b"something-that-is-now-gone!"))
    return folder / "airlock"


def test_what_the_last_release_left_running_paused_or_suspended_goes_on(world, tmp_path, pytestconfig):
    release = pytestconfig.getoption("--last-release")
    if release is None:
        pytest.skip("scripts/test --upgrade runs this")
    old = {"executable": release.resolve() / "build/bin/airlock"}
    airlock = Airlock(tmp_path / "home")
    airlock("setup", "--from", release / "build/home", "--no-storage-pool", **old)
    airlock.serve(*world.serve_flags(), **old)
    try:
        airlock("secret", "set", "TOKEN", "--for", "api.example.com", input="a-stored-value", **old)
        first = Sandbox(airlock, existing=airlock("create", "--secret", "TOKEN", **old).strip())
        mind = Mind(first)
        mind.tell(first, "before")
        snapshot = airlock("snapshot", "create", first.id, **old).strip()
        paused, suspended = airlock("fork", first.id, "-n", "2", **old).split()
        airlock("pause", paused, **old)
        airlock("suspend", suspended, **old)
        airlock.stop()

        airlock.serve(*world.serve_flags())
        sandboxes = [first, *(Sandbox(airlock, existing=each) for each in (paused, suspended))]
        assert [sandbox.state for sandbox in sandboxes[1:]] == ["paused", "suspended"]
        for sandbox in [*sandboxes, Sandbox(airlock, "--template", snapshot, "--secret", "TOKEN")]:
            assert mind.tell(sandbox, "after")["heard"] == ["before", "after"]
            assert sandbox.curl(f'-H "Authorization: Bearer $TOKEN" {URL}')[0] == 200
            assert world.shared.requests[-1].headers["Authorization"] == "Bearer a-stored-value"
    finally:
        airlock.close()
        shutil.rmtree(airlock.home)


@pytest.mark.slow
def test_an_upgraded_daemon_replaces_an_older_gateway_or_cuts_it_off(fresh, world, tmp_path):
    fresh.serve(
        *world.serve_flags(), executable=older_release(tmp_path / "bin", "airlock", "airlock-shim", "airlock-gateway")
    )
    sandbox = Sandbox(fresh, "--allow", "api.example.com")
    mind = Mind(sandbox)
    mind.tell(sandbox, "before")
    (stuck,) = sandbox.fork()
    old_shim = sandbox.shim()
    fresh.stop()
    # No capture can be published over this.
    (stuck.machine / "output/state/in-the-way").mkdir(parents=True)

    fresh.serve(*world.serve_flags())
    assert (mind.tell(sandbox, "after")["heard"], sandbox.curl(URL)[0]) == (["before", "after"], 200)
    assert (sandbox.shim() != old_shim, sandbox.events()[-1][0]) == (True, "sandbox.gateway_replaced")
    eventually(lambda: "sandbox.cut_off" in dict(stuck.events()))
    assert stuck.curl(URL)[0] == 403
    shutil.rmtree(stuck.machine / "output/state")
    fresh("suspend", stuck.id)
    assert stuck.curl(URL)[0] == 200


def test_no_sandbox_starts_with_a_gateway_that_lacks_a_feature(fresh, tmp_path):
    fresh.serve(executable=older_release(tmp_path / "bin", "airlock-gateway"))
    assert "too old to enforce masked-ranges" in fresh.attempt("create").stderr


def test_a_revocation_does_not_wait_behind_a_capture_and_a_fork_does_not_undo_it(airlock, create, world):
    sandbox = create("--allow", "api.example.com")
    airlock("port", sandbox.id, "80", "--url", "--public")
    with stopped(sandbox.vmm()), airlock.popen("fork", sandbox.id, text=True) as fork:
        eventually(lambda: any((airlock.data / "tmp").iterdir()))
        airlock("policy", "set", sandbox.id, "--no-network", timeout=20)
        airlock("port", sandbox.id, "80", "--close", timeout=20)
        assert fork.poll() is None
        os.kill(sandbox.vmm(), signal.SIGCONT)
        child = Sandbox(airlock, existing=fork.stdout.read().strip())
    assert (sandbox.curl(URL)[0], child.curl(URL)[0], sandbox.inspect()["ports"]) == (403, 403, [])
