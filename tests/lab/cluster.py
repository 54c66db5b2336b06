"""A cluster in the lab: real PostgreSQL and MinIO, and a daemon with a state folder for each host."""

import contextlib
import hashlib
import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from lab.airlock import DAEMON_WITH_FAKE_GUESTS, PROGRAM, ROOT, SEED, Airlock, copy_state_folder
from lab.network import run_ip

_NOBODY = 65534
_numbers = itertools.count(1)


def free_port() -> int:
    """Below the ports that the kernel hands out, and nothing else in the lab's namespace uses these."""
    return 20000 + next(_numbers)


def wait_for_port(address: str, port: int, process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((address, port), 1):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args!r} did not start")


def missing_program() -> str | None:
    if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return "PostgreSQL"
    return None if (ROOT / "build/minio/bin/minio").exists() else "MinIO, which needs micromamba to get it"


class Postgres:
    """It listens on every address of the lab's host."""

    def __init__(self, *settings: str) -> None:
        self.port = free_port()
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-postgres-"))
        self.settings = ["listen_addresses=*", "unix_socket_directories=", "max_connections=300", *settings]
        # It refuses to run as root.
        self.account: dict[str, Any] = (
            {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        )
        if self.account:
            os.chown(self.folder, _NOBODY, _NOBODY)
        initdb = [
            self.programs / "initdb",
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "--username=airlock",
            self.folder,
        ]
        subprocess.run(
            initdb, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/", **self.account
        )
        (self.folder / "pg_hba.conf").write_text("host all all all trust\n")
        self.start()

    def start(self) -> None:
        command = [
            self.programs / "postgres",
            "-D",
            self.folder,
            "-p",
            str(self.port),
            *(f"-c{line}" for line in self.settings),
        ]
        with open(self.folder / "server.log", "ab") as log:
            self.process = subprocess.Popen(command, stderr=log, cwd="/", **self.account)
        wait_for_port("127.0.0.1", self.port, self.process)
        while subprocess.run([self.programs / "pg_isready", "-qd", self.url("postgres")]).returncode != 0:
            time.sleep(0.05)

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database: str, address: str = "127.0.0.1", port: int | None = None) -> str:
        return f"postgresql://airlock@{address}:{port or self.port}/{database}"

    def run(self, program: str, *arguments: str | Path) -> str:
        done = subprocess.run([self.programs / program, *arguments], capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return done.stdout

    def sql(self, database: str, statement: str) -> str:
        return self.run("psql", "-XqAt", "-c", statement, self.url(database)).strip()

    def new_database(self) -> str:
        name = f"cluster{next(_numbers)}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name


class Minio:
    BUCKET = "airlock"

    def __init__(self, folder: Path) -> None:
        # Here, since most runs have no cluster, and the KVM lane's emulated host is slow to load it.
        import botocore.session

        self.folder, self.port = folder, free_port()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "airlock",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        self.client = botocore.session.get_session().create_client(
            "s3",
            region_name="us-east-1",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.variables["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.variables["AWS_SECRET_ACCESS_KEY"],
        )
        self.start()
        self.client.create_bucket(Bucket=self.BUCKET)

    def start(self) -> None:
        env = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.variables["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.variables["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [ROOT / "build/minio/bin/minio", "server", "--address", f":{self.port}", self.folder / "data"]
        with open(self.folder / "server.log", "ab") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        wait_for_port("127.0.0.1", self.port, self.process)
        # The client tries again while the server says that it is not ready.
        self.client.list_buckets()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def sizes(self, prefix: str) -> dict[str, int]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.BUCKET, Prefix=prefix)
        return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}

    def read(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.BUCKET, Key=key)["Body"].read())

    def write(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=self.BUCKET, Key=key, Body=content)


def set_up_for_fake_guests(home: Path) -> None:
    """Its kernel and base image are a few bytes each, so that a cluster need not upload the real ones."""
    image = hashlib.sha256(b"image").hexdigest()
    for name in (f"images/{image}.erofs", "kernels/fake/kernel"):
        (home / "data" / name).parent.mkdir(parents=True)
        (home / "data" / name).write_text("image")
    with (
        contextlib.closing(sqlite3.connect(SEED / "catalog.db")) as seed,
        contextlib.closing(sqlite3.connect(home / "catalog.db")) as catalog,
    ):
        seed.backup(catalog)
        catalog.execute("DELETE FROM host_settings")
        catalog.execute("INSERT INTO host_settings VALUES ('kernel', 'fake')")
        catalog.execute(
            "UPDATE templates SET record = json_set(record, '$.image', ?, '$.warm_up', json('[]'))", [image]
        )
        catalog.commit()


def host_states(client: Airlock) -> dict[str, str]:
    return {item["name"]: item["state"] for item in json.loads(client("host", "ls", "--json"))}


class Host(Airlock):
    """Each has an address of its own, from which and at which it reaches the database."""

    def __init__(self, cluster: "Cluster", name: str, flags: tuple[str, ...]) -> None:
        super().__init__(cluster.folder / name, DAEMON_WITH_FAKE_GUESTS if cluster.has_fake_guests else PROGRAM)
        self.name, self.flags = name, flags
        number = free_port()
        self.address = f"198.18.{number >> 8}.{number & 255}"
        self.reconnect_to_database()
        self.env |= cluster.minio.variables | {
            "AIRLOCK_DATABASE": cluster.postgres.url(cluster.database, self.address),
            "AIRLOCK_BUCKET": f"s3://{Minio.BUCKET}/{cluster.prefix}",
            "AIRLOCK_KEY_FILE": str(cluster.key_file),
            "AIRLOCK_ADVERTISE": f"127.0.0.1:{number}",
            "AIRLOCK_LISTEN": f"127.0.0.1:{free_port()}",
            "AIRLOCK_HOST_NAME": name,
        }

    def serve(self, *flags: str, **options: Any) -> None:
        # With this folder there, it gets no storage pool.
        (self.home / "data").mkdir(parents=True, exist_ok=True)
        super().serve(*self.flags, *flags, **options)

    def cut_off_from_database(self) -> None:
        run_ip(f"address delete {self.address}/32 dev lo")

    def reconnect_to_database(self) -> None:
        run_ip(f"address add {self.address}/32 dev lo")

    def is_running(self) -> bool:
        return self.daemon is not None and self.daemon.poll() is None


class Cluster:
    def __init__(self, postgres: Postgres, minio: Minio, folder: Path, *flags: str, fake_guests: bool) -> None:
        self.postgres, self.minio, self.folder, self.flags = postgres, minio, folder, flags
        self.has_fake_guests = fake_guests
        self.database = self.prefix = postgres.new_database()
        self.key_file = folder / "master.key"
        self.key_file.write_bytes(secrets.token_bytes(32))
        self.hosts: dict[str, Host] = {}

    def new_host(self, name: str, *flags: str) -> Host:
        """Only the first has been set up. The others get the kernel and the base image from the cluster."""
        host = Host(self, name, self.flags + flags)
        if not self.hosts:
            set_up_for_fake_guests(host.home) if self.has_fake_guests else copy_state_folder(SEED, host.home)
        self.hosts[name] = host
        return host

    def add(self, name: str, *flags: str) -> Host:
        host = self.new_host(name, *flags)
        host.serve()
        return host

    def states(self) -> dict[str, str]:
        return host_states(next(host for host in self.hosts.values() if host.is_running()))

    def sql(self, statement: str) -> str:
        return self.postgres.sql(self.database, statement)

    def packs(self) -> dict[str, int]:
        """The size of each object that the bucket has for some project."""
        return self.minio.sizes(f"{self.prefix}/projects/")

    def close(self) -> None:
        for host in self.hosts.values():
            if host.is_running():
                host.crash()
