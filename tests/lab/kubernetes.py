"""A real Kubernetes with two nodes, each in namespaces of its own. It needs root, and scripts/download-kubernetes.

No resource limit is enforced in it, since the nodes are given no cgroup controllers.
"""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from lab.airlock import ROOT
from lab.network import HOST, Network, run_ip

TOOLS = ROOT / "build/kubernetes"
CONTROL_PLANE = "198.19.0.1"
NODE_RANGE, POD_RANGE, SERVICE_RANGE = "198.19.0.0/24", "10.244.0.0/16", "10.96.0.0/24"
_PATH = f"{TOOLS}/conda/bin:{TOOLS}/debian/usr/bin:{TOOLS}/debian/usr/sbin:/usr/sbin:/usr/bin"
_CONTAINERD = f"""
version = 2
disabled_plugins = [
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.internal.v1.opt",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:pause"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{TOOLS}/debian/usr/lib/cni", conf_dir = "/run/cni" }}
"""


def _run(*command: str | Path, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def add_file_to_image(image: str, path: str, source: Path, tag: str) -> None:
    """`image` is an OCI folder and a tag, and the result gets another tag in that folder."""
    _run("umoci", "insert", "--image", image, "--tag", tag, source, path)


class Node:
    def __init__(self, lab: Path, number: int, cgroups: Path, env: dict[str, str]) -> None:
        self.name, self.address = f"node{number}", f"{CONTROL_PLANE}{number}"
        self.folder = lab / self.name
        (self.folder / "var").mkdir(parents=True)
        self._write_settings(lab, number)
        (cgroups / self.name).mkdir()
        join = ["sh", "-ec", 'echo 0 > "$0/cgroup.procs"; exec "$@"', cgroups / self.name]
        unshare = "unshare --net --mount --pid --uts --ipc --cgroup --kill-child --mount-proc --propagation private"
        command = [*join, *unshare.split(), Path(__file__).with_name("kubernetes_node"), lab, self.name, str(number)]
        with open(self.folder / "node.log", "wb") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=env)
        pid = self.process.pid
        while not Path(f"/proc/{pid}/task/{pid}/children").read_text():
            time.sleep(0.01)
        run_ip(f"link add {self.name} type veth peer name eth0 netns {pid}", f"link set {self.name} master br0 up")
        assert self.process.stdin
        with self.process.stdin:
            self.process.stdin.write(b"\n")

    def _write_settings(self, lab: Path, number: int) -> None:
        routes = [{"dst": each} for each in (POD_RANGE, SERVICE_RANGE, NODE_RANGE)]
        cni = {
            "cniVersion": "0.4.0",
            "name": "lab",
            "type": "bridge",
            "isGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": f"10.244.{number}.0/24", "routes": routes},
        }
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(lab / "ca.pem")}},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "protectKernelDefaults": True,
            "oomScoreAdj": 0,
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/flex",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "1%"},
        }
        (self.folder / "cni.json").write_text(json.dumps(cni))
        (self.folder / "kubelet.json").write_text(json.dumps(kubelet))
        (self.folder / "containerd.toml").write_text(_CONTAINERD)

    def kill(self) -> None:
        """Every process of the node ends, as when it loses power."""
        self.process.kill()
        self.process.wait()


class Kubernetes:
    """The control plane runs in the lab's host, where the nodes also find PostgreSQL and MinIO."""

    def __init__(self, network: Network, folder: Path) -> None:
        self.folder = folder
        self.env = {"PATH": _PATH, "HOME": str(folder), "KUBECONFIG": str(folder / "admin.kubeconfig")}
        self.env["LD_LIBRARY_PATH"] = f"{TOOLS}/debian/usr/lib/x86_64-linux-gnu"
        self.nodes: dict[str, Node] = {}
        self._servers: list[subprocess.Popen[bytes]] = []
        tree = next(Path("/sys/fs/cgroup", name) for name in ("unified", "") if Path("/sys/fs/cgroup", name).exists())
        self._cgroups = tree / f"airlock-test-{os.getpid()}"
        self._cgroups.mkdir()
        (folder / "images").mkdir()
        run_ip("link add br0 type bridge", f"address add {CONTROL_PLANE}/24 dev br0", "link set br0 up")
        # This setting belongs to the lab's network namespace.
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        with network.in_world():
            run_ip(f"route add {NODE_RANGE} via {HOST}")

    def add_image(self, name: str, layout: Path) -> None:
        """Before start(). Each tag of that OCI folder is then localhost/NAME:TAG on both nodes."""
        _run("tar", "--create", "--file", self.folder / f"images/{name}.tar", "--directory", layout, ".")

    def start(self) -> None:
        self._add_busybox()
        self._make_credentials()
        self._start_control_plane()
        for number in (1, 2):
            node = Node(self.folder, number, self._cgroups, self.env)
            self.nodes[node.name] = node
        for name in self.nodes:
            self.kubectl("wait", "--for=create", f"node/{name}", "--timeout=600s")
        self.kubectl("wait", "--for=condition=Ready", "node", "--all", "--timeout=120s")

    def kubectl(self, *arguments: str | Path) -> str:
        return _run("kubectl", *arguments, env=self.env)

    def helm(self, *arguments: str | Path) -> str:
        return _run("helm", *arguments, env=self.env)

    def close(self) -> None:
        for node in self.nodes.values():
            node.kill()
        for server in self._servers:
            server.kill()
            server.wait()
        while "populated 1" in (self._cgroups / "cgroup.events").read_text():
            time.sleep(0.1)
        for inner, _, _ in os.walk(self._cgroups, topdown=False):
            os.rmdir(inner)
        for large in (self.folder / "images", *(node.folder / "var" for node in self.nodes.values())):
            shutil.rmtree(large)

    def _add_busybox(self) -> None:
        programs, layout = self.folder / "busybox/bin", self.folder / "busybox/image"
        programs.mkdir(parents=True)
        shutil.copy(ROOT / "build/tools/bin/busybox", programs)
        for name in ("sh", "sleep", "rm", "wget"):
            (programs / name).symlink_to("busybox")
        _run("umoci", "init", "--layout", layout)
        _run("umoci", "new", "--image", f"{layout}:latest")
        add_file_to_image(f"{layout}:latest", "/bin", programs, "latest")
        pause = [f"--config.entrypoint={word}" for word in ("sh", "-c", "trap exit TERM; sleep 1d & wait")]
        _run("umoci", "config", "--image", f"{layout}:latest", "--tag", "pause", "--config.env=PATH=/bin", *pause)
        self.add_image("busybox", layout)

    def _make_credentials(self) -> None:
        def issue(name: str, subject: str, *options: str) -> None:
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
            request = "openssl req -x509 -days 2 -newkey rsa:2048 -nodes"
            _run(*request.split(), "-subj", subject, *files, *options, cwd=self.folder)

        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        issue("ca", "/CN=lab")
        issue("accounts", "/CN=accounts")
        issue("server", "/CN=server", *signed, "-addext", f"subjectAltName=IP:{CONTROL_PLANE},IP:10.96.0.1")
        clients = {f"node{number}": f"/O=system:nodes/CN=system:node:node{number}" for number in (1, 2)}
        for name, subject in (clients | {"admin": "/O=system:masters/CN=admin"}).items():
            issue(name, subject, *signed)
            cluster = {"server": f"https://{CONTROL_PLANE}:6443", "certificate-authority": "ca.pem"}
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "lab", "cluster": cluster}],
                "users": [{"name": name, "user": {"client-certificate": f"{name}.pem", "client-key": f"{name}.key"}}],
                "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
                "current-context": "lab",
            }
            (self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))

    def _serve(self, command: str) -> None:
        words = command.split()
        with open(self.folder / f"{words[0]}.log", "wb") as log:
            self._servers.append(subprocess.Popen(words, cwd=self.folder, env=self.env, stdout=log, stderr=log))

    def _start_control_plane(self) -> None:
        etcd = "http://127.0.0.1:2379"
        self._serve(f"""etcd --data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd}
            --listen-peer-urls http://127.0.0.1:2380""")
        self._serve(f"""kube-apiserver --etcd-servers={etcd} --bind-address={CONTROL_PLANE}
            --advertise-address={CONTROL_PLANE} --tls-cert-file=server.pem --tls-private-key-file=server.key
            --client-ca-file=ca.pem --authorization-mode=Node,RBAC --allow-privileged=true
            --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.pem
            --service-account-signing-key-file=accounts.key --service-cluster-ip-range={SERVICE_RANGE}
            --kubelet-client-certificate=admin.pem --kubelet-client-key=admin.key
            --kubelet-preferred-address-types=InternalIP""")
        deadline = time.monotonic() + 120
        while subprocess.run(["kubectl", "get", "--raw=/readyz"], env=self.env, capture_output=True).returncode != 0:
            if time.monotonic() > deadline:
                raise RuntimeError(f"the API server did not start: see its log in {self.folder}")
            time.sleep(0.5)
        common = "--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0"
        self._serve(f"kube-scheduler {common}")
        self._serve(f"""kube-controller-manager {common} --service-account-private-key-file=accounts.key
            --root-ca-file=ca.pem --flex-volume-plugin-dir=flex --node-monitor-grace-period=20s""")
