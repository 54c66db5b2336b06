"""The user's later commits go into a sandbox, and never over its work."""

import pytest

from support import new_repository, on_host


@pytest.fixture
def repo(tmp_path):
    return new_repository(tmp_path / "app")


def commit(repo, name, text):
    return on_host(repo, f"echo {text} > {name}; git add -f {name}; git commit -qm {text}; git rev-parse HEAD")


def test_commits_arrive_beside_uncommitted_work_and_belong_to_the_user(airlock, create, repo):
    sandbox = create("--repo", repo, "--user", "user")
    sandbox.sh("echo mine > own; echo changed > a.txt")
    tip = commit(repo, "b.txt", "second")
    assert "main now has your commits" in airlock.attempt("push", sandbox.id, cwd=repo).stderr
    assert sandbox.sh("git rev-parse HEAD; cat own a.txt b.txt; find . ! -user user") == tip + "mine\nchanged\nsecond\n"
    assert "already" in airlock.attempt("push", sandbox.id, cwd=repo).stderr

    on_host(repo, "git switch -qc side")
    side = commit(repo, "c.txt", "third")
    on_host(repo, "git switch -q main")
    assert "another branch is checked out" in airlock.attempt("push", sandbox.id, "side", cwd=repo).stderr
    assert sandbox.sh("git rev-parse side HEAD") == side + tip
    assert "no branch 'none'" in airlock.attempt("push", sandbox.id, "none", cwd=repo).stderr


def test_no_kind_of_work_is_overwritten(airlock, create, repo):
    sandbox = create("--repo", repo)
    start = on_host(repo, "git rev-parse HEAD")
    on_host(repo, "echo users > a.txt; git add a.txt")
    tip = commit(repo, "b.txt", "users")
    state = "git rev-parse HEAD; git status --short; cat ?.txt || true"
    for work in (
        "echo agents > a.txt",
        "rm a.txt",
        "echo agents > b.txt",
        "echo agents > b.txt; echo b.txt > .gitignore",
        "echo agents > c.txt; git add c.txt; git commit -qm own",
    ):
        before = sandbox.sh(f"git reset -q --hard {start.strip()}; git clean -qfx; {work}; {state}")
        assert "git merge host/main" in airlock.attempt("push", sandbox.id, cwd=repo).stderr
        assert sandbox.sh(f"{state}; git rev-parse host/main") == before + tip


@pytest.mark.slow
def test_a_round_trip_keeps_the_users_commits_and_the_agents_later_work(airlock, create, repo):
    on_host(repo, "echo edited > a.txt")
    sandbox = create("--repo", repo)
    sandbox.sh("echo new > new")
    branch = airlock("pull", sandbox.id, cwd=repo).strip()
    # One commit has both the edit that the sandbox got, and another change.
    tip = on_host(repo, f"git merge -q {branch}; echo users > new; git commit -qam mixed; git rev-parse HEAD")

    before = sandbox.sh("echo clash > new; git rev-parse HEAD; git status --short")
    assert "unchanged" in airlock.attempt("push", sandbox.id, cwd=repo).stderr
    assert sandbox.sh("git rev-parse HEAD; git status --short; cat new") == before + "clash\n"

    sandbox.sh("echo new > new; echo later > later")
    airlock("push", sandbox.id, cwd=repo)
    assert sandbox.sh("git rev-parse HEAD; git status --short; cat new") == tip + "?? later\nusers\n"
    airlock("pull", sandbox.id, cwd=repo)
    assert on_host(repo, f"git rev-parse {branch}^; git diff --name-only HEAD {branch}") == tip + "later\n"


@pytest.mark.slow
def test_the_sandbox_follows_history_that_the_user_rewrites(airlock, create, repo):
    on_host(repo, "echo edited > a.txt")
    sandbox = create("--repo", repo)

    def push_after(script):
        tip = on_host(repo, f"{{ {script}; }} >&2; git rev-parse HEAD")
        airlock("push", sandbox.id, cwd=repo)
        assert sandbox.sh("git rev-parse HEAD; git status --short") == tip

    push_after("echo further > a.txt; git commit -qam second")
    push_after("git commit -q --amend -m amended")
    sandbox.sh("echo own > own; git add own; git commit -qm own")
    branch = airlock("pull", sandbox.id, cwd=repo).strip()
    assert "unchanged" in (commit(repo, "b.txt", "unmerged") and airlock.attempt("push", sandbox.id, cwd=repo).stderr)
    push_after(f"git reset --hard HEAD^; git merge --squash {branch}; git commit -qm squashed")

    for name in ("fix", "fix/login"):
        on_host(repo, f"git branch {name}")
        airlock("push", sandbox.id, name, cwd=repo)
        on_host(repo, f"git branch -qD {name}")


@pytest.mark.slow
def test_a_shallow_clone_whose_boundary_has_moved(airlock, create, repo, tmp_path):
    on_host(tmp_path, f"git clone -q --depth 1 file://{repo} shallow")
    sandbox = create("--repo", tmp_path / "shallow")
    tip = commit(repo, "b.txt", "second") and commit(repo, "b.txt", "third")
    on_host(tmp_path / "shallow", "git fetch -q --depth 1; git reset -q --hard origin/main")
    airlock("push", sandbox.id, cwd=tmp_path / "shallow")
    assert sandbox.sh("git log --all >/dev/null; git rev-parse HEAD") == tip


@pytest.mark.slow
def test_a_submodules_commits_go_in_too(airlock, create, repo, tmp_path):
    new_repository(tmp_path / "lib")
    on_host(repo, "git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib")
    sandbox = create("--repo", repo)
    on_host(repo / "lib", "git config user.name Test; git config user.email test@example.com")
    commit(repo / "lib", "b.txt", "inner")
    on_host(repo, "git commit -qam newer")
    airlock("push", sandbox.id, cwd=repo)
    assert sandbox.sh("git status --short; cat lib/b.txt") == "inner\n"
