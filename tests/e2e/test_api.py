"""The REST API as a contract: its document, its errors, its lists and its keys."""

import http.client
import json
import re
import subprocess
import sys

import jsonschema
import openapi_spec_validator
import pytest

from lab.airlock import ROOT, Airlock
from support import eventually


@pytest.fixture(scope="module")
def document(airlock):
    return airlock.request("GET", "/openapi.json")[1]


def operation_ids(document):
    return {operation["operationId"] for item in document["paths"].values() for operation in item.values()}


@pytest.mark.host_only
def test_a_client_generator_skips_no_route(document, tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    generator = [sys.executable, "-m", "openapi_python_client", "generate"]
    env = {"PYTHONPATH": str(ROOT / "build/client-generator")}
    options = ["--path=openapi.json", "--config=config.json", "--meta=none", "--output-path=client"]
    subprocess.run([*generator, *options], cwd=tmp_path, env=env, check=True)
    modules = {file.stem.replace("_", "") for file in tmp_path.glob("client/api/default/[a-z]*.py")}
    assert modules == {name.lower() for name in operation_ids(document)}


def test_the_document_is_valid_and_lists_every_route_and_code(document):
    openapi_spec_validator.validate(document)
    served = re.findall(r"api::k(\w+)", (ROOT / "src/server/v1/routes.cpp").read_text())
    assert {name[0].lower() + name[1:] for name in served} == operation_ids(document)
    codes = re.search(r"\(Code, uint8_t,([^)]*)\)", (ROOT / "src/base/error.h").read_text())[1]
    assert document["components"]["schemas"]["Error"]["properties"]["code"]["enum"] == re.findall(r"\w+", codes)


@pytest.mark.quick
def test_replies_match_the_document(airlock, document):
    names = {"name": "DOC", "port": 80}
    seen = set()

    def call(method, route, query="", body=None):
        status, reply = airlock.request(method, route.format(**names) + query, body)
        seen.add((method, route))
        response = document["paths"][route][method.lower()]["responses"][str(status)]
        if not isinstance(reply, bytes):
            kind = "application/x-ndjson" if isinstance(reply, list) else "application/json"
            for item in reply if isinstance(reply, list) else [reply]:
                jsonschema.validate(item, {**response["content"][kind]["schema"], "components": document["components"]})
        return reply

    sandbox, command = "/v1/sandboxes/{id}", "/v1/sandboxes/{id}/commands/{command}"
    call("PUT", "/v1/secrets/{name}", body={"value": "v", "rules": ["api.example.com"]})
    names["id"] = call("POST", "/v1/sandboxes", body={"secrets": [{"name": "DOC"}], "lease_ms": 600_000})["id"]
    call("POST", sandbox + "/lease")
    call("PATCH", sandbox, body={})
    call("PUT", "/v1/policies/{name}", body=call("POST", "/v1/policy-files", body=b'version = 1\nask = ["a.test"]'))
    call("PUT", sandbox + "/policy", body={"extends": "DOC"})
    call("PATCH", sandbox + "/policy", body={"secrets": [{"name": "DOC"}]})
    call("POST", sandbox + "/policy/explain", body={"url": "https://a.test/"})
    call("POST", sandbox + "/exec", body={"argv": ["curl", "-Z", "https://a.test/[1-2]"], "mode": "detach"})
    for answer in ("approve", "deny"):
        names["request"] = eventually(lambda: call("GET", "/v1/approvals")["items"])[0]["id"]
        call("POST", "/v1/approvals/{request}/" + answer)
    call("POST", sandbox + "/exec", body={"argv": ["curl", "https://api.example.com/"]})
    call("POST", sandbox + "/exec", body={"argv": ["echo"], "mode": "stream"})
    names["command"] = call("POST", sandbox + "/exec", body={"argv": ["cat"], "mode": "detach", "tty": {}})["id"]
    call("POST", command + "/stdin", body=b"text\n")
    call("POST", command + "/acknowledge", body={"reader": "doc", "offset": 0})
    call("POST", command + "/resize", body={"rows": 10})
    call("POST", command + "/signal", body={"signal": "term"})
    call("POST", command + "/close", body={"stream": "stderr"})
    assert call("GET", command + "/output", "?follow=true")[-1]["signal"] == "SIGTERM"
    call("PUT", sandbox + "/file", "?path=/tmp/f", b"x")
    call("PUT", sandbox + "/archive", "?path=/srv", call("GET", sandbox + "/archive", "?path=/tmp/f"))
    assert call("GET", sandbox + "/file", "?path=/srv/f") == b"x"
    call("GET", sandbox + "/stat", "?path=/bin")
    assert [item["path"] for item in call("GET", sandbox + "/folder", "?path=/srv")["items"]] == ["/srv/f"]
    call("PUT", sandbox + "/ports/{port}", body={})
    names["snapshot"] = call("POST", sandbox + "/snapshots", body={"ttl_ms": 600_000})["id"]
    call("POST", sandbox + "/fork", body={"children": [{"name": "child"}]})
    airlock("rm", "child")
    call("POST", sandbox + "/rollback", body={"snapshot": names["snapshot"]})
    for change in ("pause", "suspend", "resume"):
        call("POST", f"{sandbox}/{change}")
    built = {"name": "doc/x:1", "dockerfile": "FROM scratch\nCOPY <<E /f\nE\n", "mode": "stream"}
    call("POST", "/v1/templates/build", body=built)
    call("POST", "/v1/templates/import", body={"source": "doc/x:1", "pull": "missing"})
    names["template"] = "doc%2Fx:1"
    call("POST", "/v1/storage/prune")
    names["volume"] = call("POST", "/v1/volumes", body={"name": "doc", "size_mib": 16})["id"]
    names["webhook"] = call("POST", "/v1/webhooks", body={"url": "https://a.test/", "events": ["secret.*"]})["id"]
    assert call("DELETE", "/v1/sandboxes", "?label=absent") == {"removed": [], "failed": []}
    call("PUT", "/v1/ceiling", body={"allow": ["a.test"]})
    names["project"] = call("POST", "/v1/projects", body={"name": "doc", "quota": {"cpus": 1}})["name"]
    call("PATCH", "/v1/projects/{project}", body={"quota": {"cpus": None}})
    names["key"] = call("POST", "/v1/keys", body={"name": "doc"})["id"]
    names["build"] = call("GET", "/v1/builds")["items"][-1]["id"]
    link = call("POST", "/v1/sign-in/links")["url"].partition("#link=")[2]
    names["session"] = call("POST", "/v1/session", body={"link": link})["id"]
    for route in (
        command,
        sandbox,
        sandbox + "/commands",
        sandbox + "/audit",
        sandbox + "/policy",
        sandbox + "/policy/suggestion",
        "/v1/audit",
        "/v1/policies",
        "/v1/policies/{name}",
        "/v1/sandboxes",
        sandbox + "/diff",
        "/v1/snapshots",
        "/v1/snapshots/{snapshot}",
        "/v1/templates",
        "/v1/templates/{template}",
        "/v1/volumes",
        "/v1/volumes/{volume}",
        "/v1/storage",
        "/v1/secrets",
        "/v1/keys",
        "/v1/projects",
        "/v1/projects/{project}",
        "/v1/ceiling",
        "/v1/events",
        "/v1/stats",
        "/v1/usage",
        "/v1/webhooks",
        sandbox + "/stats",
        "/v1/builds/{build}",
        "/v1/sign-in",
        "/v1/sessions",
        "/healthz",
        "/readyz",
    ):
        assert call("GET", route).get("items") != []
    call("GET", "/v1/daemon")
    for route in (
        sandbox + "/ports/{port}",
        sandbox,
        "/v1/snapshots/{snapshot}",
        "/v1/templates/{template}",
        "/v1/volumes/{volume}",
        "/v1/webhooks/{webhook}",
        "/v1/secrets/{name}",
        "/v1/policies/{name}",
        "/v1/keys/{key}",
        "/v1/sessions/{session}",
        "/v1/projects/{project}",
        "/v1/ceiling",
    ):
        call("DELETE", route)
    every = {(method.upper(), path) for path, item in document["paths"].items() for method in item}
    assert every - seen == {
        ("POST", "/v1/daemon/stop"),
        ("POST", "/v1/storage/backup"),
        ("GET", "/openapi.json"),
        ("GET", "/metrics"),
        ("POST", "/v1/snapshots"),
        ("GET", "/v1/snapshots/{snapshot}/export"),
        ("GET", sandbox + "/ports/{port}/tunnel"),
        # These have the handlers of a sandbox's files, and test_volumes.py calls them.
        ("GET", "/v1/volumes/{volume}/stat"),
        *((method, "/v1/volumes/{volume}/" + part) for method in ("GET", "PUT") for part in ("file", "archive")),
        # These need a browser's session or an OpenID provider, which the tests in console/ have.
        *(("GET", "/v1/session"), ("DELETE", "/v1/session"), ("POST", "/v1/sign-in/openid")),
        # Only a cluster has these, and cluster/test_calls.py checks their replies.
        ("GET", "/v1/hosts"),
        ("POST", "/v1/hosts/{host}/drain"),
        ("POST", "/v1/hosts/{host}/undrain"),
    }


@pytest.mark.parametrize(
    ("body", "status", "code", "cause"),
    [
        (b'{"name": ', 400, "invalid_request", "malformed JSON"),
        (b"[" * 1000, 400, "invalid_request", "too deep"),
        (b"[]", 400, "invalid_request", "must be an object"),
        ({"memory": 512}, 400, "invalid_request", "unknown field 'memory'"),
        ({"secrets": [{"name": "A", "rule": []}]}, 400, "invalid_request", "unknown field 'secrets[0].rule'"),
        ({"cpus": "2"}, 400, "invalid_request", "'cpus' must be a whole number"),
        ({"allow": ["api.*.com"]}, 400, "invalid_request", "bad rule 'api.*.com'"),
        ({"name": "../up"}, 400, "invalid_request", "cannot name a sandbox"),
        ({"env": {"A=B": "c"}}, 400, "invalid_request", "'A=B' is not the name"),
        ({"template": "absent"}, 404, "template_not_found", "'absent'"),
        ({"secrets": [{"name": "ABSENT"}]}, 404, "secret_not_found", "'ABSENT'"),
        ({"memory_mib": 1}, 400, "invalid_request", "at least 192M"),
        ({"memory_mib": 2**50}, 422, "insufficient_resources", "of memory: this host has"),
        ({"disk_mib": 2**50}, 422, "insufficient_resources", "of disk"),
        ({"lifetime": {"ttl_ms": -5}}, 400, "invalid_request", "'ttl_ms' must be between"),
        ({"lifetime": {"on_idle": "sleep"}}, 400, "invalid_request", "one of suspend, remove"),
        ({"workdir": "here"}, 400, "invalid_request", "absolute path"),
        ({"cpus": 1000}, 422, "insufficient_resources", "1000 CPUs"),
    ],
)
def test_a_bad_create_names_the_cause_and_changes_nothing(airlock, body, status, code, cause):
    def everything():
        # In a cluster, audit records leave the host's folder a few seconds after they are written.
        return airlock("ls", "--json"), sorted(path for path in airlock.home.rglob("*") if "audit" not in path.parts)

    before = everything()
    actual_status, error = airlock.request("POST", "/v1/sandboxes", body)
    assert (actual_status, error["code"]) == (status, code)
    assert cause in error["message"]
    assert everything() == before


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("GET", "/v1/sandboxes/absent", "sandbox_not_found"),
        ("GET", "/v1/sandboxes/%zz", "invalid_request"),
        ("GET", "/v1/sandboxes?colour=red", "invalid_request"),
        ("GET", "/v1/sandboxes?limit=0", "invalid_request"),
        ("GET", "/v1/sandboxes?state=asleep", "invalid_request"),
        ("DELETE", "/v1/snapshots/absent", "snapshot_not_found"),
        ("POST", "/v1/snapshots", "snapshot_damaged"),
        ("PUT", "/v1/sandboxes", "method_not_allowed"),
        ("GET", "/v1/absent", "route_not_found"),
        ("DELETE", "/v1/secrets/absent", "secret_not_found"),
        ("GET", "/v1/policies/absent", "policy_not_found"),
        ("POST", "/v1/approvals/absent/approve", "approval_not_found"),
        ("GET", "/v1/sandboxes/..%2Fproject/audit", "sandbox_not_found"),
    ],
)
def test_other_mistakes_have_stable_codes(airlock, method, path, code):
    assert airlock.request(method, path)[1]["code"] == code


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--memory", "512"], "write it with a unit"),
        (["--copy", "absent:/x"], "cannot copy 'absent'"),
        (["--secret", "ABSENT"], "no secret 'ABSENT'"),
        (["--bogus"], "--bogus"),
    ],
)
def test_run_keeps_125_for_its_own_failures(airlock, options, cause):
    result = airlock.attempt("run", *options, "--", "true")
    assert (result.returncode, cause in result.stderr, result.stdout) == (125, True, "")


def test_lists_are_filtered_and_paged_and_names_are_unique(airlock, create):
    ids = [create("--name", f"n{n}", "--label", "suite=list", "--label", f"odd={n % 2}").id for n in range(3)]
    assert airlock("ls", "-q", "--label", "odd=0", "--label", "suite").split() == [ids[0], ids[2]]
    assert airlock("ls", "-q", "--label", "suite=' OR 1=1 --") == ""
    first = airlock.request("GET", "/v1/sandboxes?label=suite&limit=2")[1]
    second = airlock.request("GET", f"/v1/sandboxes?label=suite&limit=2&after={first['next']}")[1]
    assert ([item["id"] for item in first["items"] + second["items"]], second["next"]) == (ids, None)
    assert airlock.request("POST", "/v1/sandboxes", {"name": "n1"})[1]["code"] == "name_taken"
    assert json.loads(airlock("inspect", "n1"))["id"] == ids[1]
    assert airlock.attempt("rm", "absent", "n1").returncode == 1
    assert [line.split()[1] for line in airlock("ls", "--label", "suite").splitlines()] == ["NAME", "n0", "n2"]


def test_tcp_needs_a_key_and_a_key_is_not_the_operator(fresh, tmp_path):
    fresh.serve("--listen", "127.0.0.1:7701")
    connection = http.client.HTTPConnection("127.0.0.1", 7701)
    connection.request("GET", "/v1/sandboxes")
    assert connection.getresponse().status == 401
    connection.close()

    key = fresh("key", "create", "ci").strip()
    remote = Airlock(tmp_path / "elsewhere")
    remote.env |= {"AIRLOCK_URL": "http://127.0.0.1:7701", "AIRLOCK_API_KEY": key}
    assert remote("run", "--", "cat", input="over tcp") == "over tcp"
    for forbidden in (["key", "create"], ["key", "ls"], ["stop"]):
        assert "only the operator" in remote.attempt(*forbidden).stderr
    assert not any(key.encode() in path.read_bytes() for path in fresh.home.glob("*.*") if path.is_file())
    fresh("key", "rm", "ci")
    assert "unknown, or has been removed" in remote.attempt("ls").stderr
    assert not remote.home.exists()
