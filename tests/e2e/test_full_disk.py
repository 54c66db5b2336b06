"""No guest's write fails for want of room on the host, and the room that a guest frees comes back."""

import ctypes
import hashlib
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab.airlock import Airlock
from support import Sandbox, cut_power_to_pool, eventually, free_mib, is_stopped, proc_field

MIB = 1 << 20
# Each piece of a guest's data is the start of /dev/shm/seed.
HOG = "for n in $(seq 6); do dd if=/dev/shm/seed of=big-$n bs=4M oflag=direct status=none; done"
NEIGHBOUR = """
n=0
until [ -e /dev/shm/stop ]; do n=$((n + 1)); head -c $((n * 997)) /dev/shm/seed > small-$n; sync; sleep 0.3; done
"""
FROM_DISK = "sync; echo 3 > /proc/sys/vm/drop_caches; "


@pytest.fixture
def small_filesystem(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a filesystem")
    image, folder = tmp_path / "filesystem", tmp_path / "mounted"
    folder.mkdir()
    mkfs = shutil.which("mkfs.ext4", path="/usr/bin:/usr/sbin:/sbin")
    subprocess.run([mkfs, "-qm0", "-Elazy_itable_init,lazy_journal_init", image, "4G"], check=True)
    subprocess.run(["mount", "-o", "loop,noinit_itable", image, folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    image.unlink()


@pytest.fixture
def host(request, small_filesystem):
    """Airlock on a filesystem of 4G, with a pool of that size if the parameter gives one."""
    airlock = Airlock(small_filesystem / "home")
    airlock.set_up(*(["--storage-pool", request.param] if request.param else []))
    airlock.serve()
    yield airlock
    if not airlock.is_listening():
        airlock.serve()
    airlock.close()


def fill(folder, leaving_mib):
    """Returns a function that frees the room again, also once the daemon whose mount this is has gone."""
    handle = os.open(folder, os.O_TMPFILE | os.O_WRONLY)
    size = 0
    while (more := free_mib(folder) - leaving_mib) > 2:
        os.posix_fallocate(handle, size, (more - 2) * MIB)
        size += (more - 2) * MIB
    return lambda: os.close(handle)


def checksums(sandbox, pattern):
    lines = sandbox.sh(FROM_DISK + "md5sum " + pattern, timeout=900).splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


def md5(content):
    return hashlib.md5(content).hexdigest()


def allocated_mib(path):
    return path.stat().st_blocks >> 11


@pytest.mark.parametrize(
    ("host", "what_fills"),
    [
        pytest.param("3G", "the pool", marks=pytest.mark.slow),
        pytest.param(None, "no pool", marks=pytest.mark.slow),
        ("8G", "beneath the pool"),
    ],
    indirect=["host"],
)
def test_guests_fill_the_storage_at_full_speed_and_no_file_is_damaged(host, what_fills):
    dice = random.Random(what_fills)
    seed = dice.randbytes(16 * MIB)
    parent = Sandbox(host)
    assert host.request("PUT", parent.path + "/file?path=/dev/shm/seed", seed)[0] == 204
    parent.sh("git init -q repo; echo before > edited; sync")
    hogs, neighbour = parent.fork("-n", "3"), parent
    vmms = [hog.vmm() for hog in hogs]
    writing = neighbour.detach(NEIGHBOUR)
    releases = [fill(host.home, 8)] if what_fills == "beneath the pool" else []
    # The daemon frees a pool's ballast as the pool fills, in steps of 16 MiB or more.
    while what_fills == "the pool" and (host.data / "ballast").stat().st_size >= 16 * MIB:
        releases.append(fill(host.data, 300))
        time.sleep(0.5)
    releases.append(fill(host.data, 300))

    # They are paused with no daemon, or with one that dies meanwhile.
    jobs = [hog.detach(f"sleep {dice.uniform(0, 2):.2f}; " + HOG) for hog in hogs]
    time.sleep(dice.uniform(0, 2))
    host.crash()
    eventually(lambda: all(map(is_stopped, vmms)), 600)
    host.serve()
    for hog in hogs:
        eventually(lambda hog=hog: hog.state == "paused")
        assert hog.inspect()["pause_reason"] == "disk_full"
        assert set(hog.events()) == {("sandbox.paused", "the host's disk is nearly full")}
    assert "the host's disk is nearly full" in hogs[0].attempt("true").stderr
    assert host("ls", "--state", "paused").count("paused (disk full)") == 3

    assert host.request("PUT", neighbour.path + "/file?path=/root/copied", seed[:MIB])[0] == 204
    neighbour.sh("sed -i s/before/after/ edited; cd repo; cp ../copied .; git add .")
    neighbour.sh("git -c user.name=a -c user.email=a@b commit -qm one", "-w", "/root/repo")
    assert neighbour.sh(FROM_DISK + "cat edited; git -C repo fsck") == "after\n"

    # And they go on with no daemon.
    host.crash()
    releases.pop(0)()
    eventually(lambda: not any(map(is_stopped, vmms)))
    for release in releases:
        release()
    host.serve()
    for hog, job in zip(hogs, jobs, strict=True):
        eventually(lambda hog=hog, job=job: hog.command(job).get("state") == "exited", 600)
        assert (hog.command(job)["exit_code"], hog.inspect()["damage"]) == (0, None)
        hog.sh("for n in $(seq 6); do dd if=big-$n bs=4M iflag=direct | cmp - /dev/shm/seed; done", timeout=900)
    neighbour.write("/dev/shm/stop", "")
    eventually(lambda: neighbour.command(writing)["state"] == "exited")
    found = checksums(neighbour, "small-* copied")
    expected = {f"small-{n}": md5(seed[: n * 997]) for n in range(1, len(found))}
    assert (found, len(found) > 3) == (expected | {"copied": md5(seed[:MIB])}, True)


@pytest.mark.slow
def test_writes_to_a_volume_wait_for_room_as_those_to_the_disk_do(pooled):
    pooled("volume", "create", "data")
    sandbox = Sandbox(pooled, "--volume", "data:/data")
    sandbox.sh("head -c 4M /dev/urandom > /dev/shm/seed")
    free = fill(pooled.data, 400)
    script = "for n in $(seq 100); do dd if=/dev/shm/seed of=/data/big-$n bs=4M oflag=direct status=none; done"
    job = sandbox.detach(script)
    eventually(lambda: sandbox.inspect()["pause_reason"] == "disk_full", 300)
    free()
    eventually(lambda: sandbox.command(job).get("exit_code") == 0, 300)
    assert len(set(checksums(sandbox, "/data/big-* /dev/shm/seed").values())) == 1
    assert sandbox.inspect()["damage"] is None


@pytest.mark.slow
def test_a_user_can_get_into_a_sandbox_that_has_filled_the_disk_and_free_it(pooled):
    sandbox = Sandbox(pooled)
    release = fill(pooled.data, 700)
    with sandbox.start("dd if=/dev/zero of=big bs=1M oflag=direct") as job:
        assert "the host's disk is nearly full" in job.stderr.readline()
        pooled("resume", sandbox.id)
        job.terminate()
        job.wait(120)
    sandbox.sh("rm big")
    eventually(lambda: free_mib(pooled.data) > 650, 120)
    assert (sandbox.state, sandbox.inspect()["damage"]) == ("running", None)
    actions = [record["action"] for record in sandbox.audit("sandbox") if record["actor"] != "operator"]
    assert actions == ["paused", "resumed"]
    release()


@pytest.mark.slow
def test_freed_space_comes_back_with_no_daemon_and_what_is_written_meanwhile_stays(fresh):
    fresh.serve()
    sandbox = Sandbox(fresh, "--disk", "512M")
    disk, seed = sandbox.machine / "disk", random.Random(1).randbytes(MIB)
    fresh.request("PUT", sandbox.path + "/file?path=/dev/shm/seed", seed)
    sandbox.sh("dd if=/dev/zero of=big bs=4M count=30 oflag=direct", timeout=900)
    assert allocated_mib(disk) >= 120
    # Each new file takes blocks that were free a moment ago, while the shim is freeing them.
    churn = """
        sleep 1; rm big
        for n in $(seq 30); do
          dd if=/dev/shm/seed of=kept-$n bs=64K oflag=direct status=none
          dd if=/dev/shm/seed of=gone bs=1M oflag=direct status=none; rm gone; sync; sleep 0.2
        done"""
    job = sandbox.detach(churn)
    fresh.crash()
    eventually(lambda: allocated_mib(disk) < 60, 300)
    fresh.serve()
    eventually(lambda: sandbox.command(job)["state"] == "exited", 300)
    assert checksums(sandbox, "kept-*") == {f"kept-{n}": md5(seed) for n in range(1, 31)}
    sandbox.sh("rm kept-*")
    fresh("suspend", sandbox.id)
    assert allocated_mib(sandbox.machine / "disk") < 20


@pytest.mark.host_only
@pytest.mark.parametrize("host", ["64G"], indirect=True)
@pytest.mark.slow
def test_a_pool_takes_room_from_its_filesystem_as_it_needs_it_and_gives_it_back(host):
    image, file = host.home / "pool.xfs", host.data / "large"
    idle = allocated_mib(image)
    assert idle < 3000
    with file.open("wb") as large:
        for step in range(7):
            eventually(lambda: free_mib(host.data) > 300)
            os.posix_fallocate(large.fileno(), step * 256 * MIB, 256 * MIB)
    eventually(lambda: allocated_mib(image) > 3000)
    file.unlink()
    eventually(lambda: allocated_mib(image) < 3000)
    # As a pool of release 0.1.0 has them: holes where its free blocks are.
    subprocess.run(["nsenter", "--mount", f"--target={host.daemon.pid}", "fstrim", host.home / "data"], check=True)
    eventually(lambda: allocated_mib(image) > free_mib(host.data) + 300)
    assert Sandbox(host).sh("echo ok") == "ok\n"


@pytest.mark.host_only
@pytest.mark.slow
def test_where_an_ancestor_has_the_seccomp_listener_the_guard_polls(pooled):
    def listen():
        library = ctypes.CDLL("libseccomp.so.2")
        library.seccomp_init.restype = ctypes.c_void_p
        context = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))
        library.seccomp_rule_add(context, 0x7FC00000, library.seccomp_syscall_resolve_name(b"acct"), 0)
        assert library.seccomp_load(context) == 0
        os.set_inheritable(library.seccomp_notify_fd(context), True)

    pooled.stop()
    pooled.serve(preexec_fn=listen, close_fds=False)
    sandbox = Sandbox(pooled)
    assert not any("seccomp" in os.readlink(link) for link in Path(f"/proc/{sandbox.shim()}/fd").iterdir())
    release = fill(pooled.data, 600)
    # Once the room is back, this leaves more than the 512M below which a fast writer is paused.
    job = sandbox.detach("dd if=/dev/zero of=big bs=1M count=400 oflag=direct && rm big")
    eventually(lambda: sandbox.state == "paused")
    release()
    eventually(lambda: sandbox.command(job).get("exit_code") == 0)
    eventually(lambda: allocated_mib(sandbox.machine / "disk") < 100)


@pytest.mark.slow
def test_a_write_that_fails_anyway_marks_the_sandbox(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a storage pool")
    airlock = Airlock(tmp_path / "home")
    airlock.set_up("--storage-pool", "2G")
    airlock.serve()
    # Firecracker maps the memory of a warm start from the pool, and would end with it.
    sandbox = Sandbox(airlock, "--cold")
    sandbox.detach("while :; do dd if=/dev/zero of=file bs=4K count=1 oflag=direct; sleep 0.2; done")
    processes = [sandbox.shim(), airlock.daemon.pid]
    try:
        cut_power_to_pool(airlock)
        assert "a write to its disk failed" in eventually(lambda: sandbox.inspect()["damage"])
        assert ("(damaged)" in airlock("ls"), sandbox.events()[-1][0]) == (True, "sandbox.damaged")
    finally:
        for pid in processes:
            os.kill(pid, signal.SIGINT)
        airlock.daemon.wait()
        shutil.rmtree(airlock.home)


def limit_file_size(pid, size):
    uid = proc_field(pid, "status", "Uid")
    account = {"user": uid, "group": uid} if uid != os.geteuid() else {}
    subprocess.run(["prlimit", f"--pid={pid}", f"--fsize={size}:"], check=True, **account)


@pytest.mark.host_only
@pytest.mark.slow
def test_the_mark_outlasts_the_daemon_and_goes_with_every_copy_until_a_rollback(fresh, tmp_path):
    fresh.serve()
    sandbox = Sandbox(fresh)
    if sandbox.inspect()["engine"] == "firecracker":
        pytest.skip("Firecracker ends when it writes past its limit on files")
    whole = sandbox.snapshot()
    limit_file_size(sandbox.vmm(), MIB)
    assert sandbox.attempt("dd if=/dev/zero of=file bs=1M count=2 oflag=direct").returncode == 1
    limit_file_size(sandbox.vmm(), 8 << 30)
    taken = fresh.attempt("snapshot", "create", sandbox.id)
    assert "is damaged: a write to its disk failed" in taken.stderr
    fresh("snapshot", "export", taken.stdout.strip(), tmp_path / "exported")
    fresh.crash()
    fresh.serve()
    imported = fresh("snapshot", "import", tmp_path / "exported").strip()
    (tmp_path / "exported").unlink()
    for copy in (sandbox, *sandbox.fork(), Sandbox(fresh, "--template", imported)):
        assert "File too large" in copy.inspect()["damage"]
    fresh("rollback", sandbox.id, whole)
    assert sandbox.inspect()["damage"] is None
