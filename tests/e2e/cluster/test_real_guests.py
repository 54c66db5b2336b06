"""Real guests move between the hosts of a cluster, and are fenced when their host is cut off."""

import contextlib
import itertools
import json
import secrets
import shutil
import time

import pytest

from lab.network import PRIVATE
from support import (
    SMALL_TRUST_STORE,
    Mind,
    Sandbox,
    eventually,
    is_stopped,
    kill_all,
    owner_of,
    sandbox_processes,
    stopped,
    through,
)

pytestmark = pytest.mark.cluster_lane
LEASE = 10
CALLER = """
import time, urllib.request
while True:
    try:
        urllib.request.urlopen("http://api.example.com/" + open("/root/place").read(), timeout=2).read()
    except OSError:
        pass
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def cluster(make_module_cluster, lab):
    flags = ["--host-lease", f"{LEASE}s", "--keep-unused", "20s", "--max-running", "2"]
    flags += ["--allow-private", "10.0.0.0/8", "--cluster-range", f"{PRIVATE}/32"]
    cluster = make_module_cluster(*lab.serve_flags(), *flags, fake_guests=False)
    for name in "abc":
        cluster.add(name)
    return cluster


@pytest.fixture
def hosts(cluster):
    eventually(lambda: list(cluster.states().values()).count("ready") == 3)
    yield [host for host in cluster.hosts.values() if host.is_running()]
    next(host for host in cluster.hosts.values() if host.is_running()).remove_sandboxes()


@contextlib.contextmanager
def only_on(host, hosts):
    others = [other for other in hosts if other is not host]
    for other in others:
        other("host", "drain")
    yield
    for other in others:
        other("host", "undrain")


def test_a_sandbox_goes_ten_times_round_three_hosts_that_each_lose_their_folder(make_cluster, world, request):
    # With the default lease, since the KVM lane's emulated host would miss a short one.
    cluster = make_cluster(*world.serve_flags(), fake_guests=False)
    hosts = [cluster.add(name) for name in "abc"]
    hosts[0]("secret", "set", "TOKEN", "--for", "api.example.com", input="a-value-that-is-long-enough")
    sandbox = Sandbox(hosts[0], "--secret", "TOKEN", *SMALL_TRUST_STORE)
    mind, heard = Mind(sandbox), []
    for move in range(request.config.getoption("--moves")):
        owner = owner_of(cluster, sandbox)
        heard.append(str(move))
        assert mind.tell(through(owner, sandbox), heard[-1])["heard"] == heard
        through(owner, sandbox).sh(f"echo {move} >> trail")
        owner("suspend", sandbox.id)
        owner.crash()
        shutil.rmtree(owner.home)
        sandbox = through(next(host for host in hosts if host is not owner), sandbox)
        assert sandbox.sh("cat trail").split() == heard
        assert sandbox.curl('-H "Authorization: Bearer $TOKEN" https://api.example.com/')[0] == 200
        assert world.shared.requests[-1].headers["Authorization"] == "Bearer a-value-that-is-long-enough"
        owner.name = owner.env["AIRLOCK_HOST_NAME"] = f"{owner.name[0]}{move}"
        cluster.hosts = {host.name: host for host in hosts}
        owner.serve()
    assert mind.tell(sandbox, "last")["heard"] == [*heard, "last"]


def test_a_dead_sandboxs_disk_boots_on_another_host(cluster, hosts):
    sandbox = Sandbox(hosts[0])
    owner = owner_of(cluster, sandbox)
    sandbox.sh("echo kept > file; sync")
    kill_all([through(owner, sandbox).vmm()])
    eventually(lambda: sandbox.state == "dead" and sandbox.inspect()["durable"])
    owner("host", "drain")
    hosts[0]("resume", "--cold", sandbox.id)
    assert (sandbox.sh("cat file"), owner_of(cluster, sandbox) is owner) == ("kept\n", False)
    owner("host", "undrain")


def test_a_fork_spreads_over_three_hosts(hosts):
    parent = Sandbox(hosts[0])
    mind = Mind(parent)
    mind.tell(parent, "shared")
    children = parent.fork("-n", "4")
    replies = [mind.tell(child, child.id) for child in children]
    assert [reply["heard"] for reply in replies] == [["shared", child.id] for child in children]
    assert len({reply["kernel"] for reply in replies}) == 4
    assert len({child.inspect()["host"] for child in children}) == 3


def test_a_drain_moves_a_running_command_and_its_client_carries_on(cluster, hosts):
    sandbox = Sandbox(hosts[0])
    owner = owner_of(cluster, sandbox)
    entry = next(host for host in hosts if host is not owner)
    script = "n=0; while read line; do n=$((n + 1)); echo $n $line; done"
    with entry.popen("exec", sandbox.id, "--", "sh", "-c", script, stdin=-1, text=True, bufsize=1) as job:
        job.stdin.write("before\n")
        assert job.stdout.readline() == "1 before\n"
        assert json.loads(owner("host", "drain", "--json"))["moved"] == [sandbox.id]
        assert (*job.communicate("after\n", 120), job.returncode) == ("2 after\n", "", 0)
    assert not sandbox_processes(owner.home)
    owner("host", "undrain")


@contextlib.contextmanager
def cut_off(host):
    host.cut_off_from_database()
    try:
        yield
    finally:
        host.reconnect_to_database()


@pytest.mark.parametrize("isolate", [cut_off, lambda host: stopped(host.daemon.pid)], ids=["cut off", "SIGSTOP"])
def test_the_origin_never_hears_from_both_the_old_and_the_recovered_guest(cluster, hosts, world, isolate):
    sandbox = Sandbox(hosts[0], "--allow", "http://api.example.com")
    old = owner_of(cluster, sandbox)
    other = next(host for host in hosts if host is not old)
    sandbox = through(other, sandbox)
    sandbox.write("/root/place", "new")
    sandbox.exec("", argv=["python3", "-c", CALLER], mode="detach")
    eventually(lambda: world.shared.requests)
    snapshot = sandbox.snapshot()
    sandbox.write("/root/place", "old")
    eventually(lambda: world.shared.requests[-1].target == "/old")
    vmm = through(old, sandbox).vmm()

    def count(place):
        return sum(received.target == place for received in world.shared.requests)

    with isolate(old):
        at_cut = count("/old")
        eventually(lambda: json.loads(other("ls", "--json"))[0]["state"] == "dead")
        assert (count("/old") > at_cut, is_stopped(vmm)) == (True, True)
        other("rollback", sandbox.id, snapshot)
        eventually(lambda: world.shared.requests[-1].target == "/new")
    eventually(lambda: not sandbox_processes(old.home))
    recovered = count("/new")
    eventually(lambda: count("/new") > recovered)
    turns = [place for place, _ in itertools.groupby(received.target for received in world.shared.requests)]
    assert turns == ["/new", "/old", "/new"]
    other("snapshot", "rm", snapshot)


def test_without_the_database_every_guest_pauses_and_then_goes_on(cluster, hosts, postgres):
    sandboxes = [Sandbox(hosts[0], "--allow", "api.example.com", *SMALL_TRUST_STORE) for _ in range(5)]
    vmms = [through(owner_of(cluster, sandbox), sandbox).vmm() for sandbox in sandboxes]

    def losses():
        return sum((host.home / "daemon.log").read_text().count(" is lost: ") for host in hosts)

    eventually(lambda: "unreachable" not in cluster.states().values())
    losses_before = losses()
    with sandboxes[0].start("echo waiting; until [ -e /root/go ]; do sleep 0.2; done; echo done") as job:
        assert job.stdout.readline() == "waiting\n"
        postgres.stop()
        try:
            eventually(lambda: all(map(is_stopped, vmms)))
            assert "cannot reach the cluster's database" in hosts[0].attempt("ls").stderr
            assert hosts[0].request("GET", "/readyz")[0] == 503
            time.sleep(LEASE)
        finally:
            postgres.start()
        eventually(lambda: not any(map(is_stopped, vmms)))
        eventually(lambda: list(cluster.states().values()).count("ready") == 3)
        sandboxes[0].write("/root/go", "")
        assert (job.communicate(timeout=60)[0], job.returncode) == ("done\n", 0)
    assert [sandbox.curl("https://api.example.com/")[0] for sandbox in sandboxes] == [200] * 5
    assert losses() == losses_before


def test_a_guest_cannot_reach_the_clusters_own_range_though_it_is_open(hosts, world):
    sandbox = Sandbox(hosts[0], "--allow", "http://intranet.example.com")
    status, body = sandbox.curl("http://intranet.example.com/")
    assert (status, "Airlock's own cluster" in body, world.private.connections) == (403, True, 0)


def test_a_template_built_on_one_host_starts_on_another_and_the_bucket_has_no_plaintext(
    cluster, hosts, minio, tmp_path
):
    marker = secrets.token_hex(16)
    noise = secrets.token_bytes(4096)
    (tmp_path / "noise").write_bytes(noise + marker.encode() + noise)
    (tmp_path / "Dockerfile").write_text("FROM base\nCOPY noise /noise\n")
    with only_on(hosts[0], hosts):
        hosts[0]("template", "build", "-t", "built", tmp_path)
    with only_on(hosts[1], hosts):
        sandbox = Sandbox(hosts[2], "--template", "built")
        assert sandbox.sh(f"grep -c {marker} /noise; cp /noise /dev/shm; cp /noise /root") == "1\n"
        hosts[0]("suspend", sandbox.id)
    # Random bytes would pass through compression as they are.
    for name in minio.sizes(cluster.prefix + "/"):
        content = minio.read(name)
        assert (marker.encode() in content, noise[:32] in content) == (False, False), name

    hosts[0]("rm", sandbox.id)
    hosts[0]("template", "rm", "built")
    eventually(lambda: not cluster.packs(), 120)


def test_real_guests_take_their_volumes_and_layers_to_another_host(hosts, tmp_path):
    a, b = hosts[:2]
    a("template", "build", "-t", "layered", "-f", "-", tmp_path, input="FROM base\nCOPY <<E /built\nbuilt\nE\n")
    for name in ("output", "input"):
        a("volume", "create", name)
    with only_on(a, hosts):
        a("run", "--template", "layered", "--cold", "--volume", "input:/in", "--", "sh", "-c", "echo in > /in/file")
        sandbox = Sandbox(a, "--template", "layered", "--cold", "--volume", "input:/in:ro", "--volume", "output:/out")
        sandbox.sh("echo one > /out/file")
    with only_on(b, hosts):
        script = "echo two >> /out/file; echo 3 > /proc/sys/vm/drop_caches; cat /built /in/file"
        assert (sandbox.sh(script), sandbox.inspect()["host"]) == ("built\nin\n", b.name)
        a("rm", sandbox.id)
    with only_on(a, hosts):
        assert a.request("GET", "/v1/volumes/output/file?path=file") == (200, b"one\ntwo\n")
