"""Policy files, named policies, the ceiling, and changes to a running sandbox."""

import json
import time

import pytest

from lab.network import PRIVATE
from support import Sandbox, eventually

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

POLICY = """version = 1
allow = [
  "*.example.com",
]
deny = ["neighbour.example.com", "DELETE api.example.com/admin/**"]

[[secrets]]
name = "TOKEN"
rules = ["GET api.example.com/user"]
"""


def explain(sandbox, *request):
    return json.loads(sandbox.airlock("policy", "explain", "--json", sandbox.id, *request))


def test_a_file_as_people_save_it_means_what_the_clean_one_means(airlock, box, token, tmp_path):
    (tmp_path / "clean.toml").write_text(POLICY)
    messy = POLICY.replace("neighbour.example", "Neighbour.EXAMPLE").replace("DELETE", "delete").replace("\n", "\r\n")
    (tmp_path / "messy.toml").write_bytes(b"\xef\xbb\xbf" + messy.encode())
    (tmp_path / "same.json").write_text(airlock("policy", "check", tmp_path / "clean.toml"))
    box.policy(tmp_path / "clean.toml")
    (tmp_path / "shown.toml").write_text(airlock("policy", "show", box.id))
    assert len({airlock("policy", "check", file) for file in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (POLICY.replace('"*.example.com"', '"a.*.com"'), "policy:3: bad rule 'a.*.com'"),
        (POLICY.replace("deny", "denny"), "policy:5: unknown field 'denny'"),
        ('{"version": 1,\n "deny": ["a.test"],\n "deny": []}', "policy:3: field 'deny' is given twice"),
        ("", "policy:1: it needs 'version = 1'"),
        (POLICY.replace("TOKEN", "ABSENT"), "no secret 'ABSENT'"),
        ('version = 1\nextends = "absent"', "no policy 'absent'"),
    ],
)
def test_a_mistake_names_its_line_and_changes_nothing(airlock, box, tmp_path, text, cause):
    (tmp_path / "policy").write_text(text)
    before = airlock("policy", "show", box.id), airlock("ls", "-q")
    for command in (["policy", "set", box.id], ["create", "--policy"]):
        result = airlock.attempt(*command, tmp_path / "policy")
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert (airlock("policy", "show", box.id), airlock("ls", "-q")) == before


def test_deny_beats_allow_in_every_spelling(airlock, box, token, world):
    airlock("policy", "set", box.id, "-", input=POLICY)
    status, body = box.curl("https://neighbour.example.com/")
    assert (status, "'neighbour.example.com' denies it" in body, world.dns.queries) == (403, True, [])
    for path in ("/admin", "/ADMIN/x", "//admin", "/admin;x", "/admin%2Fx", "/%2561dmin", "/a/../admin"):
        assert box.curl(f"-X DELETE --path-as-is 'https://api.example.com{path}'")[0] == 403, path
    assert world.shared.connections == 0
    assert box.curl("-X DELETE https://api.example.com/administrator")[0] == 200


def test_explain_gives_the_verdict_and_sends_nothing(airlock, box, token, world):
    airlock("policy", "set", box.id, "-", "--ask", "POST *", input=POLICY)
    allowed = explain(box, "get", "https://API.example.com/user?x=1")
    assert (allowed["verdict"], allowed["rule"], allowed["secrets"]) == ("allow", "*.example.com", ["TOKEN"])
    assert explain(box, "http://api.example.com/user")["secrets"] == []
    assert explain(box, "POST", "api.example.com/user")["verdict"] == "ask"
    assert explain(box, "DELETE", "https://api.example.com/admin/1")["rule"] == "DELETE api.example.com/admin/**"
    assert "--allow tcp://db.example.com:5432" in explain(box, "tcp://db.example.com:5432")["reason"]
    assert "not a URL" in airlock.attempt("policy", "explain", box.id, "ftp://x.test").stderr
    assert (world.dns.queries, world.shared.connections) == ([], 0)


def test_a_named_policy_is_copied_and_can_be_added_to(airlock, create, world):
    airlock("policy", "save", "team", "--allow", "api.example.com", "--deny", "POST *")
    sandbox = create("--policy", "team", "--allow", "neighbour.example.com")
    assert airlock("policy", "ls", "-q") == "team\n"
    assert "POST *" in airlock("policy", "show", "--saved", "team")
    airlock("policy", "rm", "team")
    requests = ["https://api.example.com/", "https://neighbour.example.com/", "-d x https://neighbour.example.com/"]
    assert [sandbox.curl(request)[0] for request in requests] == [200, 200, 403]
    assert "no policy 'team'" in airlock.attempt("create", "--policy", "team").stderr


def test_any_public_host_never_means_a_private_one(fresh, world):
    fresh.serve(*world.serve_flags(), "--allow-private", PRIVATE)
    sandbox = Sandbox(fresh, existing=fresh("create", "--policy", "-", input="version=1\nany_public_host=true").strip())
    assert sandbox.curl("https://evil.example.net/")[0] == 200
    assert sandbox.curl("https://evil.example.net:8443/")[0] == 403
    assert (sandbox.curl("https://intranet.example.com/")[0], world.private.connections) == (403, 0)
    sandbox.policy("--add", "--allow", "GET intranet.example.com")
    assert [sandbox.curl(f"{how} https://intranet.example.com/")[0] for how in ("", "-d x")] == [200, 403]


def test_no_sandbox_exceeds_the_ceiling_even_if_it_was_there_first(fresh, world, tmp_path):
    fresh.serve(*world.serve_flags())
    fresh("secret", "set", "KEY", "--for", "evil.example.net", input="value")
    sandbox = Sandbox(fresh, "--allow", "*", "--allow", "api.example.com", "--secret", "KEY")
    fresh.stop()
    ceiling = tmp_path / "ceiling.toml"
    ceiling.write_text('version = 1\napproved = ["a.test"]')
    assert "ceiling.toml:2: a ceiling has only" in fresh.attempt("serve", "--ceiling", ceiling).stderr
    ceiling.write_text('version = 1\nallow = ["GET *.example.com"]\ndeny = ["neighbour.example.com"]')
    fresh.serve("--ceiling", str(ceiling))
    fresh.stop()
    fresh.serve(*world.serve_flags())
    for request in ("https://evil.example.net/", "https://neighbour.example.com/", "-d x https://api.example.com/"):
        status, body = sandbox.curl(request)
        assert (status, "ceiling" in body) == (403, True)
    assert (world.shared.connections + world.forbidden.connections, set(world.dns.queries)) == (0, {"api.example.com"})
    assert sandbox.curl("https://api.example.com/")[0] == 200
    assert "ceiling allows nothing" in fresh.attempt("create", "--allow", "tcp://db.example.com:5432").stderr
    fresh.stop()
    fresh.serve(*world.serve_flags(), "--ceiling", "none")
    assert sandbox.curl("https://evil.example.net/")[0] == 200


def test_a_change_cuts_what_it_forbids_and_disturbs_nothing_else(box, modern, world):
    rules = ["api.example.com", "h2.example.com", "tcp://db.example.com:5432"]
    box.policy("--allow", "neighbour.example.com", *(word for rule in rules for word in ("--allow", rule)))
    upload = "for i in $(seq 6000); do echo x; sleep 0.05; done | curl -sSf --http1.1 -T - https://api.example.com/sink"
    with (
        box.start("curl -sSN https://neighbour.example.com/drip") as kept,
        box.start("curl -sSN --http1.1 https://api.example.com/drip") as old,
        box.start("curl -sSN https://h2.example.com/drip") as new,
        box.start("cat < /dev/tcp/db.example.com/5432") as tunnel,
        box.start(upload) as uploading,
    ):
        assert [stream.stdout.readline() for stream in (kept, old, new, tunnel)] == [".\n"] * 3 + ["ready\n"]
        eventually(lambda: world.shared.sunk)
        box.policy("--allow", "neighbour.example.com")
        time.sleep(0.2)
        sunk = world.shared.sunk
        assert all(stream.wait(60) != 0 for stream in (old, new, tunnel, uploading))
        assert (world.shared.sunk, kept.poll()) == (sunk, None)
        assert [kept.stdout.readline() for _ in range(100)] == [".\n"] * 100
        kept.terminate()
    assert len([record for record in box.audit() if record["reason"].startswith("the policy changed")]) == 4


def test_a_binding_can_come_and_go_and_keeps_its_placeholder(box, token, world):
    box.policy("--secret", "TOKEN")
    send = f"-H 'Authorization: {box.sh('printf %s $TOKEN')}' https://api.example.com/"
    box.policy("--no-network")
    assert (box.curl(send)[0], box.sh("printf %s $TOKEN")) == (403, "")
    box.policy("--add", "--secret", "TOKEN")
    assert (box.curl(send)[0], world.shared.requests[0].headers["Authorization"]) == (200, token)
    assert "--no-network" in box.airlock.attempt("policy", "set", box.id).stderr


def test_a_copy_has_the_current_policy_before_its_first_packet(airlock, create, world):
    sandbox = create("--allow", "api.example.com")
    sandbox.detach("for i in $(seq 3000); do curl -s http://{api,neighbour}.example.com/; done")
    eventually(lambda: world.shared.requests)
    snapshot = sandbox.snapshot()
    sandbox.policy("--allow", "*.example.com", "--deny", "api.example.com")
    time.sleep(0.2)
    world.reset()
    airlock("rollback", sandbox.id, snapshot)
    (child,) = sandbox.fork()
    for copy in (sandbox, child):
        eventually(lambda copy=copy: [record["status"] for record in copy.audit("request")[-2:]] == [403, 200])
    assert {request.headers["Host"] for request in world.shared.requests} == {"neighbour.example.com"}
    airlock("snapshot", "rm", snapshot)


def test_a_suggested_policy_allows_what_was_done_and_little_else(airlock, create, token, world, tmp_path):
    sandbox = create("--secret", "TOKEN", "--allow", "GET neighbour.example.com", "--deny", "evil.example.net")
    work = """curl -sS -H "Authorization: $TOKEN" https://api.example.com/user
        curl -sS 'https://neighbour.example.com/items/[1-9]' https://neighbour.example.com/
        curl -sS -d x https://wild.example.com:8443/upload"""
    sandbox.sh(work + "; curl -sS https://evil.example.net/; getent hosts db.example.com")
    airlock("rm", sandbox.id)
    text = airlock("policy", "suggest", sandbox.id)
    assert '"POST wild.example.com:8443/upload",  # was refused' in text
    assert '"tcp://db.example.com:PORT"' in text
    (tmp_path / "tight.toml").write_text(text)

    tight = create("--policy", tmp_path / "tight.toml")
    assert "denied" not in tight.sh(work)
    assert explain(tight, "https://neighbour.example.com/items/10")["verdict"] == "allow"
    for method, url in [
        ("GET", "https://api.example.com/repos"),
        ("DELETE", "https://api.example.com/user"),
        ("GET", "https://neighbour.example.com/other"),
        ("GET", "http://neighbour.example.com/"),
        ("GET", "https://evil.example.net/"),
    ]:
        assert explain(tight, method, url)["verdict"] == "deny", url


@pytest.mark.host_only
def test_a_ceiling_holds_for_its_project_alone_and_at_once(airlock, create, world):
    airlock("project", "create", "team")
    team = airlock.with_key("--project", "team", "--role", "admin")
    rules = ["--allow", "api.example.com", "--allow", "neighbour.example.com"]
    box, bystander = Sandbox(team, *rules), create(*rules)
    assert box.curl("https://neighbour.example.com/")[0] == 200
    team("ceiling", "set", "--allow", "GET api.example.com")
    assert '"GET api.example.com"' in team("ceiling", "show")
    status, body = box.curl("https://neighbour.example.com/")
    assert (status, "the project's ceiling" in body) == (403, True)
    assert [box.curl(f"{method} https://api.example.com/")[0] for method in ("", "-XPOST")] == [200, 403]
    assert bystander.curl("https://neighbour.example.com/")[0] == 200
    assert "ceiling allows nothing" in team.attempt("create", "--allow", "evil.example.net").stderr
    assert "ceiling" in team.attempt("template", "import", "registry.example.com/app").stderr
    assert "only 'allow'" in team.request("PUT", "/v1/ceiling", {"approved": ["a.test"]})[1]["message"]
    team("ceiling", "rm")
    assert box.curl("https://neighbour.example.com/")[0] == 200
    team("rm", box.id)
