"""What a cluster adds to a command and a wake, and how its control plane bears many hosts and sandboxes."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from calls import check_answer, family_of, require, run, sh
from figures import Report, Samples, Target, verdict
from lab.airlock import Airlock
from lab.cluster import Cluster, Host, Minio, Postgres

A_MILLION_A_DAY_PER_S = 12
CLIENTS = 8
PROJECTS = [f"project{number}" for number in range(CLIENTS)]
START_PYTHON = """
python3 -c 'import os, time; open("/dev/shm/pid", "w").write(str(os.getpid())); time.sleep(9999)' &> /dev/null &
until [ -s /dev/shm/pid ]; do sleep 0.1; done
"""
# What a sandbox does before it moves. The files can hardly be compressed.
WORK = {
    "process": START_PYTHON,
    "files": START_PYTHON + "head -c 16M /dev/urandom > random; base64 random | head -c 16M > text; sync",
}
# Copies of one suspended sandbox, with a row in each table that it has one in. They are never read.
FILL = """
CREATE TEMP TABLE copies AS SELECT 'sb' || lpad(n::TEXT, 16, '0') AS id FROM generate_series(2, {count}) n;
INSERT INTO sandboxes (project, id, state, record) SELECT project, c.id, state, record FROM sandboxes, copies c;
INSERT INTO footprints SELECT project, id, sandboxes, cpus, memory_mib, disk_mib FROM footprints, copies
  WHERE owner = '{original}';
INSERT INTO packs SELECT id, 'default', now_ms() FROM copies;
INSERT INTO artifacts SELECT c.id, NULL, record, now_ms() FROM copies c, artifacts a, artifact_uses
  WHERE a.id = artifact AND holder LIKE '%{original}%';
INSERT INTO artifact_packs SELECT id, id FROM copies;
INSERT INTO artifact_uses SELECT id, id FROM copies;
INSERT INTO audit_logs (project, id, written_at) SELECT 'default', id, now_ms() FROM copies;
ANALYZE;
"""


@contextlib.contextmanager
def servers(folder: Path) -> Iterator[tuple[Postgres, Minio]]:
    folder.mkdir()
    with contextlib.closing(Postgres()) as postgres, contextlib.closing(Minio(folder)) as minio:
        yield postgres, minio


def post(host: Airlock, path: str, body: Report | None = None) -> Report:
    status, reply = host.request("POST", path, body)
    require(status in (200, 201), reply)
    return dict(reply)


def suspend(cluster: Cluster, host: Host, sandbox: str) -> dict[str, int]:
    """The size of each object that this adds to the bucket."""
    before = cluster.packs()
    require(post(host, f"/v1/sandboxes/{sandbox}/suspend")["durable"], "the suspend is not in the bucket")
    return {name: size for name, size in cluster.packs().items() if name not in before}


def download(minio: Minio, objects: dict[str, int], folder: Path) -> float:
    """Into files, as they are: nothing is decrypted, unpacked or checked. Returns the milliseconds."""
    files = [folder / f"download-{number}" for number in range(len(objects))]
    urls = [minio.client.generate_presigned_url("get_object", {"Bucket": Minio.BUCKET, "Key": key}) for key in objects]
    begun = time.perf_counter()
    sizes = [file.write_bytes(urllib.request.urlopen(url).read()) for file, url in zip(files, urls, strict=True)]
    milliseconds = (time.perf_counter() - begun) * 1000
    require(sizes == list(objects.values()), "a download is short")
    for file in files:
        file.unlink()
    return milliseconds


def wake(host: Host, sandbox: str) -> float:
    begun = time.perf_counter()
    reply = post(host, f"/v1/sandboxes/{sandbox}/resume")
    milliseconds = (time.perf_counter() - begun) * 1000
    require(reply["host"] == host.name, reply)
    sh(host, sandbox, 'grep -q python "/proc/$(cat /dev/shm/pid)/comm"')
    return milliseconds


def compressed_size(host: Host) -> int:
    """Of the newest snapshot that the host has, without its holes, at the level that packs have."""
    manifests = host.data.glob("cache/snapshots/*/manifest.json")
    folder = max(manifests, key=lambda file: file.stat().st_mtime).parent
    command = ["tar", "--create", "--sparse", "--use-compress-program=zstd -1", "memory", "disk", "state"]
    return len(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def measure_move(cluster: Cluster, work: str, samples: Samples) -> str:
    """Makes a sandbox on the first host, and leaves it running on the second."""
    first, second = cluster.hosts.values()
    second("host", "drain")
    first("host", "undrain")
    sandbox = str(post(first, "/v1/sandboxes", {})["id"])
    sh(first, sandbox, WORK[work])
    objects = suspend(cluster, first, sandbox)
    download_ms = download(cluster.minio, objects, second.data)
    first("host", "drain")
    second("host", "undrain")
    samples.add(f"{work}_wake_elsewhere_ms", wake(second, sandbox))
    suspend(cluster, second, sandbox)
    local_ms = wake(second, sandbox)
    samples.add(f"{work}_download_mib", sum(objects.values()) / 2**20)
    samples.add(f"{work}_download_ms", download_ms)
    samples.add(f"{work}_local_wake_ms", local_ms)
    samples.add(f"{work}_download_and_local_wake_ms", download_ms + local_ms)
    return sandbox


def measure_round(cluster: Cluster, samples: Samples) -> None:
    other, owner = cluster.hosts.values()
    owner("rm", measure_move(cluster, "process", samples))
    sandbox = measure_move(cluster, "files", samples)
    check_answer(run, owner, sandbox)
    samples.add("small_upload_mib", sum(suspend(cluster, owner, sandbox).values()) / 2**20)
    samples.add("whole_compressed_mib", compressed_size(owner) / 2**20)
    wake(owner, sandbox)
    for _, (name, host) in itertools.product(range(30), [("owner", owner), ("other", other)]):
        with samples.timing(f"command_through_{name}_ms"):
            run(host, sandbox, "/bin/true")
    owner("rm", sandbox)


def measure_moves(airlock: Airlock, rounds: int) -> Report:
    """Two hosts with real guests. Each has the storage that `airlock setup` would choose."""
    folder = airlock.home.with_name("moves")
    with servers(folder) as (postgres, minio):
        cluster, samples = Cluster(postgres, minio, folder, fake_guests=False), Samples()
        hosts = [Host(cluster, name, ()) for name in ("first", "second")]
        try:
            for host in hosts:
                Airlock(host.home)("setup", "--from", airlock.home)
                cluster.hosts[host.name] = host
                host.serve()
            # The first round fills the second host's cache with the boot snapshot.
            for each in (Samples(), *[samples] * rounds):
                measure_round(cluster, each)
        finally:
            for host in cluster.hosts.values():
                host.close()
    return samples.report(
        command_through_other_to_owner=Target("command_through_other_ms", "command_through_owner_ms", at_most=1.15),
        process_wake_to_bare=Target("process_wake_elsewhere_ms", "process_download_and_local_wake_ms", at_most=1.25),
        files_wake_to_bare=Target("files_wake_elsewhere_ms", "files_download_and_local_wake_ms", at_most=1.25),
        small_upload_to_whole=Target("small_upload_mib", "whole_compressed_mib", at_most=0.05),
    )


def populate(cluster: Cluster, hosts: int, suspended: int) -> None:
    first = cluster.add("host0")
    original = post(first, "/v1/sandboxes", {})["id"]
    suspend(cluster, first, original)
    cluster.sql(FILL.format(count=suspended, original=original))
    require(cluster.sql("SELECT count(*) FROM sandboxes") == str(suspended), "the catalog was not filled")
    for project in PROJECTS:
        first("project", "create", project)
    for number in range(1, hosts):
        cluster.add(f"host{number}")
    # By then each has renewed its lease, and so knows all the others.
    time.sleep(6)


def cycles(host: Host, count: int, project: str = "default") -> None:
    """Creates and removes, over one connection. The cluster chooses each sandbox's host."""
    headers = {"Airlock-Project": project}
    with contextlib.closing(host.connect()) as connection:
        for _ in range(count):
            connection.request("POST", "/v1/sandboxes", "{}", headers)
            sandbox = json.load(connection.getresponse())
            require(sandbox.get("state") == "running", sandbox)
            connection.request("DELETE", f"/v1/sandboxes/{sandbox['id']}", headers=headers)
            reply = connection.getresponse()
            require((reply.status, reply.read()) == (204, b""), f"{sandbox['id']} is left")


def daemons_of(cluster: Cluster) -> list[int]:
    return [host.daemon.pid for host in cluster.hosts.values() if host.daemon]


def cpu_ms(pids: list[int]) -> float:
    """Of these processes and their children, living or ended."""
    ticks = 0
    for process in (member for pid in pids for member in family_of(Path(f"/proc/{pid}"))):
        with contextlib.suppress(FileNotFoundError):
            ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks * 1000 / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def stopped(cluster: Cluster) -> Iterator[None]:
    """So that its hosts' own work does not count against the other cluster."""
    for pid in daemons_of(cluster):
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in daemons_of(cluster):
            os.kill(pid, signal.SIGCONT)


def measure_load(cluster: Cluster, name: str, samples: Samples) -> None:
    hosts = list(itertools.islice(itertools.cycle(cluster.hosts.values()), 30))
    for host in hosts:
        with samples.timing(f"{name}_cycle_ms"):
            cycles(host, 1)
    total, begun = 16 * len(hosts), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(cycles, hosts, itertools.repeat(16), itertools.cycle(PROJECTS)))
    samples.add(f"{name}_cycles_in_many_projects_per_s", total / (time.perf_counter() - begun))

    watched = {"database": [cluster.postgres.process.pid], "daemons": daemons_of(cluster)}
    before, begun = {part: cpu_ms(pids) for part, pids in watched.items()}, time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(cycles, hosts, itertools.repeat(16)))
    samples.add(f"{name}_cycles_per_s", total / (time.perf_counter() - begun))
    for part, pids in watched.items():
        samples.add(f"{name}_{part}_cpu_ms", (cpu_ms(pids) - before[part]) / total)


def measure_control_plane(airlock: Airlock, rounds: int) -> Report:
    """The guests are fakes. The daemons, PostgreSQL, MinIO and the clients all share this machine."""
    folder, samples = airlock.home.with_name("control-plane"), Samples()
    with servers(folder) as (postgres, minio), contextlib.ExitStack() as stack:
        clusters = []
        for name, hosts, suspended in [("small", 3, 1000), ("large", 30, 100_000)]:
            (folder / name).mkdir()
            clusters.append(Cluster(postgres, minio, folder / name, fake_guests=True))
            stack.callback(clusters[-1].close)
            populate(clusters[-1], hosts, suspended)
        small, large = clusters
        # The first round makes the hosts' boot snapshots, and their connections to each other.
        for each in (Samples(), *[samples] * rounds):
            with stopped(large):
                measure_load(small, "small", each)
            with stopped(small):
                measure_load(large, "large", each)
    return samples.report(
        cycle_large_to_small=Target("large_cycle_ms", "small_cycle_ms", at_most=1.25),
        cycles_to_a_million_a_day=verdict(samples.median("small_cycles_per_s") / A_MILLION_A_DAY_PER_S, at_least=10),
    )
