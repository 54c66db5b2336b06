"""Debian's Docker and Podman inside a sandbox, built as examples/containers has it."""

import pytest

from lab import registries
from lab.airlock import ROOT
from lab.image_registry import PASSWORD, USER
from lab.images import Image, busybox_layer
from lab.manual import commands_for
from lab.network import FORBIDDEN

pytestmark = [pytest.mark.host_only, pytest.mark.large_client]


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_a_containers_traffic_obeys_the_policy(airlock, web_server, world, registry, token, create, tmp_path, engine):
    dockerfile = (ROOT / "examples/containers/Dockerfile").read_text()
    dockerfile = registries.with_container_engines(web_server.folder, dockerfile)
    (tmp_path / "examples/containers").mkdir(parents=True)
    (tmp_path / "examples/containers/Dockerfile").write_text(dockerfile)
    airlock.run_script(commands_for(__file__, f"--target {engine}").replace("@apt", "apt.example.com"), tmp_path)

    registry.push(Image(tmp_path / "image", busybox_layer()).folder, "inner")
    sandbox = create("--template", engine, "--allow", registry.name, "--secret", "TOKEN")
    sandbox.sh(f"{engine} login -u {USER} --password-stdin {registry.name}", input=PASSWORD)
    assert "overlay" in sandbox.sh(f"{engine} info | grep -i 'storage driver\\|graphDriverName'")
    run = f"{engine} run --rm {registry.name}/inner"
    assert sandbox.sh(f"{run} wget -qO- http://api.example.com/") == "hello from api.example.com\n"
    for url in ("http://evil.example.net/", f"http://{FORBIDDEN}/"):
        assert "403" in sandbox.attempt(f"{run} wget -qO- {url}").stderr
    assert (world.forbidden.connections, "evil.example.net" in world.dns.queries) == (0, False)

    # With the guest's own programs, since BusyBox checks no certificate.
    curl = (
        f"-v /usr:/usr:ro -v /lib:/lib:ro -v /lib64:/lib64:ro {registry.name}/inner curl -sS https://api.example.com/"
    )
    assert "certificate" in sandbox.attempt(f"{engine} run --rm {curl}").stderr
    trust = "-v /etc/ssl/certs/ca-certificates.crt:/etc/ssl/certs/ca-certificates.crt:ro"
    sandbox.sh(f'{engine} run --rm {trust} {curl} -H "Authorization: Bearer $TOKEN"')
    assert world.shared.requests[-1].headers["Authorization"] == f"Bearer {token}"

    sandbox.sh(f"{engine} run -d --name web -p 8080:80 {registry.name}/inner httpd -f -h /etc")
    (child,) = sandbox.fork()
    assert child.sh(f"{engine} exec web id -u; curl -sS --retry 5 --retry-all-errors 127.0.0.1:8080/group").split()[
        :2
    ] == [
        "0",
        "root:x:0:",
    ]
