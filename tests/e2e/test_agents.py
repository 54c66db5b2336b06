"""`airlock agent`, with a small stand-in for the agent and a mock of its model. test_real_agents.py has real ones."""

import json
import re
import shutil
from pathlib import Path

import pytest

from lab.git_host import git_host
from support import Sandbox, Terminal, new_repository, on_host, with_own_home

KEY = "sk-ant-the-real-key-0123456789"


@pytest.fixture
def user(airlock, tmp_path):
    user = with_own_home(airlock, tmp_path / "home")
    (tmp_path / "home/.config/airlock/agents").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("stand_in_agent.toml"), tmp_path / "home/.config/airlock/agents/stand-in.toml")
    user.env["STAND_IN_API_KEY"] = KEY
    yield user
    airlock.remove_sandboxes()


@pytest.fixture
def repo(tmp_path):
    return new_repository(tmp_path / "My Project")


def prompt(user, repo, command, *options):
    return user.attempt("agent", "stand-in", *options, "--", "-p", f"RUN [[{command}]]", cwd=repo)


def only_sandbox(user):
    (listed,) = json.loads(user("ls", "--json"))
    return Sandbox(user, existing=listed["name"])


@pytest.mark.host_only
@pytest.mark.slow
def test_each_mistake_gets_a_message_that_says_what_to_do(user, repo, tmp_path):
    def complaint(*arguments, cwd=repo):
        done = user.attempt("agent", *arguments, cwd=cwd)
        assert (done.returncode, done.stdout) == (125, "")
        return done.stderr

    assert "run git init" in complaint("claude", cwd="/")
    assert "claude, codex, gemini, opencode, stand-in" in complaint("clod")
    assert "airlock secret set ANTHROPIC_API_KEY --for api.anthropic.com" in complaint("claude")
    assert "prompt after --" in complaint("claude", "--tries", "2")
    assert "leave it out" in complaint("claude", "--env", "ANTHROPIC_API_KEY=x")
    own = tmp_path / "home/.config/airlock/agents/own.toml"
    own.write_text('run = "true"\nnmp = "typo"\n')
    assert "own.toml:2:" in complaint("own")
    own.write_text('run = "true"\ninstall = "echo no such package; exit 3"\n')
    assert re.search(r"no such package\n.*cannot install own.*same command again", complaint("own"), re.DOTALL)
    assert (user("ls", "-q"), "own" in user("template", "ls", "-q")) == ("", False)


@pytest.mark.quick
def test_the_work_comes_back_and_a_second_run_goes_on(user, repo, world, tmp_path):
    skills = tmp_path / "home/.stand-in/skills"
    skills.mkdir(parents=True)
    (tmp_path / "dotfile").write_text("Be brief\n")
    (skills / "brief.md").symlink_to(tmp_path / "dotfile")
    (skills / ".credentials.json").write_text("LEAK")

    work = "echo two >> a.txt; id -un; sudo id -un; cat ~/.stand-in/skills/*; curl -so /dev/null https://example.com/a"
    first = prompt(user, repo, work + "; exit 3")
    assert (first.returncode, first.stdout) == (3, "user\nroot\nBe brief\n"), first.stderr
    sandbox = only_sandbox(user)
    branch = f"airlock/{sandbox.id}"
    assert sandbox.id.startswith("stand-in-myproject-")
    assert on_host(repo, f"git show {branch}:a.txt; git status --short") == "one\ntwo\n"
    advice = f"airlock policy set {sandbox.id} --add --allow example.com"
    for expected in (branch, "a.txt | 1 +", "GET example.com/a", advice, ".credentials.json"):
        assert expected in first.stderr
    assert [request.headers["X-Api-Key"] for request in world.shared.requests] == [KEY]
    assert not re.search(f"{KEY}|LEAK", sandbox.sh("env; grep -rh '' ~"))

    user.run_script(advice, repo)
    on_host(repo, f"git switch -qc feature; git merge -q {branch}; echo mine > b.txt; git add .; git commit -qm mine")
    del user.env["STAND_IN_API_KEY"]
    second = prompt(user, repo, "wc -l < ~/conversation; curl -s https://example.com/ >> b.txt")
    assert (second.stdout, "installing" in second.stderr, "refused" in second.stderr) == ("2\n", False, False)
    assert on_host(repo, f"git merge -q --ff-only {branch}; cat b.txt") == "mine\nhello from example.com\n"
    assert "no new changes" in prompt(user, repo, "true").stderr


def test_a_terminal_outlives_its_client(user, repo):
    user.attempt("secret", "rm", "STAND_IN_API_KEY")
    with Terminal(user, "agent", "stand-in", cwd=repo) as terminal:
        terminal.expect("Store your STAND_IN_API_KEY")
        terminal.type("\n")
        terminal.expect("ready")
        terminal.type("RUN [[echo a > first]]\r")
        terminal.expect("turn 1 is over")
        terminal.resize(30, 100)
        terminal.expect("drawn for 30 100")
    sandbox = only_sandbox(user)
    assert "still running" in prompt(user, repo, "true").stderr
    assert "needs a terminal" in user.attempt("attach", sandbox.id).stderr
    with Terminal(user, "attach", sandbox.id) as terminal:
        redrawn = terminal.expect("turn 1 is over")
        assert ("\x1b[?2004h" in redrawn, "\x1b[c" in redrawn) == (True, False)
        terminal.expect("drawn for 24 80")
        terminal.close_window()
        terminal.process.wait(60)
    with Terminal(user, "agent", "stand-in", cwd=repo) as terminal:
        terminal.expect("turn 1 is over")
        terminal.type("RUN [[echo b > second]]\r")
        terminal.expect("turn 2 is over")
        terminal.type("/exit\r")
        terminal.expect("2 files changed")
        assert terminal.process.wait(60) == 0
    assert "airlock shell" in user.attempt("attach", sandbox.id).stderr


@pytest.mark.slow
def test_tries_come_back_as_branches_and_are_checked(user, repo):
    done = prompt(user, repo, "hostname > who", "--tries", "2", "--check", "touch junk; test -s who")
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert (done.returncode, [row[2:5] for row in rows]) == (0, [["done", "passed", "1"]] * 2), done.stderr
    assert len({on_host(repo, f"git show {row[1]}:who") for row in rows}) == 2
    assert only_sandbox(user).read("who") is None

    done = prompt(user, repo, "true", "--tries", "1", "--check", "exit 4")
    assert (done.returncode, done.stdout.splitlines()[1].split()) == (1, ["1", "-", "done", "failed", "(4)", "none"])


@pytest.mark.slow
@pytest.mark.host_only
def test_an_agent_works_on_its_own_login_and_pushes_only_its_own_branches(
    user, repo, provider, world, tmp_path, monkeypatch
):
    on_host(repo, f"git clone -q --bare . {tmp_path}/app.git; git remote add origin git@git.example.com:app.git")
    monkeypatch.setitem(world.shared.sites, "git.example.com", git_host(tmp_path, KEY))
    user("secret", "set", "GIT", "--for", "git.example.com", input=KEY)
    login = tmp_path / "login.json"
    login.write_text('{"tokens": {}}')
    assert "no field /tokens/refresh" in prompt(user, repo, "true", "--login", login).stderr
    login.write_text(json.dumps({"tokens": {"refresh": provider.refresh_tokens[0], "id": "eyJh.eyJi.signature"}}))
    work = "echo $STAND_IN_CLAIMS; git commit -q --allow-empty -m work"
    work += "; git push -q origin HEAD:agent/x; git push -q origin main"
    done = prompt(user, repo, work, "--login", login, "--push", "GIT", "--token-budget", "1k")
    user("secret", "rm", "STAND_IN_LOGIN")
    assert (done.stdout, "no rule allows a push to refs/heads/main" in done.stderr) == ("eyJh.eyJi.airlock\n", True), (
        done.stderr
    )
    assert on_host(tmp_path / "app.git", "git show -s --format=%s agent/x main").split() == ["work", "first"]
    assert [request.headers["X-Api-Key"] for request in world.shared.requests if request.target == "/v1/messages"] == [
        *provider.access_tokens
    ]
    assert only_sandbox(user).inspect()["tokens"]["budget"] == {"limit": 1000, "spent": 20}


def consent_for(user, repo, widening):
    refused = prompt(user, repo, "true")
    assert (refused.returncode, widening in refused.stderr) == (125, True), refused.stderr
    return re.search(r"--consent \w+", refused.stderr)[0].split()


@pytest.mark.host_only
def test_a_repositorys_rules_need_consent_after_each_widening(user, repo):
    settings = repo / ".airlock.toml"
    settings.write_text('allow = ["example.com"]\ndeny = ["github.com"]\n')
    first_consent = consent_for(user, repo, "allow example.com")
    assert user("ls", "-q") == ""
    assert "hello" in prompt(user, repo, "curl -s https://example.com/", *first_consent).stdout
    sandbox = only_sandbox(user)
    sandbox.policy("--add", "--deny", "wild.example.com")

    settings.write_text('deny = ["github.com"]\n')
    assert "no rule allows" in prompt(user, repo, "curl -s https://example.com/").stdout
    settings.write_text("host_ports = [22]\n")
    assert ".airlock.toml:1: a repository cannot open" in prompt(user, repo, "true").stderr
    settings.unlink()
    assert prompt(user, repo, "true", *first_consent).returncode == 125
    assert prompt(user, repo, "true", *consent_for(user, repo, "no longer deny github.com")).returncode == 0
    assert sandbox.inspect()["deny"] == ["wild.example.com"]


@pytest.mark.slow
@pytest.mark.host_only
def test_a_repositorys_dockerfile_needs_consent_and_sees_only_tracked_files(user, repo):
    (repo / ".airlock.toml").write_text('dockerfile = "Dockerfile"\n')
    (repo / "Dockerfile").write_text("FROM base\nCOPY . /context\n")
    (repo / "untracked").write_text("LEAK")
    assert prompt(user, repo, "ls -A /context", *consent_for(user, repo, "is new")).stdout == "a.txt\n"
    (repo / "Dockerfile").write_text("FROM base\n")
    consent_for(user, repo, "has changed")
