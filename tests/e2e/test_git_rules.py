"""Rules about git, with real git in the guest and git's own HTTP backend as the origin."""

import gzip
import json

import pytest

from lab.git_host import git_host
from support import OWN_ROOT, Sandbox, eventually, new_repository, on_host

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

PASSWORD = "ghp_the-git-hosts-password-012345"
REPOSITORY = "git.example.com/acme/app"


@pytest.fixture(scope="module")
def origin(airlock, lab, tmp_path_factory):
    """The folder of the repository that the host serves."""
    folder = tmp_path_factory.mktemp("git")
    new_repository(folder / "seed")
    on_host(
        folder,
        "git -C seed branch agent/old; git clone -q --bare seed acme/app.git; git clone -q --bare seed acme/other.git",
    )
    airlock("secret", "set", "GIT", "--for", "git.example.com", input=PASSWORD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(lab.shared.sites, "git.example.com", git_host(folder, PASSWORD))
        yield folder / "acme/app.git"


@pytest.fixture(scope="module")
def clone(airlock, origin):
    sandbox = Sandbox(airlock, "--env", f"GIT_SSL_CAINFO={OWN_ROOT}", "--secret", f"GIT@GIT-FETCH {REPOSITORY}")
    sandbox.sh(f"""git clone -q https://{REPOSITORY}.git app; cd app
    git config user.name Agent; git config user.email a@example.com
    git commit -q --allow-empty -m 'Mend the parser'; git tag v1""")
    return sandbox


def refs_of(origin):
    return dict(reversed(line.split()) for line in on_host(origin, "git show-ref").splitlines())


def test_a_push_changes_only_the_refs_that_a_rule_names(clone, origin):
    before = refs_of(origin)
    assert "no rule allows a push to this repository" in clone.attempt("git -C app push origin main").stderr
    clone.policy("--secret", f"GIT@GIT-FETCH,GIT-PUSH {REPOSITORY}#agent/*")
    for refspecs, reason in [
        (
            "main",
            f"no rule allows a push to refs/heads/main; to allow it, use --allow 'GIT-PUSH {REPOSITORY}.git#main'",
        ),
        (":agent/old", "no rule allows the deletion of refs/heads/agent/old"),
        ("v1", "no rule allows a push to refs/tags/v1"),
        ("main:agent/x main", "no rule allows a push to refs/heads/main"),
    ]:
        done = clone.attempt(f"git -C app push origin {refspecs}")
        assert (done.returncode, "[remote rejected]" in done.stderr, reason in done.stderr) == (1, True, True), (
            done.stderr
        )
    assert "no rule allows a fetch" in clone.attempt("git ls-remote https://git.example.com/acme/other.git").stderr
    assert refs_of(origin) == before

    # Git sends a pack that is larger than its buffer in chunks, after an empty push.
    clone.sh("cd app; head -c 100K /dev/urandom >big; git add .; git commit -qm big; git config http.postBuffer 66000")
    assert "[remote rejected]" in clone.attempt("git -C app push origin main").stderr
    clone.sh("git -C app push -q origin main:agent/x")
    assert refs_of(origin) == before | {"refs/heads/agent/x": clone.sh("git -C app rev-parse main").strip()}
    assert [update["ref"] for update in clone.audit("request")[-1]["refs"]] == ["refs/heads/agent/x"]
    suggested = clone.airlock.request("GET", clone.path + "/policy/suggestion")[1]["policy"]
    assert [binding["rules"] for binding in suggested["secrets"]] == [[f"GIT-FETCH,GIT-PUSH {REPOSITORY}#agent/*"]]


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_a_push_that_is_made_by_hand_is_judged_alike(clone, origin, airlock, coding):
    clone.policy("--secret", f"GIT@GIT-PUSH {REPOSITORY}#agent/*")
    before = refs_of(origin)
    tip, none = before["refs/heads/main"], "0" * 40
    empty_pack = bytes.fromhex("5041434b0000000200000000029d08823bd8a8eab510ad6ac75c823cfd3ed31e")

    def push(*commands):
        lines = [" ".join(commands[0]) + "\0 report-status", *map(" ".join, commands[1:])]
        body = "".join(f"{len(line) + 4:04x}{line}" for line in lines).encode() + b"0000" + empty_pack
        airlock.request("PUT", f"{clone.path}/file?path=/root/push", gzip.compress(body) if coding == "gzip" else body)
        headers = f"-H 'Content-Type: application/x-git-receive-pack-request' -H 'Content-Encoding: {coding}'"
        return clone.curl(f"-u x:$GIT {headers} --data-binary @push https://{REPOSITORY}.git/git-receive-pack")[1]

    allowed = (none, tip, f"refs/heads/agent/{coding}")
    for forbidden in [(tip, none, "refs/heads/main"), (none, tip, "refs/tags/v2"), (none, tip, "refs/heads/other")]:
        assert "airlock: no rule allows" in push(allowed, forbidden)
    assert refs_of(origin) == before
    assert f"ok {allowed[2]}" in push(allowed)
    assert refs_of(origin) == before | {allowed[2]: tip}


def test_a_denied_ref_stays_and_a_person_sees_the_refs_and_commits_of_a_push(airlock, clone, origin):
    clone.policy("--secret", "GIT", "--deny", f"GIT-PUSH {REPOSITORY}#main", "--ask", f"GIT-PUSH {REPOSITORY}")
    assert (
        f"the rule 'GIT-PUSH {REPOSITORY}#main' denies a push to" in clone.attempt("git -C app push origin main").stderr
    )
    clone.sh("git -C app commit -q --allow-empty -m 'Speed up the lexer'")
    with clone.start("git -C app push -q origin main:review") as pushing:
        (request,) = eventually(lambda: json.loads(airlock("approvals", "--json")))
        assert ([update["ref"] for update in request["refs"]], request["body"]) == (["refs/heads/review"], "")
        shown = airlock("approvals")
        assert ("refs/heads/review is new" in shown, "Speed up the lexer (Agent <a@example.com>)" in shown) == (
            True,
            True,
        )
        assert "refs/heads/review" not in refs_of(origin)
        airlock("approve", "--always", request["id"])
        assert pushing.wait(60) == 0
    assert refs_of(origin)["refs/heads/review"] == request["commits"][0]["id"]
    verdicts = [
        airlock.request(
            "POST", clone.path + "/policy/explain", {"method": "GIT-PUSH", "url": f"{REPOSITORY}.git#{ref}"}
        )[1]["verdict"]
        for ref in ("review", "other", "main")
    ]
    assert verdicts == ["allow", "ask", "deny"]
