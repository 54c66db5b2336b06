"""The gateway, nginx and mitmproxy in turns, each ending TLS, adding a secret and encrypting again for one origin.

The client is wrk. For the gateway it takes the guest's place: it has the guest's address, behind a link with the name
of the egress tap, so that every packet rule applies.
"""

import contextlib
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from calls import create, namespace_of, require, sh, wait_until_calm
from figures import Report, Samples, Target
from lab.airlock import ROOT, Airlock
from lab.certificates import Authority
from lab.network import SHARED, Network, entered, run_ip, spare_namespace

NAME = "api.example.com"
RIVALS = ROOT / "build/rivals"
LINK, GUEST = "198.18.0.1", "198.18.0.2"
NGINX_PORT, MITMPROXY_PORT, NGINX_WITH_CHAIN_PORT = 8001, 8002, 8003
SECONDS = 2
BODY_BYTES = {"small": 1024, "large": 16 << 20}
# The jailed gateway has OpenSSL's defaults. A host's own settings may choose a slower key exchange.
ENV = os.environ | {"OPENSSL_CONF": "/dev/null"}

NGINX = """
daemon off; master_process off; pid {folder}/{role}.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  keepalive_requests 100000000;
  ssl_certificate {certificate}; ssl_certificate_key {key};
  ssl_protocols TLSv1.3; ssl_session_tickets off;
  {body}
}}
"""
ORIGIN = """
  access_log off;
  server {{
    listen {address}:443 ssl; root {folder};
    if ($http_authorization != "Bearer {secret}") {{ return 401; }}
  }}
"""
PROXY = """
  access_log {folder}/access.log;
  upstream origin {{ server {address}:443; keepalive 64; keepalive_requests 100000000; }}
  server {{
    listen {port} ssl;
    location / {{
      proxy_pass https://origin; proxy_http_version 1.1; proxy_max_temp_file_size 0;
      proxy_buffer_size 64k; proxy_buffers 8 64k;
      proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {name};
      proxy_ssl_verify on; proxy_ssl_trusted_certificate {root};
      proxy_set_header Connection ""; proxy_set_header Host {name}; proxy_set_header Authorization "Bearer {secret}";
    }}
  }}
"""
# Every name leads to one address, and the totals come as JSON.
WRK_SCRIPT = """
wrk.resolve = function(host, port) wrk.addrs = wrk.lookup(os.getenv("ADDRESS"), port) end
done = function(s)
  local e = s.errors
  io.write(string.format('{"seconds": %f, "requests": %d, "bytes": %d, "errors": %d}\\n',
    s.duration / 1e6, s.requests, s.bytes, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Route:
    """How the client reaches a proxy."""

    namespace: int
    address: str
    port: int
    placeholder: str = "placeholder"


@contextlib.contextmanager
def client_behind(namespace: int, link: str) -> Iterator[int]:
    """A new namespace with the guest's address, at the far end of a new link."""
    client = spare_namespace()
    try:
        with entered(namespace):
            run_ip(
                f"link add {link} type veth peer name eth0 netns /proc/self/fd/{client}",
                f"address add {LINK}/30 dev {link}",
                f"link set {link} up",
                keep=client,
            )
        with entered(client):
            run_ip(f"address add {GUEST}/30 dev eth0", "link set eth0 up", f"route add default via {LINK}")
        yield client
    finally:
        os.close(client)


@contextlib.contextmanager
def through_a_gateway(airlock: Airlock) -> Iterator[Route]:
    """That of a new sandbox, so that its audit log is not yet full, and every request is recorded."""
    sandbox = create(airlock, "restore")
    placeholder = sh(airlock, sandbox, 'printf %s "$TOKEN"')
    with namespace_of(airlock, sandbox) as namespace:
        with entered(namespace):
            run_ip("link set egress down", "address flush dev egress", "link set egress name unplugged")
        with client_behind(namespace, "egress") as client:
            yield Route(client, SHARED, 443, placeholder)
    (log,) = airlock.home.glob(f"audit/*/{sandbox}.jsonl")
    require(b'"overflow"' not in log.read_bytes(), "the audit log ran full")
    airlock("rm", sandbox)


@contextlib.contextmanager
def serving(address: tuple[str, int], *argv: str | Path) -> Iterator[None]:
    with subprocess.Popen(argv, env=ENV, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(address) == 0:
                        break
                require(server.poll() is None, f"{argv[0]} did not start")
                time.sleep(0.1)
            yield
        finally:
            server.kill()


class Bench:
    def __init__(self, network: Network, authority: Authority, secret: str, folder: Path) -> None:
        self.network, self.root, self.secret, self.folder = network, authority.root, secret, folder
        self.certificate, self.key = authority.issue("origin", [f"DNS:{NAME}"])

    def nginx(self, role: str, body: str, **settings: object) -> list[str | Path]:
        config = self.folder / f"{role}.conf"
        values = vars(self) | {"role": role, "name": NAME, "address": SHARED, "port": NGINX_PORT} | settings
        config.write_text(NGINX.format(body=body.format(**values), **values))
        return [RIVALS / "usr/sbin/nginx", "-e", "stderr", "-p", self.folder, "-c", config]

    def nginx_with_chain(self) -> list[str | Path]:
        """It presents two certificates, as the gateway does, and a client has to parse both."""
        chain = self.folder / "chain.pem"
        chain.write_text(self.certificate.read_text() + self.root.read_text())
        return self.nginx("chain", PROXY, certificate=chain, port=NGINX_WITH_CHAIN_PORT)

    def mitmproxy(self) -> list[str | Path]:
        (self.folder / "both.pem").write_text(self.key.read_text() + self.certificate.read_text())
        options = {
            "mode": f"reverse:https://{SHARED}",
            "listen_host": "0.0.0.0",
            "listen_port": MITMPROXY_PORT,
            "block_global": "false",
            "confdir": self.folder,
            "certs": self.folder / "both.pem",
            "keep_host_header": "true",
            "ssl_verify_upstream_trusted_ca": self.root,
            "modify_headers": f"/~q/Authorization/Bearer {self.secret}",
        }
        return [RIVALS / "venv/bin/mitmdump", "-q", *(f"--set={name}={value}" for name, value in options.items())]

    def load(self, route: Route, body: str, connections: int, *options: str) -> dict[str, float]:
        """The origin answers 401, which counts as an error, unless the secret has come."""
        argv = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", str(self.folder / "wrk.lua"), *options]
        argv += ["-H", f"Authorization: Bearer {route.placeholder}", f"https://{NAME}:{route.port}/{body}"]
        with entered(route.namespace):
            output = subprocess.check_output(argv, env=ENV | {"ADDRESS": route.address})
        totals: dict[str, float] = json.loads(output.splitlines()[-1])
        require(totals["errors"] == 0 and totals["bytes"] >= totals["requests"] * BODY_BYTES[body] > 0, output)
        return totals

    def sample(self, samples: Samples, proxy: str, route: Route, only_requests: bool = False) -> None:
        totals = self.load(route, "small", 32)
        samples.add(f"{proxy}_requests_per_s", totals["requests"] / totals["seconds"])
        if only_requests:
            return
        totals = self.load(route, "large", 2)
        samples.add(f"{proxy}_mb_per_s", totals["bytes"] / 1e6 / totals["seconds"])
        self.sample_connections(samples, proxy, route)

    def sample_connections(self, samples: Samples, proxy: str, route: Route) -> None:
        totals = self.load(route, "small", 8, "-H", "Connection: close")
        samples.add(f"{proxy}_connections_per_s", totals["requests"] / totals["seconds"])

    @contextlib.contextmanager
    def origin(self) -> Iterator[None]:
        for name, size in BODY_BYTES.items():
            (self.folder / name).write_bytes(os.urandom(size))
        with contextlib.ExitStack() as stack:
            with self.network.in_world():
                stack.enter_context(serving((SHARED, 443), *self.nginx("origin", ORIGIN)))
            yield

    def measure_first_request(self, airlock: Airlock, rounds: int) -> Report:
        """From a create to the first reply that curl in the guest gets with a secret."""
        samples = Samples()

        def request(sandbox: str) -> None:
            curl = 'exec curl -sSf -o /dev/null -w %{size_download} -H "Authorization: Bearer $TOKEN"'
            require(sh(airlock, sandbox, f"{curl} https://{NAME}/small") == str(BODY_BYTES["small"]), "a reply")

        with self.origin():
            airlock("rm", create(airlock, "restore"))
            for _ in range(rounds):
                wait_until_calm(airlock)
                with samples.timing("pooled_ms"):
                    request(pooled := create(airlock, "pool"))
                with samples.timing("later_request_ms"):
                    request(pooled)
                airlock("rm", pooled)
        return samples.report(pooled_to_later_request=Target("pooled_ms", "later_request_ms"))

    def measure(self, airlock: Airlock, rounds: int) -> Report:
        (self.folder / "wrk.lua").write_text(WRK_SCRIPT)
        samples = Samples()
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.origin())
            stack.enter_context(serving(("127.0.0.1", NGINX_PORT), *self.nginx("proxy", PROXY)))
            stack.enter_context(serving(("127.0.0.1", NGINX_WITH_CHAIN_PORT), *self.nginx_with_chain()))
            stack.enter_context(serving(("127.0.0.1", MITMPROXY_PORT), *self.mitmproxy()))
            host = stack.enter_context(open("/proc/thread-self/ns/net"))
            client = stack.enter_context(client_behind(host.fileno(), "rivals"))
            for _ in range(rounds):
                with through_a_gateway(airlock) as route:
                    self.sample(samples, "gateway", route)
                self.sample(samples, "nginx", Route(client, LINK, NGINX_PORT))
                self.sample_connections(samples, "nginx_with_chain", Route(client, LINK, NGINX_WITH_CHAIN_PORT))
                self.sample(samples, "mitmproxy", Route(client, LINK, MITMPROXY_PORT), only_requests=True)
        return samples.report(
            requests_to_nginx=Target("gateway_requests_per_s", "nginx_requests_per_s", at_least=0.9),
            bulk_to_nginx=Target("gateway_mb_per_s", "nginx_mb_per_s", at_least=0.9),
            connections_to_nginx=Target("gateway_connections_per_s", "nginx_connections_per_s", at_least=0.9),
            connections_to_nginx_with_chain=Target("gateway_connections_per_s", "nginx_with_chain_connections_per_s"),
            requests_to_mitmproxy=Target("gateway_requests_per_s", "mitmproxy_requests_per_s", at_least=10),
        )
