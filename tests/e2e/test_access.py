"""Every route, with no key, a revoked one, too low a role and another project's key."""

import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from routes import E2B, ENVD, REST
from support import Sandbox, eventually

pytestmark = pytest.mark.fake_guests

ROLES = ["none", "read", "use", "admin", "operator"]
# In the labels, rules and files of all that the owner has, and in no request.
MARK = "hush"


def e2b(client, method, path, body=None):
    return client.request(method, path, body, X_API_Key=client.env.get("AIRLOCK_API_KEY", ""))


@pytest.fixture(scope="module")
def owner(airlock, tmp_path_factory):
    """A project that has one of everything."""
    for project in ("owner", "stranger"):
        airlock("project", "create", project)
    admin = airlock.with_key("its-key", "--project", "owner", "--role", "admin")
    admin("secret", "set", "its_secret", "--for", f"{MARK}.test", input="a value")
    admin("policy", "save", "its-policy", "--allow", f"{MARK}.test")
    admin("ceiling", "set", "--allow", "*", "--deny", f"no.{MARK}.test")
    recipe = f"FROM scratch\nENV WORD={MARK}\nCOPY <<E /f\nE\n"
    admin("template", "build", "-t", "its-template", "-f", "-", tmp_path_factory.mktemp("empty"), input=recipe)
    asked = {"timeout": 3600, "metadata": {"word": MARK}, "envVars": {"A": "private"}}
    made = e2b(admin, "POST", "/sandboxes", asked)[1]
    box = Sandbox(admin, existing=made["sandboxID"])
    box.policy("--ask", f"{MARK}.test", "--secret", "its_secret")
    box.write("/root/file", MARK)
    admin("port", box.id, "80", "--url")
    names = {
        "id": box.id,
        "snapshot": box.snapshot("--label", f"word={MARK}"),
        "command": box.detach(f"echo {MARK}; curl -s https://{MARK}.test/"),
        "request": eventually(lambda: admin("approvals", "-q").strip()),
        "build": e2b(admin, "POST", "/v3/templates", {"name": "its-template"})[1]["buildID"],
        "template": "its-template",
        "volume": admin("volume", "create", "its-volume", "--size", "16M", "--label", f"word={MARK}").strip(),
        "webhook": json.loads(admin("webhook", "create", f"https://{MARK}.test/", "--event=secret.*", "--json"))["id"],
        "secret": "its_secret",
        "key": "its-key",
        "project": "owner",
        "port": "80",
        "host": "absent",
        "session": "absent",
        "hash": "abc",
        "token": "guess",
    }
    build = admin("template", "builds", "-q").strip()
    return SimpleNamespace(admin=admin, box=box, names=names, build=build, token=made["envdAccessToken"])


def belongings(airlock, owner):
    lists = "sandboxes snapshots templates volumes secrets policies approvals keys ceiling events audit webhooks"
    paths = [f"/v1/{name}" for name in lists.split()] + [
        "/v1/projects/owner",
        owner.box.path + "/commands",
        owner.box.path + "/file?path=file",
    ]
    replies = {path: airlock.request("GET", path, Airlock_Project="owner") for path in paths}
    assert all(status == 200 for status, _ in replies.values())
    # Looking leaves traces of its own.
    for key in replies["/v1/keys"][1]["items"]:
        del key["last_used_at"]
    records = [record for record in owner.box.audit() if (record["actor"], record["action"]) != ("operator", "read")]
    return replies | {"audit": records}


@pytest.fixture
def untouched(airlock, owner):
    before = belongings(airlock, owner)
    yield
    assert belongings(airlock, owner) == before


def attempt(client, route, owner):
    """Makes a request of that route which would work for the owner, and which names what the owner has."""
    method, pattern = route.split()
    names = owner.names | {"name": "its_secret" if "/secrets/" in pattern else "its-policy"}
    if pattern.startswith("/v1/builds"):
        names["build"] = owner.build
    body = {
        "POST /v1/sandboxes": {"template": names["snapshot"]},
        "POST /v1/sandboxes/{id}/exec": {"argv": ["true"]},
        "POST /v1/sandboxes/{id}/rollback": {"snapshot": names["snapshot"]},
        "POST /v1/sandboxes/{id}/policy/explain": {"url": "https://a.test/"},
        "PUT /v1/secrets/{name}": {"value": "theirs", "rules": ["a.test"]},
        "PUT /v1/policies/{name}": {"extends": "its-policy"},
        "POST /v1/templates/import": {"source": "its-template", "pull": "missing"},
        "POST /v1/templates/build": {"name": "copy", "dockerfile": "FROM its-template"},
        "POST /v1/projects": {"name": "more"},
        "POST /v1/volumes": {"name": "copy", "source": "its-volume"},
        "POST /volumes": {"name": "theirs"},
        "POST /sandboxes": {"templateID": names["snapshot"]},
        "POST /v2/sandboxes": {"templateID": "its-template"},
        "POST /sandboxes/{id}/timeout": {"timeout": 0},
        "POST /v3/templates": {"name": "its-template"},
        "POST /templates/tags": {"target": "its-template", "tags": ["more"]},
        "DELETE /templates/tags": {"name": "its-template", "tags": ["default"]},
        "POST /secrets": {"name": "other", "value": "theirs"},
        "POST /secrets/{secret}": {"value": "theirs"},
    }.get(route)
    path = pattern.format(**names) + ("?path=/root/file" if re.search("/(file|archive|stat|folder)$", pattern) else "")
    if route in E2B:
        return e2b(client, method, path, body)
    upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"} if pattern.endswith("/tunnel") else {}
    return client.request(method, path, body, Content_Type="application/json", **upgrade)


def needing(least):
    return [route for route, role in (REST | E2B).items() if ROLES.index(role) >= ROLES.index(least)]


def test_the_roles_are_those_that_were_meant():
    assert (len(REST) > 75, len(E2B), len(ENVD)) == (True, 44, 20)
    assert {route for route, role in (REST | E2B).items() if role == "none"} == {
        "GET /healthz",
        "GET /readyz",
        "GET /v1/sign-in",
        "POST /v1/sign-in/openid",
        "POST /v1/session",
        "PUT /templates/uploads/{token}",
    }
    assert set(needing("admin")) == {
        route
        for route in REST | E2B
        if re.search(r"/(keys|storage|hosts|webhooks|sessions|daemon/stop)", route)
        or re.search(r"^(?!GET).*/(secrets|approvals|ceiling|projects)", route)
    }
    assert {route for route in REST | E2B if not route.startswith("GET")} - set(needing("use")) == {
        "POST /v1/policy-files",
        "POST /v1/sandboxes/{id}/policy/explain",
        *("POST /v1/sign-in/links", "POST /v1/sign-in/openid", "POST /v1/session", "DELETE /v1/session"),
        "PUT /templates/uploads/{token}",
    }


@pytest.mark.parametrize("key", ["absent", "unknown", "revoked"])
def test_without_a_key(airlock, owner, key):
    client = airlock.with_key("brief", "--project", "owner", "--role", "admin")
    assert client.request("GET", owner.box.path)[0] == 200
    airlock("key", "rm", "--project", "owner", "brief")
    if key != "revoked":
        client.env["AIRLOCK_API_KEY"] = "alk_" + "0" * 40 if key == "unknown" else ""
    before = belongings(airlock, owner)
    for route in [*needing("read"), "PUT /templates/uploads/{token}"]:
        status, reply = attempt(client, route, owner)
        assert (route, status, set(reply)) == (route, 401, {"code", "message"})
    assert client.request("GET", "/v1/absent")[0] == 401
    assert [client.request("GET", path) for path in ("/healthz", "/readyz")] == [(200, {"status": "ok"})] * 2
    assert belongings(airlock, owner) == before


@pytest.mark.parametrize("role", ["read", "use", "admin"])
def test_with_too_low_a_role(airlock, owner, role):
    client = airlock.with_key("--project", "owner", "--role", role)
    before = belongings(airlock, owner)
    for route in needing(ROLES[ROLES.index(role) + 1]):
        status, reply = attempt(client, route, owner)
        assert (route, status, set(reply)) == (route, 403, {"code", "message"})
    assert belongings(airlock, owner) == before


def test_a_key_that_may_read_does_so_and_gets_no_way_in(airlock, owner):
    client = airlock.with_key("--project", "owner", "--role", "read")
    routes = [route for route in set(needing("read")) - set(needing("use")) if route.startswith("GET")]
    replies = {route: attempt(client, route, owner) for route in routes}
    assert {route for route, (status, _) in replies.items() if status != 200} == {"GET /v1/session"}
    assert sum(MARK in str(reply) for reply in replies.values()) > 15
    assert (owner.token in str(replies), "'private'" in str(replies)) == (False, False)


def test_with_another_projects_key(airlock, owner, untouched):
    client = airlock.with_key("--project", "stranger", "--role", "admin")
    # These make or answer something of the caller's own, whatever it is called.
    own = {"PUT /v1/secrets/{name}", "GET /templates/{template}/files/{hash}"}
    for route in sorted(needing("read"), key=own.__contains__):
        status, reply = attempt(client, route, owner)
        assert not re.search(f"{MARK}|{owner.token}", str(reply)), route
        if route in needing("operator"):
            assert (route, status) == (route, 403)
        elif route.startswith("POST") and route.endswith(("/import", "/build")):
            assert (route, status >= 400) == (route, True)
        elif route not in own and re.search(r"\{|^POST .*/sandboxes$|^POST /v1/volumes$|/tags$", route):
            assert (route, status) == (route, 404)
        else:
            assert (
                not re.search(f"owner|{owner.box.id}|{owner.names['snapshot']}", str(reply))
                or route == "GET /openapi.json"
            )
    assert client.request("GET", "/v1/sandboxes", Airlock_Project="owner")[0] == 403
    assert "no secret" in client.attempt("create", "--secret", "X=its-secret").stderr
    assert client("snapshot", "ls", "-q", owner.box.id) + client("ls", "-q") == ""


def test_a_sandboxs_own_routes_need_its_own_token(airlock, owner, untouched):
    stranger = airlock.with_key("--project", "stranger", "--role", "admin")
    theirs = e2b(stranger, "POST", "/sandboxes", {})[1]["envdAccessToken"]
    for route in ENVD:
        for headers in ({}, {"X_Access_Token": theirs}, {"X_API_Key": stranger.env["AIRLOCK_API_KEY"]}):
            status, _ = stranger.request(*route.split(), {}, E2b_Sandbox_Id=owner.box.id, **headers)
            assert (route, status) == (route, 401)
    assert stranger.request("GET", "/envs", E2b_Sandbox_Id=owner.box.id, X_Access_Token=owner.token)[0] == 200


def test_revoking_a_key_cuts_its_streams_and_voids_the_tokens_that_it_got(airlock):
    leaver, stayer = airlock.with_key("leaver"), airlock.with_key()
    made = e2b(leaver, "POST", "/sandboxes", {"timeout": 600})[1]

    def with_token(token):
        return stayer.request("GET", "/envs", E2b_Sandbox_Id=made["sandboxID"], X_Access_Token=token)[0]

    def with_preview(url):
        host, _, query = url.strip().removeprefix("http://").partition("/")
        return stayer.request("GET", "/" + query, Host=host)[0]

    # Nothing listens there, so whoever is let in gets 502.
    previews = [client("port", made["sandboxID"], "80", "--url") for client in (leaver, stayer)]
    upload = "/templates/" + e2b(leaver, "GET", "/templates/t/files/abc")[1]["url"].partition("/templates/")[2]
    assert (with_token(made["envdAccessToken"]), list(map(with_preview, previews))) == (200, [502, 502])
    assert stayer.request("PUT", upload, b"x")[0] == 200
    with (
        leaver.popen("exec", made["sandboxID"], "--", "sh", "-c", "echo begun; sleep 600") as command,
        leaver.popen("events", "-f") as events,
        stayer.popen("events", "-f") as bystander,
    ):
        assert all(process.stdout.readline() for process in (command, events, bystander))
        airlock("key", "rm", "leaver")
        assert (command.wait(60), events.wait(60)) == (125, 1)
        with pytest.raises(subprocess.TimeoutExpired):
            bystander.wait(0.2)
        bystander.kill()
    assert (with_token(made["envdAccessToken"]), list(map(with_preview, previews))) == (401, [401, 502])
    assert stayer.request("PUT", upload, b"x")[0] == 401
    renewed = e2b(stayer, "POST", f"/sandboxes/{made['sandboxID']}/connect", {})[1]["envdAccessToken"]
    assert (with_token(renewed), with_token(made["envdAccessToken"])) == (200, 401)


def test_only_an_admin_chooses_where_a_secret_is_put(airlock, world):
    admin, user = airlock.with_key("--role", "admin"), airlock.with_key()
    admin("secret", "set", "bound", "--for", "api.example.com", "--header", "X-Own", input="a value")
    assert e2b(admin, "POST", "/secrets", {"name": "loose", "value": "a value"})[0] == 201
    box = Sandbox(user, existing=e2b(user, "POST", "/sandboxes", {"timeout": 600})[1]["sandboxID"])

    def transform(client, header, secret):
        rules = {"api.example.com": [{"transform": {"headers": {header: "${e2b.secrets." + secret + "}"}}}]}
        return e2b(client, "PUT", f"/sandboxes/{box.id}/network", {"rules": rules})[0]

    cases = [("Authorization", "bound"), ("x-own", "bound"), ("X-Note", "bound"), ("Authorization", "loose")]
    assert [transform(user, *case) for case in cases] == [204, 204, 403, 403]
    assert [transform(admin, *case) for case in cases] == [204] * 4
    for slots, status in [
        ({"inject": "Authorization: Bearer {}"}, 200),
        ({"inject": "X-Note: {}"}, 403),
        ({"headers": ["X-Note"]}, 403),
        ({"query": ["note"]}, 403),
        ({"allow_other_credentials": True}, 403),
    ]:
        policy = {"secrets": [{"name": "bound", **slots}]}
        assert [client.request("PUT", box.path + "/policy", policy)[0] for client in (user, admin)] == [status, 200]


def test_a_key_expires_with_its_streams_and_shows_its_last_use(fresh):
    fresh.serve("--listen", "127.0.0.1:0")
    fresh("key", "create", "unused")
    brief = fresh.with_key("brief", "--ttl", "3s")
    with brief.popen("events", "-f") as events:
        assert events.wait(60) == 1
    assert "expired" in brief.attempt("ls").stderr
    fresh.stop()
    unused, expired = json.loads(fresh("key", "ls", "--json"))
    assert (unused["last_used_at"], unused["expires_at"]) == (None, None)
    assert expired["created_at"] <= expired["last_used_at"] < expired["expires_at"]
