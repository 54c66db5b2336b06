"""The Helm chart and the container image, on a real Kubernetes with two nodes. Each test goes on from the last."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from lab.airlock import ROOT, Airlock
from lab.cluster import host_states
from lab.kubernetes import CONTROL_PLANE, NODE_RANGE, POD_RANGE, SERVICE_RANGE, Kubernetes, add_file_to_image
from lab.manual import commands_for
from lab.network import DNS
from support import SMALL_TRUST_STORE, Mind, Sandbox, eventually, through

pytestmark = pytest.mark.kubernetes
CHART = ROOT / "packaging/helm"
VALUE = "a-value-that-is-long-enough"


@pytest.fixture(scope="module")
def kubernetes(lab, tmp_path_factory):
    """Its nodes have the image as localhost/airlock:latest, and as another release with the tag next."""
    cluster = Kubernetes(lab.network, tmp_path_factory.mktemp("kubernetes"))
    try:
        image = shutil.copytree(ROOT / "build/container-image", cluster.folder / "image", copy_function=os.link)
        (cluster.folder / "release-id").write_text("next")
        add_file_to_image(f"{image}:latest", "/container/release-id", cluster.folder / "release-id", "next")
        cluster.add_image("airlock", image)
        shutil.rmtree(image)
        cluster.start()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="module")
def hosts(kubernetes, lab, postgres, minio, tmp_path_factory):
    """Installs the chart as docs/kubernetes.md says, and gives a client of each node, with an operator's key."""
    folder = tmp_path_factory.mktemp("operator")
    values = {
        "image": "localhost/airlock:latest",
        "imagePullPolicy": "Never",
        "bucket": {"url": "s3://airlock/kubernetes", "endpoint": f"http://{CONTROL_PLANE}:{minio.port}"},
        "clusterRanges": [POD_RANGE, SERVICE_RANGE, NODE_RANGE],
        "holder": {"image": "localhost/busybox:latest", "resources": {"requests": {"memory": "2Gi"}}},
        "settings": {"dns": [DNS], "upstream_ca": "/etc/airlock/files/lab.pem", "host_lease": "20s", "pool": 0},
        "files": {"lab.pem": lab.authority.root.read_text()},
        "ingress": {"enabled": True, "host": "airlock.test", "previewDomain": "preview.test"},
    }
    (folder / "values.yaml").write_text(json.dumps(values))
    (folder / "packaging").symlink_to(ROOT / "packaging")
    operator = Airlock(folder / "home")
    operator.env = kubernetes.env | minio.variables
    operator.env["DATABASE_URL"] = postgres.url(postgres.new_database(), CONTROL_PLANE)
    output = operator.run_script(commands_for(__file__, "helm install"), folder)
    assert "GNU/Linux" in output

    clients = {name: Airlock(folder / name) for name in kubernetes.nodes}
    for name, client in clients.items():
        client.env["AIRLOCK_URL"] = f"http://{kubernetes.nodes[name].address}:7700"
        client.env |= {"AIRLOCK_API_KEY": output.split()[-1], "XDG_CACHE_HOME": str(folder / "cache")}
    clients["node1"]("secret", "set", "TOKEN", "--for", "api.example.com", input=VALUE)
    return clients


def sandbox_on(name, hosts):
    others = set(hosts) - {name}
    for other in others:
        hosts[name]("host", "drain", other)
    sandbox = Sandbox(hosts[name], "--secret", "TOKEN", *SMALL_TRUST_STORE)
    for other in others:
        hosts[name]("host", "undrain", other)
    assert sandbox.inspect()["host"] == name
    return sandbox


def pids_on(node, program):
    cgroup = f"airlock-test-{os.getpid()}/{node}/"
    found = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            if cgroup in Path(f"/proc/{pid}/cgroup").read_text() and program in Path(f"/proc/{pid}/comm").read_text():
                found.add(pid)
        except OSError:
            continue
    return found


def reaches_the_origin(sandbox, world):
    status = sandbox.curl('-H "Authorization: Bearer $TOKEN" https://api.example.com/')[0]
    return status == 200 and world.shared.requests[-1].headers["Authorization"] == f"Bearer {VALUE}"


def pods(kubernetes, component):
    items = json.loads(kubernetes.kubectl("get", "pods", f"-lapp.kubernetes.io/component={component}", "-ojson"))
    return {item["metadata"]["name"] for item in items["items"]}


def test_an_install_gives_two_hosts_behind_the_service(kubernetes, hosts):
    assert host_states(hosts["node1"]) == {"node1": "ready", "node2": "ready"}
    address = kubernetes.kubectl("get", "service/airlock", "-ojsonpath={.spec.clusterIP}")
    call = ["wget", "-qO-", f"http://{address}:7700/readyz"]
    assert json.loads(kubernetes.kubectl("exec", "deployment/airlock-holder", "--", *call)) == {"status": "ok"}
    names = kubernetes.kubectl("get", "ingress/airlock", "-ojsonpath={.spec.rules[*].host}")
    assert names == "airlock.test *.preview.test"
    # The API server checks the autoscaler's form. Nothing in the lab serves its metric.
    kubernetes.helm("upgrade", "airlock", CHART, "--reuse-values", "--set=autoscaling.enabled=true")
    assert "airlock_cluster_hosts_wanted" in kubernetes.kubectl("get", "hpa/airlock-holder", "-ojson")
    assert kubernetes.kubectl("get", "deployment/airlock-holder", "-ojsonpath={.spec.replicas}") == "2"
    kubernetes.helm("rollback", "airlock", "--wait")


def test_an_upgrade_keeps_each_vmm_and_its_shim_can_still_start_a_gateway(kubernetes, hosts, world):
    sandbox = sandbox_on("node1", hosts)
    mind, vmms = Mind(sandbox), pids_on("node1", "qemu")
    daemons, holders = pods(kubernetes, "daemon"), pods(kubernetes, "holder")
    mind.tell(sandbox, "before")
    kubernetes.helm("upgrade", "airlock", CHART, "--reuse-values", "--set=image=localhost/airlock:next")
    kubernetes.kubectl("rollout", "status", "daemonset/airlock", "--timeout=600s")

    assert (pods(kubernetes, "daemon") & daemons, pods(kubernetes, "holder")) == (set(), holders)
    assert (pids_on("node1", "qemu"), len(vmms)) == (vmms, 1)
    assert mind.tell(sandbox, "after")["heard"] == ["before", "after"]
    assert reaches_the_origin(sandbox, world)
    (gateway,) = pids_on("node1", "airlock-gateway")
    os.kill(gateway, signal.SIGKILL)
    eventually(lambda: pids_on("node1", "airlock-gateway") - {gateway} and reaches_the_origin(sandbox, world))
    # The old release stays only where a sandbox uses it.
    releases = [len(list(node.folder.glob("var/lib/airlock/releases/*"))) for node in kubernetes.nodes.values()]
    assert releases == [2, 1]
    hosts["node1"]("rm", sandbox.id)


def test_kubectl_drain_moves_every_sandbox(kubernetes, hosts, world):
    first = sandbox_on("node1", hosts)
    mind = Mind(first)
    mind.tell(first, "before")
    sandboxes = [first, *first.fork()]
    assert len(pids_on("node1", "qemu")) == 2
    kubernetes.kubectl("drain", "node1", "--ignore-daemonsets", "--timeout=600s")

    assert (pids_on("node1", "qemu"), host_states(hosts["node2"])["node1"]) == (set(), "draining")
    for sandbox in sandboxes:
        assert (sandbox.state, sandbox.inspect()["host"]) == ("running", "node2")
        assert mind.tell(sandbox, "after")["heard"] == ["before", "after"]
        assert reaches_the_origin(sandbox, world)
        hosts["node2"]("rm", sandbox.id)
    kubernetes.kubectl("uncordon", "node1")
    eventually(lambda: host_states(hosts["node2"])["node1"] == "ready")


def test_a_killed_nodes_suspended_sandboxes_wake_on_the_other(kubernetes, hosts, world):
    suspended = sandbox_on("node1", hosts)
    mind = Mind(suspended)
    mind.tell(suspended, "before")
    (running,) = suspended.fork()
    hosts["node1"]("suspend", suspended.id)
    kubernetes.nodes["node1"].kill()

    suspended, running = through(hosts["node2"], suspended), through(hosts["node2"], running)
    assert mind.tell(suspended, "after")["heard"] == ["before", "after"]
    assert (suspended.inspect()["host"], reaches_the_origin(suspended, world)) == ("node2", True)
    eventually(lambda: running.state == "dead", 120)
    assert host_states(hosts["node2"]) == {"node1": "lost", "node2": "ready"}
