"""A git repository in, and a branch out."""

import hashlib
import json

import pytest

from support import McpLines, Sandbox, Terminal, eventually
from support import on_host as sh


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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_mistakes_name_the_cause_and_make_no_sandbox(airlock, box, repo):
    before = airlock("ls", "-q")
    for folder, cause in [("/", "not a git repository"), ("/absent", "/absent")]:
        assert cause in airlock.attempt("create", "--repo", folder).stderr
    assert "git failed in the sandbox" in airlock.attempt("pull", box.id, cwd=repo).stderr
    assert airlock("ls", "-q") == before


def commits_of(repo, revisions):
    """Each commit's subject with the files that it changes, oldest first."""
    entries = sh(repo, f"git log --reverse --name-only --format=%x00%s {revisions}").split("\0")[1:]
    return [(" ".join(entry.split("\n")[0].split()[:2]), entry.split("\n", 1)[1].split()) for entry in entries]


@pytest.mark.slow
def test_pulls_stack_whatever_the_agent_does_between_them(airlock, create, repo):
    sh(repo, "git reset -q --hard; rm .git/hooks/*")
    sandbox = create("--repo", repo, "--name", "stack")
    for work in [
        "echo 1 > a.txt",
        "echo 2 > a.txt",
        "echo 3 > a.txt; git commit -qam three",
        "echo 4 > a.txt; git commit -q --amend -am four",
        "echo 5 > a.txt; echo new > new; git switch -qc topic",
        "git checkout -q a.txt; rm new",
    ]:
        sandbox.sh(work)
        airlock("pull", "stack", cwd=repo)
        sh(repo, "git commit -q --allow-empty -m mine; git merge -q airlock/stack -m merge")
        assert sh(repo, "cat a.txt; git ls-files") == sandbox.sh(
            "cat a.txt; git ls-files -co --exclude-standard | sort"
        )
        if "three" in work:
            sh(repo, "git branch -d airlock/stack")
    tip = sh(repo, "git rev-parse airlock/stack")
    airlock("pull", "stack", cwd=repo)
    assert sh(repo, "git rev-parse airlock/stack") == tip

    # What was merged from one branch is not undone by a pull of another.
    sandbox.sh("git switch -qc unrelated v1; echo b > b.txt")
    airlock("pull", "stack", "other", cwd=repo)
    assert sh(repo, "git merge -q other -m merge; cat a.txt b.txt") == "4\nb\n"


@pytest.mark.slow
def test_a_pull_does_not_undo_work_that_has_only_moved(airlock, create, repo):
    sh(repo, "git reset -q --hard; rm .git/hooks/*")
    sandbox = create("--repo", repo, "--name", "mover")
    sandbox.sh("echo x > x; git worktree add -q --detach /other; echo y > /other/y")
    airlock("pull", "mover", cwd=repo)
    assert "name another" in airlock.attempt("pull", "mover", "-w", "/other", cwd=repo).stderr
    sh(repo, "git merge -q airlock/mover")
    sandbox.sh("git switch -qc one; git add x; git commit -qm x; git switch -qc two main; echo z > z")
    assert "name another" in airlock.attempt("pull", "mover", cwd=repo).stderr
    airlock("pull", "mover", "two", cwd=repo)
    assert sh(repo, "git merge -q two -m merge; cat x z") == "x\nz\n"


@pytest.mark.slow
def test_the_users_own_edits_are_in_no_commit_of_the_agents(airlock, create, repo):
    sh(repo, "rm .git/hooks/*")
    made = airlock.attempt("create", "--repo", repo)
    assert ("untracked files stay behind" in made.stderr, "notes" in made.stderr, ".env" in made.stderr) == (
        True,
        True,
        False,
    )
    airlock("rm", made.stdout.strip())
    apart = create("--repo", repo)
    builds_on, sweeps_in, displaces = apart.fork("-n", "3")

    apart.sh("echo x > agent.txt; echo secret > .env")
    assert "git ignores them: .env" in airlock.attempt("pull", apart.id, "apart", cwd=repo).stderr
    assert commits_of(repo, "main..apart") == [("Uncommitted work", ["agent.txt"])]

    builds_on.sh("echo more >> a.txt")
    airlock("pull", builds_on.id, "built", cwd=repo)
    assert commits_of(repo, "main..built") == [("Your uncommitted", ["a.txt"]), ("Uncommitted work", ["a.txt"])]
    assert sh(repo, "git show built^:a.txt built:a.txt") == "edited\nedited\nmore\n"

    sweeps_in.sh("echo x > agent.txt; git add -A; git commit -qm 'the agent'")
    airlock("pull", sweeps_in.id, "swept", cwd=repo)
    sweeps_in.sh("echo y > agent.txt; git commit -qam 'once more'")
    airlock("pull", sweeps_in.id, "swept", cwd=repo)
    assert commits_of(repo, "main..swept") == [
        ("Your uncommitted", ["a.txt", "staged.bin", "sub/gone"]),
        ("the agent", ["agent.txt"]),
        ("once more", ["agent.txt"]),
    ]

    displaces.sh("mkdir -p sub/gone; echo x > sub/gone/file")
    airlock("pull", displaces.id, "displaced", cwd=repo)
    assert sh(repo, "git show displaced:sub/gone/file") == "x\n"
    assert (
        sh(repo, "git stash -q --keep-index; git stash pop -q; git reset -q; git merge -q apart; cat a.txt")
        == "edited\n"
    )


def new_branches(repo):
    return sh(repo, "git branch --list 'airlock/*' --format='%(refname:short)'").split()


@pytest.mark.slow
def test_run_brings_every_change_back_or_keeps_the_sandbox(airlock, repo):
    def run(script):
        return airlock.attempt("run", "--name", "job", "--repo", repo, "--", "sh", "-ec", script)

    before = airlock("ls", "-q")
    assert (run("echo out; git status >/dev/null").stdout, new_branches(repo)) == ("out\n", [])
    result = run("""
        git stash -q; git switch -qc fix/one; echo fix > fix; git add fix; git commit -qm fix
        git switch -q main; echo new > new; exit 3
    """)
    expected = {"airlock/job": "new", "airlock/job-fix-one": "fix", "airlock/job-stash-0": "staged.bin"}
    assert (result.returncode, new_branches(repo), airlock("ls", "-q")) == (3, list(expected), before)
    for branch, file in expected.items():
        assert (f"branch {branch}\n" in result.stderr, sh(repo, f"git ls-tree --name-only {branch} {file}")) == (
            True,
            file + "\n",
        )
    assert "branch airlock/job-2\n" in run("git commit -qm mine").stderr
    assert "job-detached\n" in run("git checkout -q --detach; git commit -qm lost; git checkout -q main").stderr
    copied = airlock.attempt("run", "--repo", repo, "--copy", f"{repo}/notes:/workspace/copy", "--", "cat", "copy")
    assert (copied.stdout, "branch" in copied.stderr) == ("LEAK-untracked\n", False)

    for script, status in [("git init -q .env/inner; echo x > .env/inner/file", 0), ("echo x > file; rm -r .git", 125)]:
        result = run(script)
        assert (result.returncode, "keeping sandbox" in result.stderr) == (status, True), result.stderr
        assert json.loads(airlock("inspect", "job"))["lease_ms"] == 0
        airlock("rm", "job")


@pytest.mark.host_only
@pytest.mark.slow
def test_mcp_brings_work_back_and_that_of_a_killed_client_is_kept(airlock, repo):
    before = airlock("ls", "-q")
    model, killed = McpLines(airlock, "--repo", repo), McpLines(airlock, "--repo", repo)
    killed("fork")
    changed = Sandbox(airlock, existing=killed("run_command", command="hostname | tee work").split()[0])
    killed.process.kill()
    killed.close()
    model("fork")
    for sandbox in ("main", "fork-1"):
        model("write_file", sandbox=sandbox, path="who", content=sandbox)
    model("remove", name="fork-1")
    complaints = model.close()
    assert sorted(sh(repo, f"git show {branch}:who") for branch in new_branches(repo) if branch in complaints) == [
        "fork-1",
        "main",
    ]
    eventually(lambda: changed.state == "suspended" and airlock("ls", "-q") == before + changed.id + "\n")
    airlock("pull", changed.id, "rescued", cwd=repo)
    assert sh(repo, "git show rescued:work") == changed.id + "\n"
    airlock("rm", changed.id)


@pytest.mark.host_only
@pytest.mark.slow
def test_on_a_terminal_rm_asks_before_it_removes_work_that_was_never_pulled(airlock, create, repo):
    untouched = create("--repo", repo)
    pulled, confirmed, forced = untouched.fork("-n", "3")
    for sandbox in (pulled, confirmed, forced):
        sandbox.write("work", "precious")
    for sandbox, answer, status in [(pulled, "", 1), (confirmed, "y", 0)]:
        with Terminal(airlock, "rm", sandbox.id) as terminal:
            terminal.expect("has work that was never pulled")
            terminal.type(answer + "\n")
            assert terminal.process.wait(60) == status
    airlock("pull", pulled.id, cwd=repo)
    for arguments in ([untouched.id, pulled.id], ["-f", forced.id]):
        with Terminal(airlock, "rm", *arguments) as terminal:
            assert terminal.process.wait(60) == 0


@pytest.mark.slow
def test_a_repository_with_no_commit_goes_in_and_its_work_comes_back(airlock, tmp_path):
    sh(tmp_path, "git init -qb trunk")
    assert airlock("run", "--repo", tmp_path, "--", "git", "branch", "--show-current") == "trunk\n"
    sh(tmp_path, "echo plan > plan.md; git add plan.md")
    assert airlock("run", "--repo", tmp_path, "--", "git", "status", "--short") == "A  plan.md\n"
    assert sh(tmp_path, "git branch") == ""
    airlock("run", "--repo", tmp_path, "--name", "first", "--", "cp", "plan.md", "done.md")
    assert commits_of(tmp_path, "airlock/first") == [
        ("Your uncommitted", ["plan.md"]),
        ("Uncommitted work", ["done.md"]),
    ]


@pytest.mark.slow
def test_submodules_arrive_as_they_are_checked_out_and_their_work_comes_back(airlock, create, tmp_path):
    sh(
        tmp_path,
        """
        export HOME=$PWD; git config --global user.name Me; git config --global user.email me@example.com
        git config --global protocol.file.allow always
        for name in inner lib unused top; do
          git init -q $name; echo $name > $name/file; git -C $name add .; git -C $name commit -qm $name
        done
        git -C lib submodule -q add ../inner; git -C lib commit -qm 'add inner'
        cd top; git submodule -q add ../lib 'the lib'; git submodule -q add ../unused; git commit -qm 'add both'
        git submodule -q update --init --recursive; git submodule -q deinit unused
        echo edited > 'the lib/file'
        """,
    )
    top = tmp_path / "top"
    look = "cat 'the lib/file' 'the lib/inner/file'; ls unused; git status --short"
    result = airlock.attempt("run", "--repo", top, "--", "sh", "-ec", look)
    assert (result.stdout, result.stderr) == ('edited\ninner\n m "the lib"\n', "")

    work = "cd 'the lib/inner'; echo new > new; git add new; git -c user.name=A -c user.email=a@b commit -qm work"
    result = airlock.attempt("run", "--repo", top, "--name", "deep", "--", "sh", "-ec", work)
    assert (result.returncode, "of the submodule 'the lib/inner'" in result.stderr) == (0, True), result.stderr
    assert sh(top / "the lib/inner", "git show airlock/deep:new") == "new\n"
    assert sh(top / "the lib", "git rev-parse airlock/deep:inner") == sh(
        top / "the lib/inner", "git rev-parse airlock/deep"
    )
    assert "deep" not in airlock("ls")

    (tmp_path / "copied").write_text("x")
    sandbox = create("--repo", top, "--copy", f"{tmp_path}/copied:/workspace/the lib/inner/copied")
    commit = "git -c user.name=A -c user.email=a@b commit -qam"
    for round_ in "12":
        sandbox.sh(f"cd 'the lib'; echo {round_} > more; git add more; {commit} work; cd ..; {commit} bump")
        airlock("pull", sandbox.id, "both", cwd=top)
        named = sh(top, "git rev-parse 'both:the lib'").strip()
        assert sh(top / "the lib", f"git show both:more; git branch --contains {named} | wc -l") == f"{round_}\n1\n"
    assert "both" not in sh(top / "the lib/inner", "git branch")

    hide = f"cd 'the lib'; {commit} mine; cd ..; git submodule -q deinit -f 'the lib'"
    assert "keeping sandbox" in airlock.attempt("run", "--repo", top, "--name", "hid", "--", "sh", "-ec", hide).stderr
    airlock("rm", "hid")


@pytest.mark.host_only
@pytest.mark.slow
def test_lfs_files_arrive_with_their_content_and_new_ones_come_back(airlock, tmp_path):
    sh(
        tmp_path,
        r"""
        git init -q; git config user.name Me; git config user.email me@example.com
        git lfs install --local --skip-repo >/dev/null
        git config filter.lfs.clean 'git-lfs clean -- %f'; git config filter.lfs.smudge 'git-lfs smudge -- %f'
        git lfs track '*.bin' >/dev/null
        head -c 5000 /dev/urandom > model.bin; echo old > edited.bin; git add .; git commit -qm first
        echo newer > edited.bin
        """,
    )
    script = "sha256sum < model.bin; cat edited.bin; touch *.bin; git status --short; echo made > new.bin"
    result = airlock.attempt("run", "-u", "user", "--repo", tmp_path, "--name", "large", "--", "sh", "-ec", script)
    digest = hashlib.sha256((tmp_path / "model.bin").read_bytes()).hexdigest()
    assert result.stdout == f"{digest}  -\nnewer\nM  edited.bin\n", result.stderr
    assert commits_of(tmp_path, "HEAD..airlock/large") == [("Uncommitted work", ["new.bin"])]
    assert sh(tmp_path, "git show airlock/large:new.bin").startswith("version https://git-lfs")
    assert sh(tmp_path, "git merge -q airlock/large; cat new.bin") == "made\n"


def test_a_file_that_was_committed_without_the_lfs_filter_is_not_taken_for_work(airlock, tmp_path):
    commit = "git add .; git -c user.name=Me -c user.email=me@example.com commit -qm first"
    sh(tmp_path, f"git init -q; echo '*.bin filter=lfs' > .gitattributes; echo raw > a.bin; {commit}")
    script = "touch a.bin; git status --short; cat a.bin"
    assert (
        airlock("run", "--repo", tmp_path, "--", "sh", "-ec", script, env=airlock.env | {"GIT_CONFIG_NOSYSTEM": "1"})
        == "raw\n"
    )
    assert "airlock" not in sh(tmp_path, "git branch")


def test_diff_lists_only_what_has_changed_since_the_repository_arrived(airlock, create, repo, tmp_path):
    (tmp_path / "copied").write_text("x")
    sh(repo, "mkdir docs; echo 1 > docs/one; echo 2 > docs/two; ln -s a.txt link; git add docs link")
    sandbox = create("--repo", repo, "--copy", f"{tmp_path}/copied:/workspace/copied")
    assert airlock("diff", sandbox.id) == ""
    sandbox.sh("echo EDITED > a.txt; touch staged.bin; touch -h link; rm -r docs; echo x > .env; git commit -qam next")
    assert airlock("diff", sandbox.id).splitlines() == ["A /workspace/.env", "C /workspace/a.txt", "D /workspace/docs"]
