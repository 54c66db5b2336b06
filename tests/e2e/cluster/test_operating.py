"""Starting a cluster, moving a single host into one, backing it up, and rotating its master key."""

import json
import os
import secrets
import shutil
import subprocess

import pytest

from lab.airlock import PROGRAM, Airlock
from support import Sandbox, fake_guest_of, owner_of, through

VALUE = "a-value-that-is-long-enough"


def refusal_of(host, **variables):
    env = {name: value for name, value in (host.env | variables).items() if value is not None}
    result = host.attempt("serve", executable=host.daemon_program, env=env)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.cluster_lane
def test_one_catalog_suite_passes_on_postgresql_too(postgres):
    env = os.environ | {"AIRLOCK_TEST_DATABASE": postgres.url(postgres.new_database())}
    program = PROGRAM.with_name("unit-tests")
    done = subprocess.run([program, "--gtest_filter=*/postgresql"], env=env, capture_output=True, text=True)
    assert (done.returncode, "SKIPPED" in done.stdout, "[       OK ]" in done.stdout) == (0, False, True), done.stdout


def test_a_wrong_setting_stops_the_daemon_with_its_cause_and_changes_nothing(make_cluster, postgres, minio, tmp_path):
    cluster = make_cluster()
    a = cluster.add("a")
    a.stop()
    new = cluster.new_host("new")
    empty = postgres.new_database()
    (tmp_path / "other.key").write_bytes(secrets.token_bytes(32))
    (tmp_path / "hex.key").write_text(secrets.token_hex(32) + "\n")

    def everything():
        dumps = [postgres.run("pg_dump", postgres.url(name)).splitlines() for name in (cluster.database, empty)]
        # Newer versions start each dump with a random word.
        return [[line for line in dump if "restrict" not in line] for dump in dumps], minio.sizes(""), new.home.exists()

    before = everything()
    for name, value, cause in [
        ("AIRLOCK_DATABASE", "postgresql://airlock:hunter2@[", "the database's URL is malformed"),
        ("AIRLOCK_DATABASE", "postgresql://airlock:hunter2@127.0.0.1:1/x", "Connection refused"),
        ("AIRLOCK_DATABASE", postgres.url("absent"), 'database "absent" does not exist'),
        ("AIRLOCK_DATABASE", postgres.url(empty), "the database has no cluster"),
        ("AIRLOCK_DATABASE", None, "database is missing"),
        ("AIRLOCK_BUCKET", "airlock", "s3://NAME"),
        ("AIRLOCK_BUCKET", "s3://absent", "NoSuchBucket"),
        ("AIRLOCK_BUCKET", "s3://airlock/elsewhere", "is not that of the database's cluster"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2", "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", None, "needs the variables"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1", "cannot reach the bucket"),
        ("AIRLOCK_KEY_FILE", str(tmp_path / "absent"), "No such file"),
        ("AIRLOCK_KEY_FILE", str(tmp_path / "hex.key"), "has 65 bytes, and must have exactly 32"),
        ("AIRLOCK_KEY_FILE", str(tmp_path / "other.key"), "does not have this cluster's master key"),
        ("AIRLOCK_ADVERTISE", None, "needs the settings advertise"),
        ("AIRLOCK_ADVERTISE", "0.0.0.0:7701", "no address that another host could connect to"),
    ]:
        message = refusal_of(new, **{name: value})
        assert (cause in message, "hunter2" in message) == (True, False), message
    alone = dict.fromkeys(("AIRLOCK_DATABASE", "AIRLOCK_BUCKET", "AIRLOCK_KEY_FILE"))
    assert "belongs to a cluster" in refusal_of(a, **alone)
    assert "not in this database" in refusal_of(
        a, AIRLOCK_DATABASE=postgres.url(empty), AIRLOCK_BUCKET="s3://airlock/new"
    )
    assert "is not started on demand" in a.attempt("ls").stderr
    assert everything() == before

    a.serve()
    shutil.copytree(a.home, new.home, ignore=shutil.ignore_patterns("*.sock"))
    assert "has this state folder's identity" in refusal_of(new)


def test_a_single_host_moves_into_a_cluster_with_all_that_it_has(make_cluster, postgres, world):
    cluster = make_cluster(*world.serve_flags())
    a = cluster.new_host("a")
    alone = Airlock(a.home, a.daemon_program)
    alone.serve(*world.serve_flags(), "--listen", "127.0.0.1:0")
    alone("webhook", "create", "https://absent.example.com/", "--event", "sandbox.removed")
    alone("project", "create", "team", "--cpus", "3")
    alone("policy", "save", "saved", "--allow", "example.com")
    key = alone("key", "create").strip()
    alone("secret", "set", "TOKEN", "--for", "api.example.com", input=VALUE)
    sandbox = Sandbox(alone, "--name", "kept", "--secret", "TOKEN")
    sandbox.write("/dev/shm/thought", "kept")
    snapshot = sandbox.snapshot("--name", "moment")
    alone("volume", "create", "data", "--size", "16M")
    gone = Sandbox(alone, "--name", "gone", "--volume", "data:/data")
    gone.write("/data/note", "saved")
    alone("rm", gone.id)
    lists = [
        ("project", "ls"),
        ("policy", "ls"),
        ("secret", "ls"),
        ("snapshot", "ls"),
        ("volume", "ls"),
        ("audit", "gone"),
        ("usage",),
        ("webhook", "ls"),
    ]
    assert "a daemon is running" in a.attempt("cluster", "import").stderr
    alone.stop()
    assert "airlock cluster import" in refusal_of(a)
    assert "airlock stop --suspend" in a.attempt("cluster", "import").stderr
    alone.serve(*world.serve_flags())
    alone("suspend", sandbox.id)
    before = [alone(*words, "--json") for words in lists]
    alone.stop()

    assert "Imported 1 sandboxes, 1 snapshots, 0 templates, 1 volumes, 1 secrets and 1 keys" in a("cluster", "import")
    assert "example.com" not in postgres.run("pg_dump", postgres.url(cluster.database))
    a.serve()
    b = cluster.add("b")
    assert [b(*words, "--json") for words in lists] == before
    a("host", "drain")
    a.stop()
    shutil.rmtree(a.home)
    assert b.client_with(key)("exec", "kept", "--", "cat", "/dev/shm/thought") == "kept"
    assert fake_guest_of(b, sandbox)["secret_values"] == [VALUE]
    assert Sandbox(b, "--template", snapshot).sh("cat /dev/shm/thought") == "kept"
    assert Sandbox(b, "--volume", "data:/data:ro").read("/data/note") == "saved"


def test_a_dump_of_the_database_and_a_copy_of_the_bucket_restore_a_cluster(make_cluster, postgres, minio, tmp_path):
    cluster = make_cluster("--host-lease", "3s")
    a = cluster.add("a")
    a("secret", "set", "TOKEN", "--for", "api.example.com", input=VALUE)
    command = "true in-a-command; echo another-long-value"
    a(
        "secret",
        "set",
        "FETCHED",
        "--for",
        "api.example.com/in-a-secrets-rule",
        "--from-command",
        command,
        "--ttl",
        "1h",
    )
    a("policy", "save", "saved", "--allow", "example.com/in-a-policy")
    a("project", "create", "team", "--cpus", "3")
    a("ceiling", "set", "--project", "team", "--allow", "example.com/in-a-ceiling")
    sandbox = Sandbox(a, "--secret", "TOKEN", "--env", "PRIVATE=in-a-variable", "--idempotency-key", "first")
    token = a.request("PUT", sandbox.path + "/ports/80")[1]["token"]
    a("webhook", "create", "https://absent.example.com/in-a-url", "--event", "sandbox.died")
    sandbox.write("/dev/shm/thought", "in the backup")
    sandbox.snapshot("--label", "kind=early")
    assert [len(a("snapshot", "ls", "-q", "--label", f"kind={kind}").split()) for kind in ("early", "late")] == [1, 0]
    a("suspend", sandbox.id)
    postgres.run("pg_dump", "--format=custom", "--file", tmp_path / "dump", postgres.url(cluster.database))
    text = postgres.run("pg_dump", postgres.url(cluster.database))
    assert sandbox.id in text
    # A request's fingerprint is a plain digest, from which a short password among its variables could be guessed.
    assert [word for word in (VALUE, "in-a-", "absent.example", "fingerprint", "previews", token) if word in text] == []
    sandbox.write("/dev/shm/thought", "after it")
    a("suspend", sandbox.id)

    restored = make_cluster("--host-lease", "3s")
    for name in minio.sizes(cluster.prefix + "/"):
        minio.write(name.replace(cluster.prefix, restored.prefix, 1), minio.read(name))
    cluster.close()
    postgres.run("pg_restore", "--no-owner", "--dbname", postgres.url(restored.database), tmp_path / "dump")
    shutil.copy(cluster.key_file, restored.key_file)
    b = restored.add("b")
    assert through(b, sandbox).sh("cat /dev/shm/thought") == "in the backup"
    assert fake_guest_of(b, sandbox)["secret_values"] == [VALUE]


def test_the_master_key_is_rotated_while_the_cluster_runs(make_cluster, tmp_path):
    cluster = make_cluster()
    a = cluster.add("a")
    a("secret", "set", "TOKEN", "--for", "api.example.com", input=VALUE)
    sandbox = Sandbox(a, "--secret", "TOKEN")
    a("suspend", sandbox.id)
    new_key = tmp_path / "new.key"
    new_key.write_bytes(secrets.token_bytes(32))
    a("cluster", "add-key", new_key)
    b = cluster.new_host("b")
    b.env["AIRLOCK_KEY_FILE"] = str(new_key)
    b.serve()
    assert b("cluster", "retire-keys") == "Retired 1 master keys\n"

    assert json.loads(a("host", "drain", "--json"))["left"] == []
    through(b, sandbox).sh("true")
    assert fake_guest_of(owner_of(cluster, sandbox), sandbox)["secret_values"] == [VALUE]
    a.stop()
    assert "does not have this cluster's master key" in refusal_of(a)
