"""A git repository in, and a branch out."""

import os
import subprocess

import pytest

ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def sh(folder, script):
    return subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=ENV, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "my repo").mkdir()
    sh(
        tmp_path / "my repo",
        r"""
        git init -qb main; git config user.name "It's \$(me)"; git config user.email me@example.com
        git remote add origin https://me:LEAK-url@git.example.com/acme/app.git
        git config http.extraHeader 'Authorization: LEAK-config'
        echo .env > .gitignore; echo one > a.txt; mkdir sub; echo old > sub/gone
        git add .; git commit -qm first; git tag v1
        echo two > a.txt; git commit -qam second; git branch side v1
        echo LEAK-stash > a.txt; git stash -q
        echo LEAK-ignored > .env; echo LEAK-untracked > notes
        printf '#!/bin/sh\ntouch hook-ran # LEAK-hook\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*
        echo edited > a.txt; printf '\0\1' > staged.bin; git add staged.bin; rm sub/gone
        """,
    )
    return tmp_path / "my repo"


def test_history_and_tracked_files_go_in_and_nothing_else(create, repo):
    sandbox = create("--repo", repo / "sub")
    assert sandbox.sh("pwd; git log --format=%s; git branch --format='%(refname:short)'; git tag").split() == [
        "/workspace",
        "second",
        "first",
        "main",
        "side",
        "v1",
    ]
    assert sandbox.sh("git status --short; cat a.txt") == "M  a.txt\nA  staged.bin\nD  sub/gone\nedited\n"
    assert (
        sandbox.sh("git config remote.origin.url; git config user.name")
        == "https://git.example.com/acme/app.git\nIt's $(me)\n"
    )
    assert "LEAK" not in sandbox.sh(
        "git cat-file --batch-all-objects --batch; grep -ra LEAK . /tmp || true", errors="replace"
    )
    assert sandbox.read("a.txt") == "edited\n"


def test_pull_brings_commits_and_uncommitted_work_and_touches_nothing_else(airlock, create, repo):
    sandbox = create("--repo", repo, "--name", "worker")
    sandbox.sh("git commit -qm third; echo new > 'new file'; echo x > .env")
    before = sh(repo, "git status --short; git rev-parse HEAD"), sandbox.sh("git status --short; find .git/objects")
    assert airlock("pull", "worker", cwd=repo) == "airlock/worker\n"
    assert sh(repo, "git log --format=%s airlock/worker").splitlines()[1:] == ["third", "second", "first"]
    assert sh(repo, "git ls-tree -r --name-only airlock/worker").splitlines() == [
        ".gitignore",
        "a.txt",
        "new file",
        "staged.bin",
    ]
    assert (
        sh(repo, "git status --short; git rev-parse HEAD"),
        sandbox.sh("git status --short; find .git/objects"),
    ) == before

    sandbox.write("new file", "newer")
    airlock("pull", "worker", "--repo", repo)
    assert sh(repo, "git show 'airlock/worker:new file'; git fsck --no-dangling") == "newer"
    assert not (repo / "hook-ran").exists()

    sh(repo, "git branch mine $(git commit-tree -m mine v1^{tree})")
    for branch, cause in [
        ("main", "is checked out"),
        ("mine", "commits that the sandbox lacks"),
        ("a..b", "cannot name"),
    ]:
        assert cause in airlock.attempt("pull", "worker", branch, cwd=repo).stderr
    assert sh(repo, "git log --format=%s mine") == "mine\n"
    airlock("pull", "worker", "mine", "--force", cwd=repo)


def test_pull_names_what_it_leaves_and_never_drops_a_commit_that_it_brought(airlock, create, repo):
    sandbox = create("--repo", repo)
    sandbox.sh("""
        git commit -qm kept; git init -q bare; git clone -q . app
        git switch -qc other; git commit -qm other --allow-empty; git switch -q main
    """)
    result = airlock.attempt("pull", sandbox.id, "work", cwd=repo)
    assert result.returncode == 0, result.stderr
    for note in ("not pulled: app,", "not pulled: refs/heads/other,", "bare/"):
        assert note in result.stderr
    sandbox.sh("git reset -q --hard HEAD^")
    assert "commits that the sandbox lacks" in airlock.attempt("pull", sandbox.id, "work", cwd=repo).stderr


def test_a_merge_in_progress_and_line_ends_that_were_never_normalised(airlock, create, repo):
    sh(
        repo,
        r"""
        git reset -q --hard; printf 'a\r\n' > dos.txt; git add dos.txt; git commit -qm dos
        git switch -q side; echo theirs > a.txt; git commit -qam theirs; git switch -q main
        echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm attributes
        git merge side || touch dos.txt
    """,
    )
    sandbox = create("--repo", repo)
    sandbox.write("a.txt", "resolved")
    airlock("pull", sandbox.id, "merged", cwd=repo)
    assert sh(repo, "git rev-parse merged^1 merged^2") == sh(repo, "git rev-parse main side")


def test_a_shallow_clone_with_no_branch_and_no_change(airlock, create, repo, tmp_path):
    sh(tmp_path, f"git clone -q --depth 1 'file://{repo}' shallow; git -C shallow checkout -q --detach")
    sandbox = create("--repo", tmp_path / "shallow")
    assert sandbox.sh("git log --format=%s; git remote") == "second\n"
    airlock("pull", sandbox.id, "same", cwd=tmp_path / "shallow")
    sandbox.write("b.txt", "b")
    airlock("pull", sandbox.id, "more", cwd=tmp_path / "shallow")
    assert len(set(sh(tmp_path / "shallow", "git rev-parse HEAD same more^").split())) == 1


def test_pull_refuses_a_tree_that_would_plant_a_hook(airlock, create, repo):
    sandbox = create("--repo", repo)
    sandbox.sh(r"""
        blob=$(echo 'touch pwned' | git hash-object -w --stdin)
        hooks=$(printf '100755 blob %s\tpost-checkout\n' $blob | git mktree)
        dot=$(printf '40000 tree %s\thooks\n' $hooks | git mktree)
        evil=$(git commit-tree -p HEAD -m evil $(printf '40000 tree %s\t.git\n' $dot | git mktree))
        git update-ref HEAD $(git commit-tree -p $evil -m innocent HEAD^{tree})
    """)
    before = sh(repo, "git for-each-ref; git cat-file --batch-all-objects --batch-check")
    assert "refusing the sandbox's work" in airlock.attempt("pull", sandbox.id, cwd=repo).stderr
    sandbox.sh(r"printf '#!/bin/sh\necho --upload-pack=evil\n' > /usr/local/bin/sh; chmod +x /usr/local/bin/sh")
    assert "in place of a commit's id" in airlock.attempt("pull", sandbox.id, cwd=repo).stderr
    assert sh(repo, "git for-each-ref; git cat-file --batch-all-objects --batch-check") == before


def test_mistakes_name_the_cause_and_make_no_sandbox(airlock, box, repo, tmp_path):
    before = airlock("ls", "-q")
    sh(tmp_path, "git init -q empty")
    for folder, cause in [("/", "not a git repository"), (tmp_path / "empty", "no commit yet"), ("/absent", "/absent")]:
        assert cause in airlock.attempt("create", "--repo", folder).stderr
    assert "git failed in the sandbox" in airlock.attempt("pull", box.id, cwd=repo).stderr
    assert airlock("ls", "-q") == before
