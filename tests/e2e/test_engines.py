"""Choosing an engine, and getting Firecracker."""

import hashlib
import io
import json
import os
import tarfile

import pytest

from lab.airlock import SEED, Airlock
from lab.network import SHARED
from support import Sandbox, findings


def release(version):
    """An archive laid out as the official one is, around a script that only knows its version."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        for suffix, content in [("", f"#!/bin/sh\necho Firecracker v{version}\n".encode()), (".debug", b"junk")]:
            entry = tarfile.TarInfo(f"release-v{version}-x86_64/firecracker-v{version}-x86_64{suffix}")
            entry.size = len(content)
            writer.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def install(airlock, body, checksum=None, length=None):
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (length or len(body), body)
    options = ["--firecracker-url", f"http://{SHARED}/raw?hex={reply.hex()}"]
    if checksum:
        options += ["--firecracker-sha256", checksum]
    return airlock.attempt("setup", "--from", SEED, *options)


def binaries(airlock):
    return {path.parent.name.split("-")[0] for path in airlock.home.glob("data/firecracker/*/firecracker")}


@pytest.mark.host_only
def test_a_bad_download_installs_nothing(fresh, lab):
    good = release("1.90.0")
    checksum = hashlib.sha256(good).hexdigest()
    for result, cause in [
        (install(fresh, good), "should be 1ac8eec8"),
        (install(fresh, good[:-1] + b"!", checksum), f"should be {checksum}"),
        (install(fresh, good[:100], checksum, length=len(good)), "cannot download Firecracker"),
    ]:
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert "1.90.0" not in binaries(fresh)
    assert list((fresh.home / "data/setup").iterdir()) == []


@pytest.mark.host_only
def test_a_new_release_is_installed_beside_the_old(fresh, lab):
    manifest = json.loads(next(fresh.home.glob("data/boot/*/manifest.json")).read_text())
    fresh.env["AIRLOCK_ENGINE"] = manifest["maker"]["engine"]
    for version in ("1.90.0", "1.91.0"):
        result = install(fresh, release(version), hashlib.sha256(release(version)).hexdigest())
        assert "Downloading Firecracker" in result.stderr
    assert binaries(fresh) >= {"1.90.0", "1.91.0"}
    old = release("1.16.0")
    assert "1.16.0 is too old" in install(fresh, old, hashlib.sha256(old).hexdigest()).stderr


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--engine", "xen"], {}, "there is no engine 'xen'"),
        (["--engine", "qemu-emulated", "--require-kvm"], {}, "--require-kvm rules out"),
        ([], {"AIRLOCK_FIRECRACKER": "/bin/true"}, "/bin/true is not Firecracker"),
        ([], {"AIRLOCK_FIRECRACKER": "/absent"}, "/absent"),
    ],
)
@pytest.mark.host_only
def test_a_choice_that_cannot_be_met_is_an_error(fresh, flags, env, cause):
    result = fresh.attempt("serve", *flags, env=fresh.env | env)
    assert (result.returncode, cause in result.stderr) == (1, True)


@pytest.mark.host_only
def test_a_fallback_to_emulation_is_announced_and_can_be_refused(fresh):
    first = fresh.attempt("create")
    details = Sandbox(fresh, existing=first.stdout.strip()).inspect()
    if details["engine"] != "qemu-emulated" or "AIRLOCK_ENGINE" in fresh.env:
        pytest.skip("this host does not fall back to emulation")
    assert "qemu-kvm: " in details["fallback_reason"]
    assert details["fallback_reason"] in findings(fresh)[1]["engine"]["detail"]
    assert "falling back to the engine qemu-emulated" in (fresh.home / "daemon.log").read_text()
    assert "not installed" not in details["fallback_reason"]
    assert ("the CPU is emulated" in first.stderr, fresh.attempt("create").stderr) == (True, "")
    fresh.stop()
    result = fresh.attempt("serve", "--require-kvm")
    assert (result.returncode, "no engine can run" in result.stderr) == (1, True)


def test_where_kvm_works_the_best_engine_is_chosen(fresh):
    wanted = os.environ.get("AIRLOCK_ENGINE")
    if wanted not in ("firecracker", "qemu-kvm"):
        pytest.skip("it needs working KVM: scripts/test --kvm")
    airlock = Airlock(fresh.home)
    del airlock.env["AIRLOCK_ENGINE"]
    if wanted == "qemu-kvm":
        # A Firecracker that cannot boot a guest must be passed over.
        (fresh.home / "broken").write_text("#!/bin/sh\necho Firecracker v1.90.0\n")
        (fresh.home / "broken").chmod(0o755)
        airlock.env["AIRLOCK_FIRECRACKER"] = str(fresh.home / "broken")
    airlock.serve("--require-kvm")
    details = Sandbox(airlock).inspect()
    assert (details["engine"], details["isolation"]) == (wanted, "hardware")
    assert ("firecracker: its trial boot failed" in (details["fallback_reason"] or "")) == (wanted == "qemu-kvm")
    airlock.stop()
