"""Volumes in real guests. tests/unit/service/volumes_test.cpp has the rules, and a crash at every step."""

import json
import os
import random
import signal
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from lab.manual import commands_for
from support import Sandbox, eventually, kill_all, sandbox_processes

FROM_DISK = "echo 3 > /proc/sys/vm/drop_caches; "


@pytest.fixture
def volume(airlock, request):
    return airlock("volume", "create", request.node.name[-30:].strip("_"), "--size", "64M").strip()


def described(airlock, volume):
    return json.loads(airlock("volume", "inspect", volume))


def test_a_volume_outlives_its_writers_and_readers_see_it_as_of_their_attach(airlock, create, volume):
    # Nothing here syncs, and any account may write to a new volume.
    airlock(
        "run",
        "--user",
        "user",
        "--volume",
        f"{volume}:/data",
        "--",
        "sh",
        "-c",
        "ls -A /data > /tmp/seen; cp /tmp/seen /data/first",
    )
    writer = create("--name", "author", "--volume", f"{volume}:/srv/data")
    assert writer.inspect()["started_by"] == "restore"
    assert writer.sh("cd /srv/data; cat first; echo one > second; ls") == "first\nsecond\n"
    refusal = airlock.attempt("create", "--volume", f"{volume}:/data").stderr
    assert f"{writer.id} (author)" in refusal

    early = create("--volume", f"{volume}:/data:ro")
    writer.sh("echo two > /srv/data/second; sync")
    os.kill(writer.vmm(), signal.SIGKILL)
    eventually(lambda: writer.state == "dead")
    late = create("--volume", f"{volume}:/data:ro")
    assert [reader.sh(FROM_DISK + "cat /data/second") for reader in (early, late)] == ["one\n", "two\n"]
    airlock("rm", writer.id)
    assert [described(airlock, volume)[field] for field in ("writer", "damage")] == [None, None]

    (file,) = late.machine.glob("volume*")
    before = file.read_bytes()
    attack = """
        device=$(findmnt -no SOURCE /data)
        touch /data/new || mount -o remount,rw /data || echo mounted read-only
        umount /data; blockdev --setrw $device; dd if=/dev/zero of=$device bs=4k count=9 oflag=direct || echo refused
    """
    assert late.attempt(attack).stdout == "mounted read-only\nrefused\n"
    # A guest's kernel could be made to send the write all the same. Its VMM could not carry it out.
    mounts = [
        line.split() for line in Path(f"/proc/{late.vmm()}/mountinfo").read_text().splitlines() if "/vm/volume0" in line
    ]
    assert [mount[5].split(",")[0] for mount in mounts] == ["ro"]
    assert file.read_bytes() == before


def test_forks_get_clones_and_a_rollback_leaves_the_volume_as_it_is(airlock, create, volume):
    parent = create("--volume", f"{volume}:/data")
    parent.sh("echo before > /data/file; echo before > /dev/shm/file")
    user, bystander = parent.detach("exec 3>> /data/log; exec sleep 999"), parent.detach("exec sleep 999")
    eventually(lambda: parent.read("/data/log") == "")
    snapshot = parent.snapshot()
    (child,) = parent.fork()
    child.sh("echo child >> /data/file")
    parent.sh("echo after | tee /data/file /data/new > /dev/shm/file")

    airlock("rollback", parent.id, snapshot)
    assert parent.sh("cat /dev/shm/file /data/file /data/new") == "before\nafter\nafter\n"
    assert [parent.command(each)["exit_code"] for each in (user, bystander)] == [137, None]
    assert create("--template", snapshot).sh("ls -A /data; cat /dev/shm/file") == "before\n"
    airlock("suspend", child.id)
    airlock("rm", child.id)
    clone = f"{volume}-{child.id}"
    assert create("--template", snapshot, "--volume", f"{clone}:/mnt").sh("cat /mnt/file") == "before\nchild\n"
    assert (
        "no drive for the volume"
        in airlock.attempt("create", "--template", snapshot, "--volume", f"{volume}:/mnt:ro").stderr
    )
    airlock("snapshot", "rm", snapshot)


@pytest.mark.host_only
def test_files_go_into_and_out_of_a_volume_that_no_sandbox_has(airlock, tmp_path):
    (tmp_path / "set/inner").mkdir(parents=True)
    (tmp_path / "set/inner/a file").write_text("data")
    assert airlock("volume", "create", "set", "--from", "set", cwd=tmp_path) == "set\n"
    airlock("volume", "create", "copy", "--from", "set")
    assert airlock.request("PUT", "/v1/volumes/copy/file?path=../note", b"added")[0] == 204
    assert airlock.request("GET", "/v1/volumes/set/file?path=note")[1]["code"] == "file_not_found"
    airlock("cp", "copy:/", tmp_path / "back")
    files = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.glob("back/**/*") if path.is_file()}
    assert files == {"back/inner/a file": "data", "back/note": "added"}
    records = map(json.loads, airlock("audit", "--json").splitlines())
    actions = {record["action"] for record in records if record["kind"] == "volume"}
    assert actions == {"create", "write_archive", "write", "read", "read_archive"}
    assert (
        "both a folder and a volume" in airlock.attempt("volume", "create", "x", "--from", "set", cwd=tmp_path).stderr
    )


@pytest.mark.slow
@pytest.mark.host_only
def test_a_folder_that_does_not_fit_leaves_no_volume(airlock, tmp_path):
    (tmp_path / "large").write_bytes(random.Random(1).randbytes(20 << 20))
    assert "No space" in airlock.attempt("volume", "create", "small", "--size", "16M", "--from", tmp_path).stderr
    assert "small" not in airlock("volume", "ls", "-q").split()


@pytest.mark.slow
@pytest.mark.host_only
def test_the_manuals_example(airlock, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/lines").write_text("one\ntwo\n")
    script = commands_for(__file__, "volume create dataset")
    airlock.run_script(script, tmp_path)
    assert (tmp_path / "counts").read_text() == "2 /in/lines\n"


@pytest.mark.slow
def test_seeded_kills_during_attach_write_and_detach_lose_nothing_that_was_synced(fresh, pytestconfig):
    fresh.serve()
    fresh("volume", "create", "data", "--size", "64M")
    mount, synced, chance = ("--volume", "data:/data"), set(), random.Random(1)

    def attach(*_):
        fresh.attempt("create", *mount)

    def write(sandbox, turn):
        with sandbox.start(
            f"for n in $(seq 40); do echo {turn}-$n > /data/{turn}-$n; sync; echo {turn}-$n; done"
        ) as job:
            synced.update(line.strip() for line in job.stdout if line.endswith("\n"))

    def detach(sandbox, _):
        fresh.attempt("rm", sandbox.id)

    def timed(work):
        start = time.monotonic()
        work()
        return time.monotonic() - start

    fresh("run", *mount, "--", "true")
    seconds = {}
    for turn in range(3 + pytestconfig.getoption("--crash-points")):
        phase = ["attach", "write", "detach"][turn % 3]
        sandbox = None if phase == "attach" else Sandbox(fresh, *mount)
        if phase == "detach":
            sandbox.sh(f"echo {turn} > /data/{turn}; sync")
            synced.add(str(turn))
        work = partial({"attach": attach, "write": write, "detach": detach}[phase], sandbox, turn)
        if phase not in seconds:
            seconds[phase] = timed(work)
        else:
            worker = threading.Thread(target=work)
            worker.start()
            time.sleep(chance.random() * seconds[phase])
            fresh.crash()
            kill_all(sandbox_processes(fresh.home))
            fresh.serve()
            worker.join()
        fresh.remove_sandboxes()
        assert (
            set(
                fresh(
                    "run", "--volume", "data:/data:ro", "--", "sh", "-c", "cat /dev/null $(find /data -type f)"
                ).split()
            )
            >= synced
        )
    assert len(synced) > 40
    assert len(list((fresh.data / "volumes").iterdir())) == 1
