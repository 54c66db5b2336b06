"""A volume follows its writer between hosts, and has one writer in the whole cluster."""

import json
import shutil

import pytest

from support import Sandbox, eventually, on_each, stopped, through

WRITE, READ = ("--volume", "data:/data"), ("--volume", "data:/data:ro")


def only_on(host, *others):
    """Leaves what runs on `host` alone, and moves the rest there."""
    host("host", "undrain")
    for other in others:
        other("host", "drain")


def test_a_volume_follows_its_writer_and_readers_elsewhere_see_its_latest_content(make_cluster):
    cluster = make_cluster("--max-running", "2")
    a = cluster.add("a")
    a("volume", "create", "data", "--size", "16M")
    b = cluster.add("b")
    results = on_each([a, b, a, b], lambda host: host.attempt("create", *WRITE))
    (made,) = [result.stdout.strip() for result in results if result.returncode == 0]
    assert all(made in result.stdout + result.stderr for result in results)
    writer = Sandbox(a, existing=made)
    writer.write("/data/note", "first")
    # The writer's host has room for one reader at most.
    readers = [Sandbox(b, *READ) for _ in range(2)]
    writer.write("/data/note", "second")
    readers.append(Sandbox(b, *READ))
    assert {reader.inspect()["host"] for reader in readers} == {"a", "b"}
    assert [reader.read("/data/note") for reader in readers] == ["first", "first", "second"]
    a("rm", *(reader.id for reader in readers[1:]))

    writer.write("/data/note", "third")
    only_on(b, a)
    a.stop()
    shutil.rmtree(a.home)
    writer, reader = through(b, writer), through(b, readers[0])
    assert [sandbox.read("/data/note") for sandbox in (writer, reader)] == ["third", "first"]
    writer.write("/data/note", "fourth")
    b("suspend", writer.id)
    b("rm", writer.id)
    assert Sandbox(b, *WRITE).read("/data/note") == "fourth"


@pytest.mark.parametrize("host_returns", [True, pytest.param(False, marks=pytest.mark.cluster_lane)])
def test_the_writer_on_a_lost_host_is_fenced_and_only_a_user_gives_up_what_it_wrote(make_cluster, host_returns):
    cluster = make_cluster("--host-lease", "4s")
    a = cluster.add("a")
    a("volume", "create", "data", "--size", "16M")
    writer = Sandbox(a, *WRITE, "--ttl", "8s", "--on-deadline", "remove")
    writer.write("/data/note", "saved")
    a("rm", Sandbox(a, *READ).id)
    writer.write("/data/note", "only on a")
    b = cluster.add("b")
    writer = through(b, writer)

    with stopped(a.daemon.pid):
        eventually(lambda: json.loads(b("ls", "--json"))[0]["state"] == "dead")
        assert writer.inspect()["lifetime"]["on_deadline"] == "suspend"
        assert writer.id in b.attempt("create", *WRITE).stderr
        assert "out of touch" in b.attempt("create", *READ).stderr
        if not host_returns:
            b("rm", writer.id)
            assert "was lost" in json.loads(b("volume", "inspect", "data"))["damage"]
            heir = Sandbox(b, *WRITE)
            assert heir.read("/data/note") == "saved"
            heir.write("/data/note", "by the heir")
    if host_returns:
        eventually(lambda: writer.inspect()["durable"])
    else:
        eventually(lambda: not (a.data / "sandboxes" / writer.id).exists())
    b.remove_sandboxes()
    assert Sandbox(b, *READ).read("/data/note") == ("only on a" if host_returns else "by the heir")


@pytest.mark.cluster_lane
@pytest.mark.parametrize("is_in_bucket", [True, False])
def test_a_host_that_is_lost_during_a_detach_takes_nothing_with_it(make_cluster, is_in_bucket):
    cluster = make_cluster("--host-lease", "4s")
    a = cluster.add("a")
    a("volume", "create", "data", "--size", "16M")
    writer = Sandbox(a, *WRITE)
    writer.write("/data/note", "written")
    if is_in_bucket:
        a("suspend", writer.id)
    with stopped(cluster.minio.process.pid), a.popen("rm", writer.id) as removal:
        eventually(lambda: cluster.sql("SELECT state FROM sandboxes") == "removing")
        a.crash()
        removal.kill()
    b = cluster.add("b")
    if not is_in_bucket:
        eventually(lambda: through(b, writer).state == "dead")
        assert "is dead" in through(b, writer).attempt("true").stderr
        a.serve()
        eventually(lambda: b.attempt("rm", writer.id).returncode == 0)
    eventually(lambda: b("ls", "-q") == "", 120)
    assert Sandbox(b, *READ).read("/data/note") == "written"


@pytest.mark.cluster_lane
def test_the_bucket_has_each_layer_once_and_keeps_only_what_is_used(make_cluster, tmp_path):
    cluster = make_cluster("--keep-unused", "2s")
    a = cluster.add("a")

    def stored_files():
        return int(cluster.sql("SELECT count(*) FROM artifacts WHERE id LIKE 'file-%-default' OR id LIKE 'vol%'"))

    for name, source in [("lower", "scratch"), ("left", "lower"), ("right", "lower")]:
        a("template", "build", "-t", name, "-f", "-", tmp_path, input=f"FROM {source}\nCOPY <<E /{name}\n{name}\nE\n")
    a("volume", "create", "data", "--size", "16M")
    assert stored_files() == 4
    a("template", "rm", "lower", "left")
    a("volume", "rm", "data")
    eventually(lambda: stored_files() == 2)
    b = cluster.add("b")
    only_on(b, a)
    assert len(list(Sandbox(b, "--template", "right").machine.glob("layer*"))) == 1
