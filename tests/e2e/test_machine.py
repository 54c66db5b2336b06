"""What every engine must do alike, below the API."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from lab.airlock import PROGRAM
from support import Sandbox, eventually, proc_field


@pytest.mark.short
@pytest.mark.slow
def test_captures_are_right_also_after_one_has_failed(fresh):
    result = json.loads(subprocess.check_output([PROGRAM.with_name("capture-sequence")], env=fresh.env))
    assert "disk: File exists" in result["failure"]
    assert result["actual"] == result["expected"]
    assert sorted(len(sums.splitlines()) for sums in result["actual"].values()) == [4, 8, 10, 12]


def test_only_a_vmm_that_uses_kvm_gets_huge_pages(box):
    is_offered = proc_field("self", "status", "THP_enabled") == 1
    uses_kvm = box.inspect()["isolation"] == "hardware"
    assert proc_field(box.vmm(), "status", "THP_enabled") == (is_offered and uses_kvm)


def test_a_snapshot_records_what_made_it(box, airlock):
    details = box.inspect()
    (manifest,) = [json.loads(path.read_text())["maker"] for path in airlock.home.glob("data/boot/*/manifest.json")]
    assert (manifest["engine"], manifest["engine_version"]) == (details["engine"], details["engine_version"])
    assert manifest["kernel"].startswith(box.sh("uname -r").strip())
    assert manifest["cpu"]
    assert details["isolation"] == ("jail" if details["engine"] == "qemu-emulated" else "hardware")
    assert details["engine"] == airlock.env.get("AIRLOCK_ENGINE", details["engine"])


def test_a_boot_snapshot_that_does_not_restore_is_made_again(fresh):
    (state,) = fresh.home.glob("data/boot/*/state")
    state.unlink()
    state.write_bytes(b"damaged")
    state.chmod(0o444)
    assert fresh.attempt("run", "--", "true").returncode == 125
    assert fresh("run", "--", "echo", "mended") == "mended\n"


@pytest.mark.slow
def test_a_guests_fsync_reaches_the_hosts_file(box):
    box.sh("echo durable-$((6 * 7)) > /root/note; sync /root/note")
    assert subprocess.run(["grep", "-qa", "-m1", "durable-42", box.machine / "disk"]).returncode == 0
    # A disk that says "write through" is never sent a flush.
    assert "write back" in box.sh("for d in /sys/block/vd*; do [ $(cat $d/ro) = 1 ] || cat $d/queue/write_cache; done")


@pytest.mark.slow
def test_rate_limits_hold_a_restored_guest_back(fresh, world):
    """These are lower bounds on time, which a slow machine cannot fail."""
    fresh.serve(*world.serve_flags(), "--disk-rate", "1M", "--network-rate", "1M")
    sandbox = Sandbox(fresh, "--allow", "api.example.com")
    download = "curl -sSf -o /dev/null 'http://api.example.com/bytes?count=12000000'"
    for script in ("dd if=/dev/zero of=/root/f bs=256k count=48 conv=fsync", download):
        start = time.monotonic()
        sandbox.sh(script)
        assert time.monotonic() - start > 8


def test_memory_that_the_guest_frees_goes_back_to_the_host(box):
    if box.inspect()["engine"] != "firecracker":
        pytest.skip("QEMU cannot give back memory that is mapped from a read-only snapshot")
    if box.inspect()["engine_version"].startswith("1.16.1"):
        assert "0x0005" not in box.sh("cat /sys/bus/virtio/devices/*/device")
        pytest.skip("under Firecracker 1.16.1 a guest gets no balloon")
    box.sh("fallocate -l 200M /dev/shm/big")
    peak = proc_field(box.vmm(), "status", "RssAnon")
    box.sh("rm /dev/shm/big")
    eventually(lambda: proc_field(box.vmm(), "status", "RssAnon") < peak - 100_000)


@pytest.mark.short
def test_a_guest_gets_no_nested_virtualisation_and_no_state_that_a_capture_drops(box):
    flags = set(box.sh("grep -m1 ^flags /proc/cpuinfo").split())
    assert ("fpu" in flags, flags & {"vmx", "svm", "ibt", "user_shstk"}) == (True, set())
    # Its kernel's word would not do, since a guest can ask the CPU itself.
    cpuid = """
import os, struct
cpu = os.open("/dev/cpu/0/cpuid", os.O_RDONLY)
bits = [(1, 5), (0x80000001, 2), (1, 31)]
print(*(struct.unpack("4I", os.pread(cpu, 16, leaf))[2] >> bit & 1 for leaf, bit in bits))"""
    box.sh("modprobe cpuid")
    assert box.python(cpuid) == "0 0 1\n"


def test_a_guest_that_was_saved_with_a_balloon_cannot_have_firecracker_1_16_1_remap_its_memory(fresh, tmp_path):
    program = fresh.env.get("AIRLOCK_FIRECRACKER") if fresh.env.get("AIRLOCK_ENGINE") == "firecracker" else None
    if not program or b"v1.16.1\n" not in subprocess.check_output([program, "--version"]):
        pytest.skip("it needs working KVM and Firecracker 1.16.1")
    # Under another version's name it boots guests with a balloon, as release 0.1.0 did.
    disguised = tmp_path / "firecracker"
    disguised.write_bytes(Path(program).read_bytes().replace(b"1.16.1", b"1.16.9"))
    disguised.chmod(0o755)
    fresh.serve("--firecracker", disguised)
    sandbox, free = Sandbox(fresh), "fallocate -l 100M /dev/shm/big; rm /dev/shm/big"

    def holes():
        maps = Path(f"/proc/{sandbox.vmm()}/maps").read_text()
        return maps.count("/vm/memory") - 1

    sandbox.sh(free + "; echo kept > /dev/shm/note")
    eventually(holes)
    fresh("suspend", sandbox.id)
    fresh.stop()
    manifest = sandbox.machine / "manifest.json"
    saved_by = json.loads(manifest.read_text())["maker"]["engine_version"]
    (fresh.data / "firecracker" / saved_by).rename(fresh.data / "firecracker" / saved_by.replace("1.16.9", "1.16.1"))
    manifest.chmod(0o600)
    manifest.write_text(manifest.read_text().replace("1.16.9", "1.16.1"))

    assert sandbox.sh(free + "; cat /dev/shm/note") == "kept\n"
    eventually(lambda: "discard_range: mmap failed" in (sandbox.machine / "console.log").read_text())
    assert (holes(), sandbox.sh("echo alive")) == (0, "alive\n")


# Two processes keep taking memory, filling it, checking it and freeing it.
CHURN = """
import os, random
os.fork()
blocks = []
while not os.path.exists("/dev/shm/stop"):
    fill = bytes([random.randrange(1, 256)])
    blocks.append((fill, fill * random.randrange(140_000, 4_000_000)))
    if len(blocks) > 8:
        fill, block = blocks.pop(random.randrange(8))
        assert block == fill * len(block)
print("intact", flush=True)
"""


@pytest.mark.parametrize("memory", ["512M", pytest.param("4G", marks=pytest.mark.slow)])
def test_a_capture_leaves_out_free_memory_and_keeps_all_that_is_in_use(airlock, create, memory):
    parent = create("--memory", memory)
    parent.sh("head -c 4M /dev/urandom >/dev/shm/kept; yes | head -c 200M >/dev/shm/freed; rm /dev/shm/freed")
    checksum = parent.sh("md5sum /dev/shm/kept")
    snapshot = airlock("snapshot", "create", parent.id).strip()
    with open(airlock.data / "snapshots" / snapshot / "memory", "rb") as saved:
        freed_pages = sum(piece.count(b"y\n" * 2048) for piece in iter(lambda: saved.read(1 << 20), b""))
    assert freed_pages * 4096 < 50 << 20
    airlock("snapshot", "rm", snapshot)

    parent.write("/root/churn.py", CHURN)
    parent.detach("MALLOC_MMAP_THRESHOLD_=65536 python3 /root/churn.py >/dev/shm/result 2>&1")
    eventually(lambda: parent.sh("pgrep -c python3 || true") == "2\n")
    (child,) = parent.fork()
    parent.sh("touch /dev/shm/stop")
    (grandchild,) = child.fork()
    for sandbox in (child, grandchild):
        sandbox.sh("touch /dev/shm/stop; while pgrep python3; do sleep 0.2; done")
        assert (sandbox.read("/dev/shm/result"), sandbox.sh("md5sum /dev/shm/kept")) == ("intact\n" * 2, checksum)
