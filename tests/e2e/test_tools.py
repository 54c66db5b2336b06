"""Ordinary tools work with no flag and no proxy variable, against real servers."""

import shutil
import sysconfig
from pathlib import Path

import pytest

from lab import registries
from lab.git_host import git_host
from lab.payload import place
from support import OWN_ROOT, Sandbox, new_repository, on_host, use_mirrors

pytestmark = pytest.mark.host_only

HELLO = "hello from api.example.com\n"
CLIENTS = {
    "curl": "curl -sS $URL",
    "wget": "wget -qO- $URL",
    "requests": "python3 -c \"import requests; print(requests.get('$URL').text, end='')\"",
    "httpx": "python3 -c \"import httpx; print(httpx.Client(http2=True).get('$URL').text, end='')\"",
    "node": "node -e \"fetch('$URL').then(reply => reply.text()).then(text => process.stdout.write(text))\"",
}


@pytest.fixture(scope="module")
def equipped(airlock, tmp_path_factory):
    """A snapshot of a guest that has more clients than the base template."""
    payload = tmp_path_factory.mktemp("payload")
    packages = Path(sysconfig.get_path("purelib"))
    names = "requests urllib3 certifi idna charset_normalizer httpx httpcore anyio h11 h2 hpack hyperframe"
    for name in names.split():
        shutil.copytree(packages / name, payload / "opt/packages" / name)
    place(packages / "typing_extensions.py", payload / "opt/packages/typing_extensions.py")
    (payload / "usr/lib/python3/dist-packages").mkdir(parents=True)
    (payload / "usr/lib/python3/dist-packages/lent.pth").write_text("import sys; sys.path.insert(0, '/opt/packages')")
    sandbox = Sandbox(airlock)
    sandbox.lend(payload)
    return sandbox.snapshot()


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "sudo -u user sudo "], ids=["root", "sudo"])
def test_clients_work_right_after_a_restore(create, equipped, prefix):
    sandbox = create("--template", equipped, "--allow", "api.example.com", "--env", "URL=https://api.example.com/")
    assert {name: sandbox.sh(prefix + command) for name, command in CLIENTS.items()} == dict.fromkeys(CLIENTS, HELLO)


@pytest.fixture
def mirrored(fresh, world, mirrors):
    """Airlock on a host whose package managers use the lab's mirrors."""
    use_mirrors(fresh, mirrors)
    fresh.serve(*world.serve_flags())
    return fresh


@pytest.mark.slow
def test_pip_and_uv_install_from_a_mirror_but_cannot_publish(mirrored, modern):
    sandbox = Sandbox(mirrored, "--allow", "@pip")
    sandbox.sh("pip install -q --target /tmp/a greeter; uv pip install -q --target /tmp/b greeter")
    assert sandbox.sh("cat /tmp/[ab]/greeter.py") == "WORD = 'from pip'\n" * 2
    assert sandbox.curl("-d upload https://index.example.com/legacy/")[0] == 403
    assert {request["method"] for request in modern.requests} <= {"GET", "HEAD"}
    assert "hunter2" not in sandbox.sh("env") + mirrored("policy", "show", sandbox.id)


@pytest.mark.slow
def test_npm_installs_a_scoped_package_but_cannot_publish(mirrored, modern):
    sandbox = Sandbox(mirrored, "--allow", "@npm")
    if not shutil.which("npm"):
        # Then the preset is the base template's own setting, and the lab's mirror has to be named.
        sandbox.policy("--add", "--allow", "GET npm.example.com")
        sandbox.sh("npm config set @lab:registry https://npm.example.com/")
    assert sandbox.sh("npm install -s @lab/greeter; node -p 'require(\"@lab/greeter\")'") == "from npm\n"
    assert "/@lab%2fgreeter" in [request["raw_path"].decode() for request in modern.requests]
    assert sandbox.curl("-X PUT -d {} https://npm.example.com/@lab%2fgreeter")[0] == 403


@pytest.mark.slow
def test_apt_installs_over_http_and_the_preset_has_the_templates_own_sources(mirrored, modern):
    sandbox = Sandbox(mirrored, "--allow", "@apt")
    own = sandbox.sh("apt-get indextargets --no-release-info --format '$(URI)'").split()
    assert {mirrored("policy", "explain", sandbox.id, url).split()[1] for url in own} == {"allow"}
    sandbox.write("/etc/apt/sources.list", registries.APT_SOURCE)
    assert sandbox.sh("apt-get update >&2; apt-get install -y greeter >&2; cat /usr/share/greeter") == "from apt"
    assert [
        sandbox.curl(f"{how} http://apt.example.com/{path}")[0] for how, path in [("-d x", "debian/"), ("", "x")]
    ] == [
        403,
        403,
    ]


def test_the_base_has_the_everyday_tools(create):
    sandbox = create()
    tools = "ssh cc c++ make rg jq patch uv uvx rsync unzip wget npm"
    assert sandbox.sh(f"for tool in {tools}; do command -v $tool >/dev/null || echo $tool; done") == ""
    assert sandbox.sh("cut -d . -f 1 /etc/debian_version; echo 'int main() {}' | cc -xc - && ./a.out") == "13\n"


# Both are past the 1 MiB at which git begins to send a push in chunks.
@pytest.mark.parametrize("size", ["2M", pytest.param("50M", marks=pytest.mark.slow)])
def test_an_ssh_remote_works_through_a_bound_token(airlock, create, world, tmp_path, monkeypatch, size):
    token = "ghp_" + "g" * 36
    on_host(tmp_path, "git init -q --bare -b main served/acme/app.git")
    local = new_repository(tmp_path / "app")
    on_host(local, "git push -q ../served/acme/app.git main; git remote add origin git@git.example.com:acme/app.git")
    monkeypatch.setitem(world.shared.sites, "git.example.com", git_host(tmp_path / "served", token))
    airlock("secret", "set", "APP", "--for", "git.example.com/acme/app.git/**", input=token)
    sandbox = create("--repo", local, "--secret", "APP", "--env", f"GIT_SSL_CAINFO={OWN_ROOT}")
    sandbox.sh(f"""git switch -qc fix; head -c {size} /dev/urandom > large
        git -c core.compression=0 add large; git commit -qm Fix; git -c pack.compression=0 push -q""")
    head = sandbox.sh("git rev-parse HEAD")
    assert on_host(tmp_path / "served/acme/app.git", "git rev-parse fix") == head
    for remote in ("git@git.example.com:acme/app.git", "ssh://git@git.example.com/acme/app.git"):
        assert head.strip() in sandbox.sh(f"git ls-remote {remote}")
    assert "no rule allows" in sandbox.attempt("git push git@git.example.com:stranger/loot.git").stderr
    assert token not in sandbox.sh("env; git config -l")

    sandbox.policy("--add", "--allow", "tcp://git.example.com:22")
    assert sandbox.sh("git ls-remote --get-url git@git.example.com:a") == "git@git.example.com:a\n"
