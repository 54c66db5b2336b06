"""Ordinary tools work with no flag and no proxy variable, against real servers."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from lab import registries
from lab.airlock import ROOT
from lab.git_host import git_host
from lab.payload import place, place_libraries
from support import Sandbox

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
    place(Path("/usr/bin/wget"), payload / "usr/bin/wget")
    place_libraries(Path("/usr/bin/wget"), payload)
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
    fresh.env = {name: value for name, value in fresh.env.items() if not name.upper().startswith(("PIP_", "NPM_"))}
    fresh.env |= mirrors
    # The presets ask the host's own tools. These two may not be installed, but the tests have a pip.
    fresh.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    fresh.serve(*world.serve_flags())
    return fresh


@pytest.mark.slow
def test_pip_and_uv_install_from_a_mirror_but_cannot_publish(mirrored, modern):
    sandbox = Sandbox(mirrored, "--allow", "@pip", "--copy", f"{Path(sys.executable).with_name('uv')}:/usr/bin/uv")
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


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


# Both are past the 1 MiB at which git begins to send a push in chunks.
@pytest.mark.parametrize("size", ["2M", "50M"])
@pytest.mark.slow
def test_the_recipe_for_a_coding_agent(mirrored, world, tmp_path, size):
    """examples/coding-agent, with the lab's hosts in place of the real ones."""
    served, local = tmp_path / "served/acme/app.git", tmp_path / "app"
    git("init", "--bare", served)
    git("init", local)
    git("-C", local, "config", "user.name", "Test")
    git("-C", local, "config", "user.email", "test@example.com")
    git("-C", local, "commit", "--allow-empty", "-m", "Begin")
    git("-C", local, "push", served, "main")
    git("-C", local, "remote", "add", "origin", "https://git.example.com/acme/app.git")
    world.shared.sites["git.example.com"] = git_host(tmp_path / "served", "ghp_" + "g" * 36)

    example = ROOT / "examples/coding-agent"
    env = mirrored.env | {"MODEL_KEY": "sk-ant-real-model-key", "GITHUB_TOKEN": "ghp_" + "g" * 36}
    env |= {"MODEL_HOST": "api.example.com", "GIT_HOST": "git.example.com", "PATH": f"{ROOT}/build/bin:{env['PATH']}"}
    made = subprocess.run([example / "start", local, "acme/app"], env=env, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    agent = Sandbox(mirrored, existing=made.stdout.strip())
    agent.sh(f"""curl -sSf -H "X-Api-Key: $ANTHROPIC_API_KEY" -d {{}} https://api.example.com/v1/messages
        pip install -q --target /tmp/lib greeter
        git switch -qc fix; head -c {size} /dev/urandom > large
        git -c core.compression=0 add large; git commit -qm Fix; git -c pack.compression=0 push -q
        git clone -q --single-branch https://git.example.com/acme/app.git /tmp/again""")
    assert world.shared.requests[0].headers["X-Api-Key"] == env["MODEL_KEY"]
    assert git("-C", served, "rev-parse", "fix") == agent.sh("git rev-parse HEAD")
    refused = agent.attempt("git push https://git.example.com/stranger/loot.git")
    assert "no rule allows" in refused.stderr
    assert not any(env[name] in agent.sh("env; git config -l") for name in ("MODEL_KEY", "GITHUB_TOKEN"))
