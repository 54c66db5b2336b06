"""Four real coding agents and Vite, as scripts/download-agents pins them, from the lab's npm registry."""

import base64
import json
import re
import socket
import time
import urllib.request
from urllib.parse import urlsplit

import pytest
import websockets.sync.client
import zstandard

from lab import models, registries
from lab.airlock import ROOT
from lab.manual import commands_for
from support import Sandbox, Terminal, eventually, new_repository, on_host, use_mirrors, with_own_home

pytestmark = [pytest.mark.real_agents, pytest.mark.host_only]

KEY = "sk-the-real-key-0123456789abcdef"
# The variable that has each one's key, and the argument before a prompt.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", "-p"),
    "codex": ("OPENAI_API_KEY", "exec"),
    "gemini": ("GEMINI_API_KEY", "-p"),
    "opencode": ("ANTHROPIC_API_KEY", "run"),
}


@pytest.fixture(scope="module")
def host(airlock, lab, mirrors, web_server):
    for tarball in (ROOT / "build/agents").glob("*.tgz"):
        registries.publish_npm_tarball(web_server.folder, tarball.read_bytes())
    airlock.stop()
    use_mirrors(airlock, mirrors)
    airlock.serve(*lab.serve_flags(), "--listen", "127.0.0.1:0")
    return airlock


@pytest.fixture
def user(host, tmp_path):
    yield with_own_home(host, tmp_path / "home")
    host.remove_sandboxes()
    for secret in host("secret", "ls", "-q").split():
        host("secret", "rm", secret)


@pytest.fixture
def repo(tmp_path):
    return new_repository(tmp_path / "my-project")


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_edits_the_repository_and_remembers_its_conversation(user, repo, world, name):
    variable, before_prompt = AGENTS[name]
    user.env[variable] = KEY
    for word in ("alpha", "beta"):
        world.reset()
        done = user.attempt("agent", name, "--", before_prompt, f"RUN [[echo {word} >> a.txt]]", cwd=repo, timeout=2400)
        assert (done.returncode, models.DONE in done.stdout) == (0, True), done.stderr
        posts = [request for request in world.shared.requests if request.method == "POST"]
        assert all(KEY in str(request.headers) for request in posts)
        assert b"echo alpha" in posts[-1].body
    (listed,) = json.loads(user("ls", "--json"))
    assert on_host(repo, f"git show airlock/{listed['name']}:a.txt") == "one\nalpha\nbeta\n"
    user("suspend", listed["id"])
    saved = Sandbox(user, existing=listed["id"]).machine
    assert on_host(saved, f"grep -lF {KEY} memory disk || test $? = 1") == ""


@pytest.mark.parametrize(
    ("name", "site", "model"),
    [("claude", "api.anthropic.com", models.anthropic), ("codex", "chatgpt.com", models.openai)],
)
def test_an_agent_works_on_its_own_login(user, repo, world, provider, tmp_path, monkeypatch, name, site, model):
    claims = {
        "email": "agent@example.com",
        "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a1"},
    }
    id_token = ".".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
        for part in ({"alg": "RS256"}, claims, "x")
    )
    tokens = {"refresh_token": provider.refresh_tokens[0], "id_token": id_token, "account_id": "a1"}
    login = tmp_path / "login.json"
    login.write_text(json.dumps({"claudeAiOauth": {"refreshToken": provider.refresh_tokens[0]}, "tokens": tokens}))

    def serve(request):
        if request.headers["Content-Encoding"] == "zstd":
            request.body = zstandard.ZstdDecompressor().decompressobj().decompress(request.body)
        return model(request) if provider.accepts(request) else (401, {}, b"who?")

    monkeypatch.setitem(world.shared.sites, site, serve)
    arguments = ["--login", login, "--token-budget", "1M", "--", AGENTS[name][1], "RUN [[echo two >> a.txt]]"]
    done = user.attempt("agent", name, *arguments, cwd=repo, timeout=2400)
    assert (done.returncode, models.DONE in done.stdout, len(provider.grants)) == (0, True, 1), done.stderr
    (listed,) = json.loads(user("ls", "--json"))
    assert Sandbox(user, existing=listed["id"]).inspect()["tokens"]["budget"]["spent"] >= 40


def wait_for(terminal, words):
    """Claude Code moves the cursor between words, and colours them."""
    while words.replace(" ", "") not in re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\s", "", terminal.seen):
        terminal.read(seconds=900)
    terminal.seen = ""


def ask(terminal, command):
    terminal.type(f"RUN [[{command}]]")
    wait_for(terminal, "RUN")
    # Enter is a line break when it comes together with the text.
    time.sleep(3)
    terminal.type("\r")


def test_claude_on_a_terminal_that_is_resized_killed_and_attached_again(user, repo):
    assert commands_for(__file__, "cd my-project").splitlines()[-1] == "airlock agent claude"
    user("secret", "set", "ANTHROPIC_API_KEY", "--for", "api.anthropic.com", input=KEY)
    with Terminal(user, "agent", "claude", cwd=repo) as terminal:
        wait_for(terminal, "bypass permissions on")
        ask(terminal, "echo a > first")
        wait_for(terminal, models.DONE)
        terminal.resize(40, 132)
        wait_for(terminal, "─" * 132)
    (listed,) = json.loads(user("ls", "--json"))
    sandbox = Sandbox(user, existing=listed["id"])
    with Terminal(user, "attach", sandbox.id) as terminal:
        wait_for(terminal, models.DONE)
        ask(terminal, "echo b > second")
        eventually(lambda: sandbox.read("second"), 300)
    with Terminal(user, "agent", "claude", cwd=repo) as terminal:
        wait_for(terminal, "second")
        terminal.type("/exit")
        time.sleep(10)
        terminal.type("\r")
        terminal.expect("2 files changed", seconds=300)
        assert terminal.process.wait(60) == 0


def test_vite_reloads_through_a_preview_on_the_stock_base(user):
    sandbox = Sandbox(user, "--allow", "@npm", "--user", "user")
    sandbox.sh("""echo '<script type="module" src="/main.js"></script>' > index.html; echo 'first()' > main.js""")
    sandbox.sh("npm install --silent vite", timeout=1200)
    sandbox.detach("node_modules/.bin/vite")
    link = urlsplit(user("port", sandbox.id, "5173", "--public").strip())

    def get(path):
        request = urllib.request.Request(f"http://127.0.0.1:{link.port}{path}", headers={"Host": link.netloc})
        try:
            return urllib.request.urlopen(request).read().decode()
        except OSError:
            return None

    assert "/@vite/client" in eventually(lambda: get("/"), 300)
    assert "first()" in get("/main.js")
    token = re.search(r'wsToken = "(.*)"', get("/@vite/client"))[1]
    options = {"subprotocols": ["vite-hmr"], "origin": f"http://{link.netloc}", "open_timeout": 60}
    options["sock"] = socket.create_connection(("127.0.0.1", link.port))
    with websockets.sync.client.connect(f"ws://{link.netloc}/?token={token}", **options) as page:
        assert json.loads(page.recv(60))["type"] == "connected"
        sandbox.write("main.js", "second()")
        assert json.loads(page.recv(60))["type"] == "full-reload"
    assert "second()" in get("/main.js")
