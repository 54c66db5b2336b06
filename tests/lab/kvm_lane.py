"""Runs the engine-neutral tests on each KVM engine.

Where KVM works they run directly. Elsewhere they run inside a sandbox whose emulated CPU offers KVM, which is given
this host's own QEMU, tools and build. That sandbox also has cgroup v2 and XFS, which many build machines lack.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from lab.airlock import PROGRAM, ROOT, SEED, Airlock, copy_state_folder
from lab.images import BUSYBOX
from lab.network import Network
from lab.payload import place, place_libraries

TOOLS = ["qemu-system-x86_64", "bwrap", "mkfs.ext4", "mkfs.erofs", "mkfs.xfs", "mmdebstrap", "skopeo"]
TOOLS += ["debugfs", "e2fsck", "umoci"]
# The tests' packages and compiled modules are for this one, and the base template may have another.
PYTHON = Path("/usr/bin/python3").resolve()
CLIENT_PACKAGES = [
    "botocore*",
    "e2b*",
    "mcp*",
    "smolagents*",
    "*schemathesis*",
    "*hypothesis*",
    "hf_*",
    "hugging*",
    "PIL",
    "pillow*",
]
# It offers KVM. Under this older family's number, Linux leaves out Zen's workarounds, which are slow to emulate.
OUTER_CPU = "EPYC,family=16"
# A template is made on the host, in far less time than an emulated guest takes to receive the same files.
DOCKERFILE = "FROM base\nCOPY . /\n"
PREPARE = """
cp -an /lent/. /; ldconfig
modprobe -a kvm-amd tun veth loop xfs
truncate -s 15G /xfs.img; mkfs.xfs -q /xfs.img; mount -o loop /xfs.img /mnt; cp -a /seed /mnt"""


def gather_payload(payload: Path, firecracker: str | None) -> None:
    """All that the base template lacks for running the tests."""
    programs = {Path(shutil.which(tool, path="/usr/bin:/usr/sbin:/sbin") or tool): "lent/usr/bin" for tool in TOOLS}
    ours = [program for program in PROGRAM.parent.iterdir() if program.is_file() and program.name != "unit-tests"]
    programs |= dict.fromkeys(ours, "airlock/build/bin")
    if firecracker:
        programs[Path(firecracker)] = "opt"
    for program, folder in programs.items():
        place(program, payload / folder / program.name)
        place_libraries(program, payload / "lent")
    for name in ("usr/share/qemu/qboot.rom", "etc/mke2fs.conf"):
        place(Path("/", name), payload / "lent" / name)
    place(ROOT / "pyproject.toml", payload / "airlock/pyproject.toml")
    place(BUSYBOX, payload / "airlock" / BUSYBOX.relative_to(ROOT))
    place(PYTHON, payload / "usr/bin" / PYTHON.name)
    unused = shutil.ignore_patterns("test", "config-*", "idlelib", "lib2to3", "pydoc_data", "sitecustomize.py")
    shutil.copytree(f"/usr/lib/{PYTHON.name}", payload / "usr/lib" / PYTHON.name, ignore=unused)
    for name in ("src", "tests", "bench", "examples", "scripts", "agents", "build/guest-clients"):
        shutil.copytree(ROOT / name, payload / "airlock" / name)
    large = shutil.ignore_patterns("*mypy*", "ruff*", "pip", "setuptools", "grpc", *CLIENT_PACKAGES)
    shutil.copytree(sysconfig.get_path("purelib"), payload / "airlock/packages", ignore=large)
    place(SEED / "catalog.db", payload / "seed/catalog.db")
    for name in ("data/kernels", "data/images"):
        shutil.copytree(SEED / name, payload / "seed" / name, copy_function=os.link)


def add_cluster_servers(payload: Path) -> None:
    for folder in ("usr/lib/postgresql", "usr/share/postgresql"):
        shutil.copytree(Path("/", folder), payload / "lent" / folder, ignore=shutil.ignore_patterns("bitcode", "man"))
    for program in Path("/usr/lib/postgresql").glob("*/bin/*"):
        place_libraries(program, payload / "lent")
    place(ROOT / "build/minio/bin/minio", payload / "airlock/build/minio/bin/minio")
    shutil.copytree(Path(sysconfig.get_path("purelib"), "botocore"), payload / "airlock/packages/botocore")


def run_while_prodding(outer: Airlock, host: str, command: list[str]) -> int:
    """An emulated CPU that runs guests of its own can lose a timer interrupt, and then sleeps until a packet comes."""
    with outer.popen("exec", "-w", "/airlock", host, "--", *command, stdout=None, stderr=None) as run:
        while True:
            try:
                return run.wait(5)
            except subprocess.TimeoutExpired:
                outer("exec", host, "--", "true")


def run_nested(engines: list[str], firecracker: str | None, arguments: list[str]) -> list[int]:
    """The arguments are Python's."""
    Network()
    if "pytest" in arguments:
        # This leaves compiled modules behind, which the emulated CPU would otherwise have to make.
        subprocess.run([sys.executable, *arguments, "--collect-only"], stdout=subprocess.DEVNULL)
        arguments = [*arguments, "--basetemp=/mnt/pytest"]
    with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="kvm-") as folder:
        gather_payload(Path(folder) / "payload", firecracker)
        if "--cluster" in arguments:
            add_cluster_servers(Path(folder) / "payload")
        copy_state_folder(SEED, Path(folder) / "home")
        outer = Airlock(Path(folder) / "home")
        outer.env.pop("AIRLOCK_FIRECRACKER", None)
        outer.serve("--engine", "qemu-emulated", "--emulated-cpu", OUTER_CPU)
        try:
            outer("template", "build", "-t", "host", "-f", "-", f"{folder}/payload", input=DOCKERFILE)
            host = outer("create", "--template", "host", "--cold", "--memory", "5G").strip()
            outer("exec", host, "--", "sh", "-ec", PREPARE)
            statuses = []
            for engine in engines:
                print(f"==> {engine}, inside an emulated host", flush=True)
                env = [f"AIRLOCK_ENGINE={engine}", "AIRLOCK_SEED_HOME=/mnt/seed", "PYTHONPATH=/airlock/packages"]
                # A nested boot on a busy host can take two minutes.
                env += ["AIRLOCK_TRIAL_TIMEOUT=300s"]
                env += [f"AIRLOCK_FIRECRACKER=/opt/{Path(firecracker).name}"] if firecracker else []
                env += ["TMPDIR=/mnt"] if "bench/run" in arguments else []
                command = ["env", *env, PYTHON.name, *arguments]
                statuses.append(run_while_prodding(outer, host, command))
            return statuses
        finally:
            outer.close()


def modules_with_short_tests() -> list[str]:
    """Collecting every module takes a minute on an emulated CPU."""
    modules = sorted(ROOT.glob("tests/e2e/test_*.py"))
    return [str(module.relative_to(ROOT)) for module in modules if "pytest.mark.short" in module.read_text()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--short", action="store_true", help="only the tests marked short")
    parser.add_argument("--cluster", action="store_true", help="only one move of a sandbox to another host")
    parser.add_argument("--bench", action="store_true", help="run bench/run with the other arguments instead")
    parser.add_argument("--engine", choices=["qemu-kvm", "firecracker"], help="only this engine")
    options, others = parser.parse_known_args()
    if options.cluster:
        selection = ["--cluster", "--moves=1", "-k", "round_three_hosts", "tests/e2e/cluster/test_real_guests.py"]
    elif options.short:
        selection = ["-m", "short", *modules_with_short_tests()]
    else:
        selection = [
            "-m",
            "not host_only and not fake_guests",
            "--ignore=tests/e2e/clients",
            "--ignore=tests/e2e/cluster",
        ]
    arguments = ["bench/run", *others] if options.bench else ["-m", "pytest", "--slow", *selection, *others]

    firecracker = os.environ.get("AIRLOCK_FIRECRACKER")
    engines = [options.engine] if options.engine else ["qemu-kvm", "firecracker"]
    if "firecracker" in engines and not firecracker:
        print("SKIPPED: the tests on Firecracker, since AIRLOCK_FIRECRACKER names no binary", flush=True)
        engines.remove("firecracker")

    seed = Airlock(SEED)
    seed.env.pop("AIRLOCK_FIRECRACKER", None)
    doctor = {finding["topic"]: finding for finding in json.loads(seed("doctor", "--json"))}
    if doctor.get("isolation", {}).get("health") != "ok":
        return 1 if any(run_nested(engines, firecracker, arguments)) else 0
    command = [sys.executable, *arguments]
    statuses = [subprocess.call(command, env={**os.environ, "AIRLOCK_ENGINE": engine}) for engine in engines]
    return 1 if any(statuses) else 0


if __name__ == "__main__":
    sys.exit(main())
