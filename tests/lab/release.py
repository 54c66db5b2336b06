"""Writes tests/releases/VERSION/: what this build stores and offers, which every later one has to honour."""

import contextlib
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from lab.airlock import ROOT, Airlock
from lab.cluster import Cluster, Minio, Postgres
from lab.network import Network

# They hold Debian's kernel, and are large.
LEFT_OUT = {"memory", "state", "kernel", "modules", "initramfs"}
SECRET = "a made-up value"
AWS_KEYS = {"access_key_id": "MADEUPKEYID", "secret_access_key": "a-made-up-secret-key"}


def command_words(airlock: Airlock, *command: str) -> set[str]:
    """Every command, alone and with each of its options."""
    words = {" ".join([*command, option]) for option in airlock("__complete", *command, "-").split()}
    if "SUBCOMMAND" in airlock(*command, "--help"):
        for name in airlock("__complete", *command, "").split():
            words |= {" ".join([*command, name])} | command_words(airlock, *command, name)
    return words


def fill_volume(airlock: Airlock, *create_options: str, **headers: str) -> None:
    airlock("volume", "create", "data", "--size", "16M")
    writer = airlock("create", *create_options, "--volume", "data:/data").strip()
    airlock.request("PUT", f"/v1/sandboxes/{writer}/file?path=/data/note", b"volume", **headers)
    airlock("rm", writer)


def fill(airlock: Airlock, folder: Path) -> dict[str, str]:
    airlock("project", "create", "team", "--sandboxes", "9", "--cpus", "8", "--memory", "7G", "--disk", "60G")
    keys = {
        role: airlock("key", "create", role, "--project", "team", "--role", role).strip() for role in ("read", "admin")
    }
    airlock.env["AIRLOCK_PROJECT"] = "team"
    airlock("ceiling", "set", "--allow", "*.example.com", "--deny", "no.example.com")
    airlock("secret", "set", "TOKEN", "--for", "api.example.com", "--header", "X-Token", input=SECRET)
    airlock("policy", "save", "reader", "--allow", "GET neighbour.example.com", "--ask", "POST api.example.com")
    size = ["--memory", "256M", "--disk", "64M"]
    recipe = "FROM scratch\nENV WORD=kept\nCOPY <<END /from-image\nimage\nEND\n"
    (folder / "empty").mkdir()
    airlock("template", "build", "-t", "tiny", *size, "-f", "-", folder / "empty", input=recipe)
    recipe = "FROM tiny\nCOPY <<END /from-layer\nlayer\nEND\n"
    airlock("template", "build", "-t", "layered", *size, "-f", "-", folder / "empty", input=recipe)
    airlock("secret", "set", "S3", "--kind", "aws", "--for", "api.example.com", input=json.dumps(AWS_KEYS))
    airlock("webhook", "create", "https://hooks.example.com/", "--event", "sandbox.died")
    fill_volume(airlock, "--template", "tiny", Airlock_Project="team")
    traits = ["--label", "a=b", "--env", "C=d", "--policy", "reader", "--secret", "TOKEN", "--token-budget", "5k"]
    airlock("create", "--name", "box", "--template", "tiny", *traits)
    airlock("port", "box", "80", "--public")
    for word, command in [("snapshot", ["snapshot", "create", "--name", "saved"]), ("sandbox", ["suspend"])]:
        airlock.request("PUT", "/v1/sandboxes/box/file?path=/from-disk", word.encode(), Airlock_Project="team")
        airlock(*command, "box")
    return keys


def write_state(airlock: Airlock, folder: Path, target: Path) -> None:
    airlock("backup", folder / "backup.tar")
    copy = folder / "copy"
    with tarfile.open(folder / "backup.tar") as backup:
        backup.extractall(copy)
    # The base template is this host's, and names its mirrors.
    with contextlib.closing(sqlite3.connect(copy / "catalog.db", isolation_level=None)) as catalog:
        (image,) = catalog.execute("SELECT record ->> 'image' FROM templates WHERE name = 'base'").fetchone()
        catalog.executescript(
            "DELETE FROM templates WHERE name = 'base'; DELETE FROM host_settings WHERE name != 'authority'; VACUUM"
        )
    unwanted = [*LEFT_OUT, "kernels", "firecracker", f"{image}.erofs"]
    options = ["--sparse", "--format=posix", "--numeric-owner", *(f"--exclude={name}" for name in unwanted)]
    subprocess.run(["tar", "-cJf", target, *options, "-C", copy, "keys", "audit", "data", "catalog.db"], check=True)


def fill_cluster(host: Airlock) -> dict[str, object]:
    """Its guests are fakes, whose memory is small enough to keep."""
    key = host("key", "create").strip()
    host("secret", "set", "TOKEN", "--for", "api.example.com", input=SECRET)
    fill_volume(host)
    host("create", "--name", "box", "--secret", "TOKEN")
    for word, command in [("snapshot", ["snapshot", "create", "--name", "saved"]), ("sandbox", ["suspend"])]:
        host.request("PUT", "/v1/sandboxes/box/file?path=/dev/shm/thought", word.encode())
        host(*command, "box")
    host("host", "drain")
    paths = [f"/v1/{name}" for name in ("snapshots", "volumes", "secrets", "sandboxes/box/audit")]
    return {"key": key, "secret": SECRET, "replies": {path: host.request("GET", path)[1] for path in paths}}


def write_cluster(folder: Path, target: Path) -> None:
    """A cluster's backup, which is its database, its bucket and its master key, with what it should answer."""
    with contextlib.closing(Postgres()) as postgres, contextlib.closing(Minio(folder)) as minio:
        with contextlib.closing(Cluster(postgres, minio, folder, fake_guests=True)) as cluster:
            host = cluster.add("a")
            expected = fill_cluster(host)
            host.stop()
        dump = postgres.run("pg_dump", "--no-owner", postgres.url(cluster.database)).splitlines(keepends=True)
        files = {
            # Older versions of psql do not know those two commands.
            "database.sql": "".join(
                line for line in dump if not line.startswith(("\\restrict", "\\unrestrict"))
            ).encode(),
            "master.key": cluster.key_file.read_bytes(),
            "expected.json": json.dumps(expected).encode(),
        }
        for name in minio.sizes(f"{cluster.prefix}/"):
            files["bucket" + name.removeprefix(cluster.prefix)] = minio.read(name)
    with tarfile.open(target, "w:xz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def main() -> int:
    Network()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as name:
        folder = Path(name)
        airlock = Airlock(folder / "home")
        target = ROOT / "tests/releases" / airlock("--version").split()[1]
        target.mkdir(parents=True)
        airlock.set_up()
        airlock.serve("--listen", "127.0.0.1:7700")
        try:
            keys = fill(airlock, folder)
            lists = ["sandboxes", "snapshots", "secrets", "policies", "keys", "templates/tiny", "projects/team"]
            lists += ["volumes", "webhooks", "builds", "usage?label=a%3Db", "events", "sandboxes/box/audit", "audit"]
            paths = [f"/v1/{name}" for name in lists]
            replies = {path: airlock.request("GET", path, Airlock_Project="team")[1] for path in paths}
            write_state(airlock, folder, target / "state.tar.xz")
        finally:
            airlock.close()
        write_cluster(folder, target / "cluster.tar.xz")
        (target / "state.json").write_text(
            json.dumps({"keys": keys, "secret": SECRET, "replies": replies}, indent=1) + "\n"
        )
        (target / "commands.txt").write_text("\n".join(sorted(command_words(airlock))) + "\n")
        shutil.copy(ROOT / "src/api/openapi.json", target)
        (target / "commit.txt").write_bytes(subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT))
    return 0


if __name__ == "__main__":
    sys.exit(main())
