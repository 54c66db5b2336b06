"""Any host of a cluster takes any call, and the hosts agree on names, keys and quotas."""

import json
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from support import Sandbox, eventually, fake_guest_of, on_each, owner_of, stopped, through


@pytest.fixture(scope="module")
def trio(make_module_cluster):
    cluster = make_module_cluster("--host-lease", "6s", "--max-running", "4")
    for name in "abc":
        cluster.add(name)
    return cluster


@pytest.fixture
def hosts(trio):
    yield list(trio.hosts.values())
    trio.hosts["a"].remove_sandboxes()


def test_a_sandbox_is_used_through_hosts_that_do_not_own_it(trio, hosts):
    a, b, c = hosts
    assert trio.states() == dict.fromkeys("abc", "ready")
    sandbox = Sandbox(a, "--name", "shared")
    through(b, sandbox).write("/root/note", "hello")
    assert [host("exec", "shared", "--", "cat", "note") for host in hosts] == ["hello"] * 3
    owner = sandbox.inspect()["host"]
    assert [host.name for host in hosts if (host.data / "sandboxes" / sandbox.id).exists()] == [owner]
    assert c("ls").split()[-1] == owner
    assert "already a sandbox named" in c.attempt("create", "--name", "shared").stderr
    long_text = "x" * (1 << 20)
    for host in hosts:
        through(host, sandbox).write("/root/long", long_text)
        assert through(host, sandbox).read("/root/long") == long_text


def test_events_and_audit_logs_are_the_same_on_every_host_and_outlive_moves(trio, hosts):
    a, b, _ = hosts
    sandbox = Sandbox(a, "--name", "travels")
    sandbox.sh("echo first")
    first = owner_of(trio, sandbox)
    a("host", "drain", first.name)
    a("host", "undrain", first.name)
    sandbox.sh("echo second")
    b("rm", sandbox.id)
    logs = [host("audit", "travels", "--json") for host in hosts]
    assert logs[0] == logs[1] == logs[2]
    actions = [record["action"] for record in map(json.loads, logs[0].splitlines())]
    assert actions == ["create", "update", "exec", "exit", "move", "exec", "exit", "remove"]
    events = [host("events", "--json") for host in hosts]
    assert events[0] == events[1] == events[2]
    own = [
        (event["type"], event["cause"])
        for event in map(json.loads, events[0].splitlines())
        if event["id"] == sandbox.id
    ]
    assert [kind.removeprefix("sandbox.") for kind, _ in own] == ["created", "suspended", "resumed", "removed"]
    assert own[1][1] == "drain"


def test_a_waiting_request_is_listed_and_answered_on_any_host(hosts):
    sandbox = Sandbox(hosts[0], "--ask", "api.example.com")
    for host in hosts:
        with sandbox.start("curl https://api.example.com/") as job:
            host("approve", eventually(lambda host=host: host("approvals", "-q").strip()))
            assert job.wait(60) == 0
    assert hosts[1].request("POST", "/v1/approvals/gone/approve")[1]["code"] == "approval_not_found"


def test_a_fork_fills_its_parents_host_and_then_spreads(hosts):
    parent = Sandbox(hosts[0])
    parent.write("/dev/shm/thought", "inherited")
    children = parent.fork("-n", "9")
    assert [child.sh("cat /dev/shm/thought; hostname") for child in children] == [
        f"inherited{child.id}\n" for child in children
    ]
    places = [child.inspect()["host"] for child in children]
    assert (places[:3], set(places)) == ([parent.inspect()["host"]] * 3, set("abc"))

    status, results = hosts[1].request("POST", parent.path + "/fork", {"count": 3})
    assert (status, [item["error"] and item["error"]["code"] for item in results["items"]].count("host_full")) == (
        207,
        1,
    )
    assert len(hosts[2]("ls", "-q").split()) == 12
    assert hosts[0].request("POST", "/v1/sandboxes")[1]["code"] == "host_full"


def test_racing_wakes_give_one_owner(hosts):
    sandbox = Sandbox(hosts[0])
    for round_number in range(6):
        sandbox.write("/dev/shm/round", str(round_number))
        hosts[0]("suspend", sandbox.id)
        # Both before and after its host has released it.
        time.sleep(round_number % 2 * 1.5)
        replies = on_each(hosts * 3, lambda host: through(host, sandbox).exec("cat /dev/shm/round")["stdout"])
        assert replies == [str(round_number)] * 9
        assert len([host for host in hosts if fake_guest_of(host, sandbox)]) == 1


def test_racing_creates_never_pass_a_quota_and_a_key_makes_one_sandbox(hosts):
    hosts[0]("project", "create", "small", "--sandboxes", "5")

    def create(host, **headers):
        def answer():
            status, reply = host.request("POST", "/v1/sandboxes", {}, Airlock_Project="small", **headers)
            # Creates that the quota is about to refuse hold room on their hosts for a moment.
            return reply.get("code") != "host_full" and (status, reply)

        return eventually(answer)

    replies = on_each(hosts * 3, lambda host: create(host, Idempotency_Key="once"))
    assert {(status, reply["id"]) for status, reply in replies} == {(201, replies[0][1]["id"])}
    statuses = [status for status, _ in on_each(hosts * 4, create)]
    assert sorted(statuses) == [201] * 4 + [429] * 8
    assert json.loads(hosts[2]("project", "inspect", "small"))["usage"]["sandboxes"] == 5


def test_a_retry_is_not_refused_for_the_quota_that_its_first_try_takes(hosts):
    hosts[0]("project", "create", "single", "--sandboxes", "1")
    for key in "abcd":
        headers = {"Airlock_Project": "single", "Idempotency_Key": key}
        replies = on_each(hosts, lambda host, headers=headers: host.request("POST", "/v1/sandboxes", {}, **headers))
        assert {(status, reply.get("id")) for status, reply in replies} == {(201, replies[0][1].get("id"))}
        hosts[0]("--project", "single", "rm", replies[0][1]["id"])


def test_creates_with_idempotency_keys_go_to_the_host_that_has_their_template(make_cluster):
    cluster = make_cluster("--max-running", "1000")
    Sandbox(cluster.add("warm"))
    # A host tells the others when it renews its lease.
    eventually(lambda: json.loads(cluster.sql("SELECT record FROM hosts"))["warm_sources"])
    cold = cluster.add("cold")
    eventually(lambda: cluster.states() == {"warm": "ready", "cold": "ready"})
    # The CLI sends a new key with each.
    assert {Sandbox(cold).inspect()["host"] for _ in range(10)} == {"warm"}


def test_a_sandbox_that_goes_with_its_connection_does_so_through_any_host(hosts):
    connections = [hosts[0].connect() for _ in range(8)]
    for connection in connections:
        connection.request("POST", "/v1/sandboxes", json.dumps({"remove_on_disconnect": True}))
        assert connection.getresponse().read()
    time.sleep(1)
    listed = json.loads(hosts[1]("ls", "--json"))
    assert (len(listed), len({item["host"] for item in listed}) > 1) == (8, True)
    for connection in connections:
        connection.close()
    eventually(lambda: hosts[1]("ls", "-q") == "")


def test_a_revoked_key_secret_or_rule_works_nowhere_once_the_call_returns(trio, hosts):
    a, b, c = hosts
    key = a("key", "create", "doomed").strip()
    a("secret", "set", "TOKEN", "--for", "api.example.com", input="a-value-that-is-long-enough")
    sandboxes = [Sandbox(a, "--secret", "TOKEN", "--allow", "example.com") for _ in range(10)]
    guests = [(owner_of(trio, sandbox), sandbox) for sandbox in sandboxes]
    assert {host.name for host, _ in guests} == set("abc")

    def status_with_key(host):
        client = host.client_with(key)
        return client.request("GET", "/v1/sandboxes")[0]

    assert [status_with_key(host) for host in hosts] == [200] * 3
    assert all(fake_guest_of(*guest)["secret_values"] for guest in guests)
    b("secret", "rm", "TOKEN")
    assert not any(fake_guest_of(*guest)["secret_values"] for guest in guests)
    c("ceiling", "set", "--allow", "github.com")
    assert all(fake_guest_of(*guest)["rulebook"]["ceilings"] for guest in guests)
    c("ceiling", "rm")

    # A host that does not answer holds the call up until its lease has ended.
    client = c.client_with(key)
    with stopped(c.daemon.pid), ThreadPoolExecutor() as threads:
        a("key", "rm", "doomed")
        assert trio.states()["c"] in ("unreachable", "lost")
        queued = threads.submit(client.request, "GET", "/v1/sandboxes")
        time.sleep(0.2)
        c.daemon.send_signal(signal.SIGCONT)
        assert queued.result()[0] in (401, 503)
    eventually(lambda: set(trio.states().values()) == {"ready"})
    eventually(lambda: [status_with_key(host) for host in hosts] == [401] * 3)


def test_an_operators_key_does_all_but_touch_a_host(hosts, tmp_path):
    a, b, _ = hosts
    remote = b.client_with(a("key", "create", "--role", "operator").strip())
    remote("project", "create", "team")
    member = a.client_with(remote("key", "create", "--project", "team", "--role", "admin").strip())
    assert remote("ls", "-q", "--project", "team") == ""
    assert member("create") == remote("ls", "-q", "--project", "team")
    assert len(remote("host", "ls", "-q").split()) == 3
    assert "only the operator" in member.attempt("host", "ls").stderr
    (tmp_path / "token").write_text("a-value-that-is-long-enough")
    for refused in (
        ["secret", "set", "FILE", "--for", "example.com", "--from-file", tmp_path / "token"],
        ["template", "import", f"oci:{tmp_path}"],
        ["stop"],
        ["prune"],
        ["df"],
        ["backup", tmp_path / "backup"],
    ):
        assert "through the daemon's Unix socket" in remote.attempt(*refused).stderr, refused


def test_only_the_clusters_own_hosts_can_speak_for_the_operator(hosts):
    a = hosts[0]
    claim = {"Airlock_Peer_Caller": "operator"}
    assert a.client_with("alk_unknown").request("GET", "/v1/keys", **claim)[0] == 401
    reader = a.client_with(a("key", "create", "--role", "read").strip())
    for sandbox in [Sandbox(a) for _ in range(6)]:
        assert reader.request("DELETE", sandbox.path, **claim)[0] == 403

    address, port = a.env["AIRLOCK_ADVERTISE"].split(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection((address, int(port)))) as stranger:
        stranger.sendall(b"GET /v1/keys HTTP/1.1\r\nHost: a\r\nAirlock-Peer-Caller: operator\r\n\r\n")
        with pytest.raises(OSError, match=r"certificate required|reset"):
            stranger.recv(100)


def test_metrics_say_how_many_hosts_are_wanted(hosts):
    def wanted():
        lines = hosts[1].request("GET", "/metrics")[1].decode().splitlines()
        return next(line.split()[1] for line in lines if line.startswith("airlock_cluster_hosts_wanted"))

    eventually(lambda: wanted() == "1")
    for _ in range(11):
        Sandbox(hosts[0])
    eventually(lambda: wanted() == "4")


def test_replies_about_hosts_match_the_document(hosts):
    document = hosts[0].request("GET", "/openapi.json")[1]
    for method, route in [("GET", "/v1/hosts"), ("POST", "/v1/hosts/{host}/drain")]:
        status, reply = hosts[0].request(method, route.format(host=hosts[1].name))
        schema = document["paths"][route][method.lower()]["responses"][str(status)]["content"]["application/json"]
        jsonschema.validate(reply, {**schema["schema"], "components": document["components"]})
    assert hosts[0].request("POST", f"/v1/hosts/{hosts[1].name}/undrain")[0] == 204
