"""A probe takes the place of the VMM, and of the gateway, and reports what its jail lets it do."""

import json
import os
import shutil
from pathlib import Path

import pytest

from lab.airlock import PROGRAM
from support import Sandbox, eventually, findings, proc_field, sandbox_processes

PROBE = PROGRAM.with_name("jail-probe")
COMMON_FILES = {"/dev/null", "/dev/zero", "/dev/urandom", "/etc/ld.so.cache"}


def report_in(log):
    def read():
        text = log.read_text() if log.exists() else ""
        return text.endswith("}\n") and json.loads(text)

    return eventually(read, 240)


def check_common_limits(airlock, report, pid, cpu_percent, most_tasks):
    assert (report["capabilities"], report["pid"], report["environment"]) == (0, 1, False)
    assert report["calls"].pop("signal_others") == "ESRCH"
    assert set(report["calls"].values()) == {"EPERM"}
    for kind in ("user", "mnt", "pid", "ipc", "net", "uts"):
        assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")

    doctor = findings(airlock)[1]
    assert (proc_field(pid, "status", "Uid") != os.geteuid()) == (doctor["uids"]["health"] == "ok")
    if os.geteuid() == 0:
        assert (doctor["uids"]["health"], doctor["limits"]["health"]) == ("ok", "ok")
    if doctor["limits"]["health"] != "ok":
        assert "no cgroup caps" in doctor["limits"]["detail"]
        return
    assert 0 < report["tasks"] < most_tasks
    assert report["gigabyte"] == "was killed by SIGKILL"
    name = next(line for line in Path(f"/proc/{pid}/cgroup").read_text().split() if "/airlock-" in line).split("/")[-1]
    (quota,) = [
        *Path("/sys/fs/cgroup").glob(f"**/{name}/cpu.max"),
        *Path("/sys/fs/cgroup").glob(f"**/{name}/cpu.cfs_quota_us"),
    ]
    assert quota.read_text().split()[0] == str(cpu_percent * 1000)
    (swap,) = [
        *Path("/sys/fs/cgroup").glob(f"**/{name}/memory.swap.max"),
        *Path("/sys/fs/cgroup").glob(f"**/{name}/memory.swappiness"),
    ]
    assert swap.read_text() == "0\n"


def test_the_vmms_jail(fresh, tmp_path):
    neighbour = Sandbox(fresh)
    engine = neighbour.inspect()["engine"]
    neighbours_uid = proc_field(neighbour.vmm(), "status", "Uid")
    fresh.stop()
    program = "firecracker" if engine == "firecracker" else "qemu-system-x86_64"
    (tmp_path / "bin/firmware").mkdir(parents=True)
    (tmp_path / "bin/firmware/qboot.rom").touch()
    (tmp_path / "bin/firmware").chmod(0o755)
    shutil.copy(PROBE, tmp_path / "bin" / program)
    fresh.env |= {"PATH": f"{tmp_path}/bin:{fresh.env['PATH']}", "AIRLOCK_ENGINE": engine}
    if engine == "firecracker":
        fresh.env["AIRLOCK_FIRECRACKER"] = str(tmp_path / "bin/firecracker")

    with fresh.popen("create", "--cold", "--memory", "192M", "--disk", "64M") as create:
        (folder,) = eventually(lambda: set(fresh.data.glob("sandboxes/*/*/")) - {neighbour.machine})
        report = report_in(folder / "console.log")
        (pid,) = [pid for pid, argv in sandbox_processes(folder).items() if argv[0].endswith(program)]
        check_common_limits(fresh, report, pid, cpu_percent=150, most_tasks=128)
        assert os.geteuid() != 0 or proc_field(pid, "status", "Uid") != neighbours_uid
        (folder / "output/go").touch()
        complaint = create.communicate(timeout=120)[1].decode()

    assert not folder.exists()
    assert sorted(report["writable"]) == ["/vm/disk", "/vm/output"]
    assert report["huge_file"] == "EFBIG"
    own = {f"/vm/{name}" for name in ("kernel", "initramfs", "image", "modules", "disk", "memory")}
    own |= {f"/usr/bin/{program}", "/dev/net/tun", "/dev/kvm", f"{tmp_path}/bin/firmware/qboot.rom"}
    assert set(report["visible"]) <= COMMON_FILES | own
    assert ("/dev/kvm" in report["visible"]) == (engine != "qemu-emulated")
    assert ("api.sock is not a socket" if engine == "firecracker" else "did not start") in complaint


@pytest.mark.not_sanitized("their jail has /proc and two more system calls")
def test_the_gateways_jail(fresh, world, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("airlock", "airlock-shim", "airlock-guest"):
        shutil.copy(PROGRAM.with_name(name), tmp_path / "bin")
    shutil.copy(PROBE, tmp_path / "bin/airlock-gateway")
    fresh.serve(*world.serve_flags(), executable=tmp_path / "bin/airlock")
    sandbox = Sandbox(
        fresh, "--allow", "api.example.com", "--allow", "intranet.example.com", "--ask", "neighbour.example.com"
    )
    report = report_in(sandbox.machine / "gateway.log")

    check_common_limits(fresh, report, sandbox.pid_of("airlock-gateway"), cpu_percent=100, most_tasks=4)
    assert (set(report["visible"]), report["writable"]) == (COMMON_FILES | {"/usr/bin/airlock-gateway"}, [])
    assert report["confined"].pop("send") == report["dials"].pop("allowed host") == "allowed"
    assert set(report["confined"].values()) == {"EPERM"}
    assert list(report["dials"].values()) == ["forbidden"] * 6
    assert (world.shared.connections, world.forbidden.connections, world.private.connections) == (1, 0, 0)
    assert "evil.example.net" not in world.dns.queries


def test_a_jail_that_was_made_ahead_is_like_any_other(fresh):
    def describe_jail(sandbox):
        pid = sandbox.vmm()
        # Of several mounts at one place, the last is the one that is seen.
        mounts = {
            fields[4]: fields[5] for fields in map(str.split, Path(f"/proc/{pid}/mountinfo").read_text().splitlines())
        }
        status = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(limits)]
        descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        return mounts, status, descriptors, Path(f"/proc/{pid}/limits").read_text()

    def wait_for_spare_jail():
        eventually(
            lambda: [argv for argv in sandbox_processes(fresh.data / "tmp").values() if "--block-fd" in argv], 120
        )

    limits = ("Cap", "NoNewPrivs", "Seccomp")
    fresh.serve("--pool", "1")
    parent = Sandbox(fresh)
    parent.write("/root/mark", "parent")
    wait_for_spare_jail()
    # A guest of the pool is made only once the spare shim is ready.
    eventually(lambda: len(list(fresh.data.glob("tmp/run-*"))) == 2, 120)
    (child,) = parent.fork()
    assert any("--block-fd" in argv for argv in sandbox_processes(child.machine).values())
    assert describe_jail(child) == describe_jail(parent)
    assert child.fork()[0].read("/root/mark") == "parent"

    # A VMM of another size gets a jail of its own.
    wait_for_spare_jail()
    assert Sandbox(fresh, "--memory", "256M", "--cold").sh("echo alive") == "alive\n"
