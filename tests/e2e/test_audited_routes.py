"""Every route that changes something or takes data out leaves an audit record. A new route fails until it does."""

import json
import struct

import pytest

from lab.images import Image, entry, layer
from routes import E2B, ENVD, REST
from support import Sandbox, eventually

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

# These describe things, or keep a client's own place. They change nothing and give none of a guest's data.
UNRECORDED = {
    *(f"GET /v1/{name}" for name in ("sandboxes", "policies", "approvals", "audit", "events", "stats", "ceiling")),
    *(f"GET /v1/{name}" for name in ("snapshots", "templates", "storage", "secrets", "projects", "keys", "daemon")),
    *("GET /v1/policies/{name}", "GET /v1/hosts", "GET /v1/usage", "GET /v1/webhooks"),
    *("GET /v1/builds", "GET /v1/sign-in", "POST /v1/sign-in/openid", "GET /v1/session", "GET /v1/sessions"),
    *(f"GET /v1/{name}s/{{{name}}}" for name in ("snapshot", "template", "project")),
    *(f"GET /v1/sandboxes/{{id}}{rest}" for rest in ("", "/stat", "/stats", "/audit", "/policy", "/policy/suggestion")),
    *("GET /v1/sandboxes/{id}/commands", "GET /v1/sandboxes/{id}/commands/{command}"),
    *("POST /v1/sandboxes/{id}/lease", "POST /v1/sandboxes/{id}/commands/{command}/acknowledge"),
    *("POST /v1/sandboxes/{id}/policy/explain", "POST /v1/policy-files"),
    *("GET /openapi.json", "GET /metrics", "GET /healthz", "GET /readyz"),
    *("GET /sandboxes", "GET /v2/sandboxes", "GET /sandboxes/{id}", "GET /sandboxes/{id}/metrics", "GET /snapshots"),
    *(f"GET /templates/{rest}" for rest in ("aliases/{template}", "{template}/files/{hash}", "{template}/tags")),
    *(f"GET {version}/templates{rest}" for version in ("", "/v2") for rest in ("", "/{template}")),
    *("GET /templates/{template}/builds", "GET /sandboxes/{id}/logs", "GET /v2/sandboxes/{id}/logs"),
    *("GET /secrets", "GET /secrets/{secret}"),
    *(f"GET {version}/volumes{rest}" for version in ("", "/v1") for rest in ("", "/{volume}")),
    "GET /v1/volumes/{volume}/stat",
    *("GET /envs", "POST /process.Process/List", "POST /filesystem.Filesystem/Stat"),
    *("POST /filesystem.Filesystem/GetWatcherEvents", "POST /filesystem.Filesystem/RemoveWatcher"),
}
# Only a cluster has these, and cluster/test_failures.py checks their records.
OF_A_CLUSTER = {"POST /v1/hosts/{host}/drain", "POST /v1/hosts/{host}/undrain"}
# Only a browser's session can call this, and console/test_sessions.py checks its record.
OF_A_SESSION = {"DELETE /v1/session"}
# These need boot snapshots of their own. test_volumes.py has those, and checks the records.
OF_A_VOLUMES_FILES = {
    f"{method} /v1/volumes/{{volume}}/{part}" for method in ("GET", "PUT") for part in ("file", "archive")
}


class Walk:
    def __init__(self, airlock):
        self.airlock, self.admin = airlock, airlock.with_key("--role", "admin")
        self.names, self.recorded, self.token = {"name": "walked", "project": "walked", "port": 80}, set(), ""

    def actions(self):
        records = self.airlock.request("GET", "/v1/audit?all=true&limit=1000")[1]["items"]
        if "walked" in self.airlock("project", "ls", "-q"):
            records += self.airlock.request("GET", "/v1/audit", Airlock_Project="walked")[1]["items"]
        return {
            json.dumps([record["time"], record["action"], record["detail"]])
            for record in records
            if record["actor"] not in ("", "host", "guest")
        }

    def send(self, route, body, query, headers):
        method, pattern = route.split()
        path = pattern.format(**self.names) + query
        if route in REST:
            return self.airlock.request(method, path, body, **headers)
        if route in E2B:
            return self.admin.request(method, path, body, X_API_Key=self.admin.env["AIRLOCK_API_KEY"])
        headers = {
            "E2b-Sandbox-Id": self.names["id"],
            "X-Access-Token": self.token,
            "Content-Type": "application/json",
        } | headers
        return self.admin.request(method, path, body, **headers)

    def __call__(self, route, body=None, query="", **headers):
        before = self.actions()
        status, reply = self.send(route, body, query, headers)
        assert status < 300, (route, reply)
        assert self.actions() - before, f"{route} left no record"
        self.recorded.add(route)
        return reply

    def stream(self, route, message):
        """Opens one of envd's streaming calls, and leaves as soon as it is answered."""
        before, text, connection = self.actions(), json.dumps(message).encode(), self.admin.connect()
        headers = {
            "E2b-Sandbox-Id": self.names["id"],
            "X-Access-Token": self.token,
            "Content-Type": "application/connect+json",
        }
        connection.request(*route.split(), struct.pack(">BI", 0, len(text)) + text, headers)
        assert (route, connection.getresponse().status, bool(self.actions() - before)) == (route, 200, True)
        connection.close()
        self.recorded.add(route)


def walk_sandbox(walk):
    box = "/v1/sandboxes/{id}"
    walk.names["id"] = walk("POST /v1/sandboxes", {"labels": {"team": "a"}})["id"]
    sandbox = Sandbox(walk.airlock, existing=walk.names["id"])
    walk(f"PATCH {box}", {"labels": {"team": "b"}})
    walk(f"PUT {box}/file", b"text", "?path=/srv/a")
    for part in ("file", "folder"):
        walk(f"GET {box}/{part}", query="?path=/srv" + "/a" * (part == "file"))
    walk(f"PUT {box}/archive", walk(f"GET {box}/archive", query="?path=/srv"), "?path=/tmp")
    walk(f"GET {box}/diff")
    server = {
        "argv": ["python3", "-m", "http.server", "80"],
        "mode": "detach",
        "tty": {"rows": 9, "cols": 9},
        "open_stdin": True,
    }
    walk.names["command"] = walk(f"POST {box}/exec", server)["id"]
    eventually(lambda: sandbox.curl("127.0.0.1")[0] == 200)
    walk(f"PUT {box}/ports/{{port}}", {"public": True})
    before, connection = walk.actions(), walk.airlock.connect()
    connection.request("GET", f"{sandbox.path}/ports/80/tunnel", headers={"Connection": "Upgrade", "Upgrade": "tcp"})
    assert (connection.getresponse().status, bool(walk.actions() - before)) == (101, True)
    connection.close()
    walk.recorded.add(f"GET {box}/ports/{{port}}/tunnel")
    walk(f"DELETE {box}/ports/{{port}}")
    walk(f"GET {box}/commands/{{command}}/output")
    for action, body in [("stdin", b"x"), ("resize", {"rows": 5, "cols": 5}), ("close", {}), ("signal", {})]:
        walk(f"POST {box}/commands/{{command}}/{action}", body)

    walk(f"PUT {box}/policy", {"ask": ["api.example.com"]})
    walk(f"PATCH {box}/policy", {"deny": ["a.test"]})
    for answer in ("approve", "deny"):
        sandbox.detach("curl https://api.example.com/")
        walk.names["request"] = eventually(lambda: walk.airlock("approvals", "-q").strip())
        walk(f"POST /v1/approvals/{{request}}/{answer}")

    walk.names["snapshot"] = walk(f"POST {box}/snapshots")["id"]
    for action, body in [
        ("pause", {}),
        ("resume", {}),
        ("fork", {}),
        ("rollback", {"snapshot": walk.names["snapshot"]}),
        ("suspend", {}),
    ]:
        walk(f"POST {box}/{action}", body)
    walk("POST /v1/snapshots", walk("GET /v1/snapshots/{snapshot}/export"))
    walk("DELETE /v1/snapshots/{snapshot}")
    walk(f"DELETE {box}")
    details = {(record["kind"], record["action"]): record["detail"] for record in sandbox.audit()}
    assert (details["file", "read"]["path"], details["port", "open"]["public"]) == ("/srv/a", True)
    assert (details["snapshot", "export"]["snapshot"], details["sandbox", "remove"]["labels"]) == (
        walk.names["snapshot"],
        {"team": "b"},
    )


def walk_envd(walk):
    walk("POST /files", b"text", "?path=/tmp/a")
    walk("GET /files", query="?path=/tmp/a")
    for method, message in [
        ("MakeDir", {"path": "/tmp/b"}),
        ("Move", {"source": "/tmp/a", "destination": "/tmp/b/a"}),
        ("ListDir", {"path": "/tmp/b"}),
        ("CreateWatcher", {"path": "/tmp"}),
        ("Remove", {"path": "/tmp/b"}),
    ]:
        walk(f"POST /filesystem.Filesystem/{method}", message)
    walk.stream("POST /filesystem.Filesystem/WatchDir", {"path": "/tmp"})
    for tag, pty in [("piped", {"stdin": True}), ("typed", {"pty": {"size": {"rows": 9, "cols": 9}}})]:
        walk.stream("POST /process.Process/Start", {"process": {"cmd": "sleep", "args": ["99"]}, "tag": tag} | pty)
    piped, typed = ({"process": {"tag": tag}} for tag in ("piped", "typed"))
    walk.stream("POST /process.Process/Connect", piped)
    walk.stream("POST /process.Process/StreamInput", {"start": typed})
    for method, message in [
        ("SendInput", piped | {"input": {"stdin": "eA=="}}),
        ("CloseStdin", piped),
        ("Update", typed | {"pty": {"size": {"rows": 5, "cols": 5}}}),
        ("SendSignal", piped | {"signal": "SIGNAL_SIGKILL"}),
    ]:
        walk(f"POST /process.Process/{method}", message)


def walk_e2b(walk):
    for version in ("/v2", ""):
        made = walk(f"POST {version}/sandboxes", {"timeout": 600})
        walk.names["id"], walk.token = made["sandboxID"], made["envdAccessToken"]
        walk(f"POST {version}/sandboxes/{{id}}/connect", {"timeout": 600})
    walk_envd(walk)
    walk("PUT /sandboxes/{id}/network", {})
    walk("PUT /sandboxes/{id}/paused-retention", {"pausedRetentionSeconds": None})
    walk.names["template"] = walk("POST /sandboxes/{id}/snapshots", {})["snapshotID"]
    walk("DELETE /templates/{template}")
    for action, body in [("timeout", {"timeout": 600}), ("refreshes", {}), ("fork", {}), ("pause", {}), ("resume", {})]:
        walk(f"POST /sandboxes/{{id}}/{action}", body)
    walk("DELETE /sandboxes/{id}")
    walk.names["secret"] = "theirs"
    walk("POST /secrets", {"name": "theirs", "value": "one"})
    walk("POST /secrets/{secret}", {"value": "two"})
    walk("DELETE /secrets/{secret}")

    walk("POST /templates/tags", {"target": "walked", "tags": ["more"]})
    walk("DELETE /templates/tags", {"name": "walked", "tags": ["more"]})
    walk.names |= {
        "template": "built",
        "hash": "abc",
        "build": walk("POST /v3/templates", {"name": "built"})["buildID"],
    }
    walk.names["token"] = walk.send("GET /templates/{template}/files/{hash}", None, "", {})[1]["url"].rpartition("/")[2]
    walk("PUT /templates/uploads/{token}", b"x")
    walk("POST /v2/templates/{template}/builds/{build}", {"fromTemplate": "walked"})
    walk("GET /templates/{template}/builds/{build}/status")


def walk_project(walk):
    for place, body in [
        ("secrets/{name}", {"value": "v", "rules": ["a.test"]}),
        ("policies/{name}", {}),
        ("ceiling", {}),
    ]:
        walk(f"PUT /v1/{place}", body)
        walk(f"DELETE /v1/{place}")
    walk.names["key"] = walk("POST /v1/keys", {})["id"]
    walk("DELETE /v1/keys/{key}")
    link = walk("POST /v1/sign-in/links")["url"].partition("#link=")[2]
    walk.names["session"] = walk("POST /v1/session", {"link": link})["id"]
    walk("DELETE /v1/sessions/{session}")
    walk.names["build"] = walk.airlock("template", "builds", "-q").split()[0]
    walk("GET /v1/builds/{build}")
    walk("POST /v1/projects", {"name": "walked"})
    walk("PATCH /v1/projects/{project}", {"quota": {"cpus": 1}})
    walk("DELETE /v1/projects/{project}")
    walk("POST /v1/storage/prune")
    walk.names["webhook"] = walk("POST /v1/webhooks", {"url": "https://a.test/", "events": ["secret.*"]})["id"]
    walk("DELETE /v1/webhooks/{webhook}")
    walk.airlock("create", "--label", "walked")
    walk("DELETE /v1/sandboxes", query="?label=walked")
    walk.names["volume"] = "walked"
    for version in ("", "/v1"):
        walk(f"POST {version}/volumes", {"name": "walked"})
        walk(f"DELETE {version}/volumes/{{volume}}")
    walk.names["template"] = "walked"
    walk("DELETE /v1/templates/{template}")


def test_the_walk(fresh, world, tmp_path):
    fresh.serve(*world.serve_flags(), "--listen", "127.0.0.1:0")
    walk, image = Walk(fresh), Image(tmp_path / "image", layer(entry("file")))
    (tmp_path / "empty").mkdir()
    for route, arguments in [
        ("POST /v1/storage/backup", ["backup", "/dev/null"]),
        ("POST /v1/templates/build", ["template", "build", "-t", "walked", "-f", "-", tmp_path / "empty"]),
        ("POST /v1/templates/import", ["template", "import", "--name", "imported", f"oci:{image.folder}"]),
    ]:
        before = walk.actions()
        fresh(*arguments, input="FROM scratch\nCOPY <<E /f\nE\n")
        assert walk.actions() - before, f"{route} left no record"
        walk.recorded.add(route)
    for part in (walk_sandbox, walk_e2b, walk_project):
        part(walk)
    fresh.stop()
    assert "stop" in [json.loads(line)["action"] for line in fresh("audit", "--json").splitlines()]
    assert (
        walk.recorded | {"POST /v1/daemon/stop"}
        == {*REST, *E2B, *ENVD} - UNRECORDED - OF_A_CLUSTER - OF_A_SESSION - OF_A_VOLUMES_FILES
    )


def test_an_upload_is_recorded_before_it_ends(airlock, box):
    connection = airlock.connect()
    connection.request("PUT", box.path + "/file?path=/root/endless", b"start", {"Content-Length": "999"})
    (record,) = eventually(lambda: box.audit("file"))
    assert (record["action"], record["detail"]["path"]) == ("write", "/root/endless")
    connection.close()
