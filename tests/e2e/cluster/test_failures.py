"""A cluster whose hosts, database or bucket fail loses nothing that it has acknowledged, and says what it has lost."""

import json
import shutil
import time

import pytest

from support import Sandbox, eventually, fake_guest_of, owner_of, stopped, through

SHORT_LEASE = ("--host-lease", "4s")


def test_a_suspended_sandbox_wakes_elsewhere_at_once_when_its_host_has_gone(make_cluster):
    cluster = make_cluster()
    a = cluster.add("a")
    sandbox = Sandbox(a)
    sandbox.write("/dev/shm/thought", "kept")
    b = cluster.add("b")
    a("suspend", sandbox.id)
    a.crash()
    shutil.rmtree(a.home)
    sandbox = through(b, sandbox)
    assert (sandbox.inspect()["durable"], sandbox.inspect()["host"]) == (True, None)
    assert (sandbox.sh("cat /dev/shm/thought"), sandbox.inspect()["host"]) == ("kept", "b")


def test_a_lost_hosts_running_sandboxes_are_dead_until_their_user_chooses(make_cluster):
    cluster = make_cluster(*SHORT_LEASE)
    a = cluster.add("a")
    checkpointed, plain = Sandbox(a, "--checkpoint-every", "1s"), Sandbox(a)
    checkpointed.write("/dev/shm/thought", "before")
    plain.write("/root/file", "on the disk")
    seen = set()
    eventually(lambda: seen.update(a("snapshot", "ls", "-q").split()) or len(seen) >= 3)
    b = cluster.add("b")
    checkpointed, plain = through(b, checkpointed), through(b, plain)

    with stopped(a.daemon.pid):
        eventually(lambda: json.loads(b("ls", "--json"))[1]["state"] == "dead")
        death = checkpointed.inspect()["death"]
        assert "its host, a, was lost" in death["cause"]
        assert death["last_checkpoint"] == b("snapshot", "ls", "-q").split()[-1]
        assert plain.inspect()["death"]["last_checkpoint"] is None
        assert "is dead" in checkpointed.attempt("true").stderr
        assert "only on the host" in b.attempt("resume", "--cold", plain.id).stderr
        b("rollback", checkpointed.id, death["last_checkpoint"])
        assert checkpointed.sh("cat /dev/shm/thought") == "before"

    # The host that returns ends both guests, and keeps the disk that nobody else has.
    eventually(lambda: not fake_guest_of(a, checkpointed) and not fake_guest_of(a, plain))
    eventually(lambda: cluster.states()["a"] == "ready" and b.attempt("resume", "--cold", plain.id).returncode == 0)
    assert (plain.sh("cat file"), plain.inspect()["host"]) == ("on the disk", "a")
    eventually(lambda: not (a.data / "sandboxes" / checkpointed.id).exists())
    b("rm", checkpointed.id)
    eventually(lambda: b("snapshot", "ls", "-q") == "")


def test_a_daemon_that_restarts_keeps_its_sandboxes_and_calls_wait_for_it(make_cluster):
    cluster = make_cluster(*SHORT_LEASE)
    a = cluster.add("a")
    sandbox = Sandbox(a)
    sandbox.write("/dev/shm/thought", "kept")
    b = cluster.add("b")
    a.stop()
    with through(b, sandbox).start("cat /dev/shm/thought") as job:
        # For longer than a host that has vanished is waited for.
        time.sleep(8)
        assert (cluster.states()["a"], through(b, sandbox).state) == ("unreachable", "running")
        a.serve()
        assert job.communicate(timeout=60)[0] == "kept"


def test_a_drain_moves_what_runs_and_attached_clients_carry_on(make_cluster):
    cluster = make_cluster()
    a = cluster.add("a")
    running, paused = Sandbox(a), Sandbox(a)
    a("pause", paused.id)
    b = cluster.add("b")
    script = "echo once; sleep 4"
    with through(b, running).start(script) as remote, running.start(script) as local:
        assert (remote.stdout.readline(), local.stdout.readline()) == ("once\n", "once\n")
        assert json.loads(a("host", "drain", "--json")) == {"moved": [running.id], "suspended": [paused.id], "left": []}
        assert [(*job.communicate(timeout=60), job.returncode) for job in (remote, local)] == [("", "", 0)] * 2
    assert cluster.states() == {"a": "draining", "b": "ready"}
    paused.sh("true")
    assert [owner_of(cluster, sandbox) for sandbox in (running, paused, Sandbox(a))] == [b] * 3
    assert not list((a.data / "sandboxes").iterdir())

    # With nowhere to go, they wait in the bucket.
    assert len(json.loads(b("host", "drain", "--json"))["suspended"]) == 3
    assert "drained" in running.attempt("true").stderr
    b("host", "undrain", "a")
    running.sh("true")
    assert "there is no host 'nowhere'" in a.attempt("host", "drain", "nowhere").stderr
    records = map(json.loads, b("audit", "--json").splitlines())
    assert [record["action"] for record in records if record["kind"] == "host"] == ["drain", "drain", "undrain"]


def test_without_the_bucket_the_error_says_so_and_nothing_is_lost(make_cluster, minio):
    cluster = make_cluster()
    a = cluster.add("a")
    stored, running, idle = Sandbox(a), Sandbox(a), Sandbox(a)
    for sandbox in (stored, running, idle):
        sandbox.write("/dev/shm/thought", "kept")
    a("suspend", stored.id)
    key = a("key", "create").strip()
    client = a.client_with(key)
    timed = Sandbox(a, existing=client.request("POST", "/sandboxes", {"timeout": 600}, X_API_Key=key)[1]["sandboxID"])
    b = cluster.add("b")
    minio.stop()
    try:
        assert "cannot reach the bucket" in a.attempt("snapshot", "create", running.id).stderr
        refusal = a.attempt("suspend", idle.id).stderr
        assert "so far only its host has it" in refusal
        assert "cannot reach the bucket" in refusal
        assert (idle.state, idle.inspect()["durable"], idle.inspect()["host"]) == ("suspended", False, "a")
        # E2B's pause must not leave it with the deadline at which it would be removed.
        assert client.request("POST", f"/sandboxes/{timed.id}/pause", X_API_Key=key)[0] >= 500
        assert (timed.state, timed.inspect()["lifetime"]["deadline"]) == ("suspended", None)
        drain = a.attempt("host", "drain")
        assert (drain.returncode, drain.stderr.count("cannot reach the bucket"), running.state) == (1, 3, "running")
        assert "cannot reach the bucket" in stored.attempt("true").stderr
    finally:
        minio.start()
    eventually(lambda: idle.inspect()["durable"])
    assert [through(b, each).sh("cat /dev/shm/thought") for each in (stored, running, idle)] == ["kept"] * 3


@pytest.mark.parametrize("damage", ["flipped", "cut short", "missing", "swapped"])
def test_a_damaged_pack_is_named_and_no_older_state_is_used(make_cluster, minio, damage):
    cluster = make_cluster()
    a = cluster.add("a")
    sandbox = Sandbox(a)
    packs = []
    for thought in ("older", "newer"):
        sandbox.write("/dev/shm/thought", thought)
        a("suspend", sandbox.id)
        packs += cluster.packs().keys() - packs
    older, newer = packs
    whole = minio.read(newer)
    if damage == "missing":
        minio.client.delete_object(Bucket=minio.BUCKET, Key=newer)
    else:
        flipped = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
        minio.write(newer, {"flipped": flipped, "cut short": whole[:-53], "swapped": minio.read(older)}[damage])
    b = cluster.add("b")
    a("host", "drain")
    assert f"the pack {newer.split('/')[-2]} in the bucket is damaged" in sandbox.attempt("true").stderr
    assert sandbox.state == "suspended"
    minio.write(newer, whole)
    assert through(b, sandbox).sh("cat /dev/shm/thought") == "newer"


@pytest.mark.slow
def test_a_long_chain_starts_anew_and_the_bucket_is_empty_after_the_last_removal(make_cluster):
    cluster = make_cluster("--keep-unused", "2s")
    a = cluster.add("a")
    sandbox = Sandbox(a)
    for number in range(20):
        sandbox.write("/dev/shm/count", str(number))
        a("suspend", sandbox.id)
    snapshot = sandbox.snapshot()
    eventually(lambda: len(cluster.packs()) < 8)
    a("rm", sandbox.id)
    time.sleep(3)
    b = cluster.add("b")
    a("host", "drain")
    copy = Sandbox(b, "--template", snapshot)
    assert copy.sh("cat /dev/shm/count") == "19"
    b("snapshot", "rm", snapshot)
    b("rm", copy.id)
    eventually(lambda: not cluster.packs())


def test_a_dead_sandboxs_disk_leaves_a_drained_host(make_cluster):
    cluster = make_cluster()
    a = cluster.add("a")
    sandbox = Sandbox(a)
    sandbox.write("/root/file", "on the disk")
    a.crash()
    next(a.data.glob(f"sandboxes/{sandbox.id}/*/fake-guest.json")).unlink()
    a.serve()
    b = cluster.add("b")
    assert json.loads(a("host", "drain", "--json"))["left"] == []
    a.stop()
    shutil.rmtree(a.home)
    sandbox = through(b, sandbox)
    assert (sandbox.state, sandbox.inspect()["durable"]) == ("dead", True)
    b("resume", "--cold", sandbox.id)
    assert sandbox.sh("cat file") == "on the disk"


def test_an_outage_of_the_database_ends_no_lease_and_passes_for_no_drain(make_cluster):
    cluster = make_cluster("--host-lease", "6s")
    a = cluster.add("a")
    b = cluster.add("b")
    b("host", "drain")
    leased = a.request("POST", "/v1/sandboxes", {"lease_ms": 3000})[1]["id"]
    # New connections are refused at once, while b keeps the ones that it has.
    cluster.postgres.sql("postgres", f"ALTER DATABASE {cluster.database} ALLOW_CONNECTIONS false")
    cluster.postgres.sql(
        "postgres", f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE client_addr = '{a.address}'"
    )
    assert "cannot connect to the cluster's database" in b.attempt("host", "drain", "a").stderr
    time.sleep(4)
    cluster.postgres.sql("postgres", f"ALTER DATABASE {cluster.database} ALLOW_CONNECTIONS true")
    eventually(lambda: a.request("POST", f"/v1/sandboxes/{leased}/lease")[0] != 503)
    assert Sandbox(a, existing=leased).state == "running"


def test_a_host_that_is_declared_lost_within_its_lease_gives_up_its_guests(make_cluster):
    cluster = make_cluster("--host-lease", "12s")
    a = cluster.add("a")
    sandbox = Sandbox(a)
    # What another host would do after a jump of the database's clock.
    cluster.sql("UPDATE sandboxes SET host = 'another', revision = revision + 1; UPDATE hosts SET is_lost = true")
    eventually(lambda: not fake_guest_of(a, sandbox), 10)


def test_checkpoints_are_taken_of_a_sandbox_that_is_never_awake_for_a_whole_interval(make_cluster):
    a = make_cluster().add("a")
    sandbox = Sandbox(a, "--checkpoint-every", "4s")
    a("suspend", sandbox.id)
    time.sleep(4)
    a("resume", sandbox.id)
    eventually(lambda: a("snapshot", "ls", "-q"), 3)


def test_a_project_gets_no_audit_record_of_an_earlier_one_with_its_name(make_cluster):
    cluster = make_cluster("--host-lease", "3s")
    a, b = cluster.add("a"), cluster.add("b")
    a("project", "create", "team")
    b.crash()
    # What a crash leaves of the last five seconds.
    (b.home / "audit/team").mkdir(exist_ok=True)
    (b.home / "audit/team/project.jsonl").write_text('{"time": "2026-01-01T00:00:00.000Z", "kind": "secret"}\n')
    a("project", "rm", "team")
    a("project", "create", "team")
    b.serve()
    stored = "SELECT project FROM audit_logs WHERE project LIKE '%team%' ORDER BY seq DESC LIMIT 1"
    eventually(lambda: cluster.sql(stored).startswith(".team-") and not list(b.home.glob("audit/*team*/*.jsonl")))
    assert "2026-01-01" not in b("audit", "--project", "team", "--json")
