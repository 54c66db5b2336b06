"""E2B's published SDKs against the adapter."""

import asyncio
import contextlib
import gzip
import io
import json
import os
import re
import secrets
import sqlite3
import time
from datetime import datetime

import httpx
import pytest
from e2b import (
    ALL_TRAFFIC,
    AsyncSandbox,
    BuildException,
    CommandExitException,
    FileType,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxQuery,
    Secret,
    Template,
    TimeoutException,
    Volume,
)

from lab.network import FORBIDDEN
from routes import E2B, ENVD
from support import CURL, e2b_variables, eventually, run_example, run_javascript

pytestmark = pytest.mark.usefixtures("e2b")


@pytest.fixture(scope="module")
def sandbox(e2b):
    return Sandbox.create(timeout=3600, envs={"GREETING": "héllo"}, metadata={"suite": "a&b=c %41"})


@pytest.fixture
def make(e2b):
    made = []
    yield lambda *arguments, **options: made.append(Sandbox.create(*arguments, **options)) or made[-1]
    for each in made:
        each.kill()


def output(sandbox, script, **options):
    return sandbox.commands.run(script, **options).stdout


def fetch(sandbox, url):
    return output(sandbox, f"{CURL} -s -m 30 -o /dev/null -w '%{{http_code}}' {url} || true")


def serve_files(sandbox, port=8000):
    sandbox.commands.run(f"python3 -m http.server {port}", background=True, timeout=0)
    eventually(lambda: fetch(sandbox, f"localhost:{port}") == "200")


def visit(e2b, sandbox, port=8000, **headers):
    return httpx.get(e2b, headers={"Host": sandbox.get_host(port), **headers}, timeout=60)


@pytest.mark.quick
def test_commands_and_terminals(sandbox):
    assert output(sandbox, "echo $GREETING $OWN $(whoami) $PWD", envs={"OWN": "$x"}) == "héllo $x user /home/user\n"
    assert output(sandbox, "sudo id -u; id -u", user="root", cwd="/tmp") == "0\n0\n"
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("echo no >&2; exit 3")
    assert (failure.value.exit_code, failure.value.stderr) == (3, "no\n")
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 600", timeout=1)

    cat = sandbox.commands.run("cat", background=True, stdin=True)
    assert eventually(lambda: [process.pid for process in sandbox.commands.list()] == [cat.pid])
    again = sandbox.commands.connect(cat.pid)
    cat.send_stdin("fed")
    cat.close_stdin()
    assert (cat.wait().stdout, again.wait().stdout, sandbox.commands.kill(cat.pid)) == ("fed", "fed", False)

    shell, seen = sandbox.pty.create(PtySize(rows=24, cols=80)), []
    sandbox.pty.resize(shell.pid, PtySize(rows=33, cols=101))
    sandbox.pty.send_stdin(shell.pid, b"stty size; exit\n")
    shell.wait(on_pty=seen.append)
    assert b"33 101" in b"".join(seen)


@pytest.mark.quick
def test_files_and_watches(sandbox):
    files, content = sandbox.files, os.urandom(3 << 20)
    assert (files.make_dir("w"), files.make_dir("w")) == (True, False)
    watch = files.watch_dir("w", recursive=True)
    files.write("w/a b/ü'.bin", io.BytesIO(content), gzip=True, metadata={"kind": "noise"})
    files.write_files([{"path": "w/one", "data": "1\r\n--"}, {"path": "w/two", "data": b""}])
    assert files.read("w/a b/ü'.bin", format="bytes") == content
    assert (files.read("w/one"), files.read("w/two")) == ("1\r\n--", "")
    assert {"a b", "one", "two"} <= {event.name for event in watch.get_new_events()}
    watch.stop()

    moved = files.rename("w/a b/ü'.bin", "w/moved")
    assert (moved.path, moved.owner, moved.size) == ("/home/user/w/moved", "user", len(content))
    assert files.get_info("w/moved").metadata == {"kind": "noise"}
    assert [(entry.name, entry.type) for entry in files.list("w")][:2] == [
        ("a b", FileType.DIR),
        ("moved", FileType.FILE),
    ]
    files.remove("w")
    with pytest.raises(NotFoundException):
        files.read("w/one")


def test_a_signed_address_serves_one_file_in_one_direction_for_a_while(sandbox):
    assert httpx.post(sandbox.upload_url("signed"), files={"file": b"sent"}).status_code == 200
    url = sandbox.download_url("signed", use_signature_expiration=600)
    assert httpx.get(url).text == "sent"
    assert httpx.post(url, files={"file": b"other"}).status_code == 401
    for tampered in (url.replace("=signed", "=.bashrc"), url + "0", url + "&username=root"):
        assert httpx.get(tampered).status_code == 401
    assert httpx.get(url, auth=("root", "")).status_code == 401
    assert "expired" in httpx.get(sandbox.download_url("signed", use_signature_expiration=-60)).text


def test_a_cut_off_upload_is_an_error(e2b, sandbox):
    headers = {"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"}
    reply = httpx.post(sandbox.upload_url("cut"), content=gzip.compress(os.urandom(9000))[:5000], headers=headers)
    assert (reply.status_code, "gzip" in reply.text) == (400, True)


def test_listing_and_metrics(airlock, sandbox):
    (listed,) = Sandbox.list(SandboxQuery(metadata={"suite": "a&b=c %41"})).next_items()
    assert (listed.sandbox_id, listed.state, listed.memory_mb) == (sandbox.sandbox_id, "running", 1024)
    assert Sandbox.list(SandboxQuery(metadata={"suite": "a"})).next_items() == []
    assert sandbox.sandbox_id in airlock("ls", "-q")
    sample = sandbox.get_metrics()[-1]
    assert 0 < sample.mem_used < sample.mem_total <= 1 << 30
    assert 0 < sample.disk_used < sample.disk_total


def test_pause_snapshot_and_fork_keep_processes(e2b, make):
    parent = make()
    parent.files.write("index.html", "first")
    serve_files(parent)
    snapshot = parent.create_snapshot(name="served")
    parent.files.write("index.html", "second")
    parent.pause()
    assert (parent.is_running(), parent.get_info().state, visit(e2b, parent).status_code) == (False, "paused", 502)
    (child,) = parent.connect().fork()
    pages = [visit(e2b, each).text for each in (parent, child, make(snapshot.snapshot_id))]
    assert pages == ["second", "second", "first"]
    assert child._envd_access_token != parent._envd_access_token
    assert (Sandbox.delete_snapshot(snapshot.snapshot_id), Sandbox.delete_snapshot("served")) == (True, False)

    sleeper = child.commands.run("sleep 600", background=True)
    assert (child.kill(), child.kill()) == (True, False)
    with pytest.raises(TimeoutException, match="killed"):
        sleeper.wait()


@pytest.mark.slow
def test_what_was_set_in_airlocks_own_way_is_not_undone(airlock, e2b, make, token):
    box = make()
    serve_files(box)
    airlock("port", box.sandbox_id, "8000", "--url")
    by_header = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": "8000"}
    assert (httpx.get(e2b, headers=by_header).status_code, visit(e2b, box).is_success) == (403, False)
    airlock("snapshot", "create", box.sandbox_id, "--name", "golden")
    with pytest.raises(Exception, match="already a snapshot"):
        box.create_snapshot(name="golden")
    airlock("snapshot", "rm", "golden")
    airlock("policy", "set", box.sandbox_id, "--secret", "TOKEN")
    with pytest.raises(Exception, match="airlock policy set"):
        box.update_network({})

    box.pause(keep_memory=False)
    airlock("resume", box.sandbox_id)
    airlock("suspend", box.sandbox_id)
    assert fetch(box.connect(), "localhost:8000") == "200"


def test_a_timeout_kills_or_pauses_and_traffic_can_resume(e2b, make):
    mortal, sleeper = make(timeout=1), make(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sleeper.files.write("note", "kept")
    sleeper.set_timeout(1)
    eventually(lambda: sleeper.get_info().state == "paused" and not mortal.is_running())
    with pytest.raises(NotFoundException):
        mortal.get_info()
    assert sleeper.files.read("note") == "kept"
    assert sleeper.get_info().end_at.timestamp() > time.time() + 60


@pytest.mark.slow
def test_a_sandbox_that_the_daemon_has_unloaded_is_still_found_by_everything(airlock, make):
    sleeper = make(lifecycle={"on_timeout": "pause", "auto_resume": True}, metadata={"kind": "unloaded"})
    sleeper.files.write("note", "kept")
    url = sleeper.download_url("note")
    sleeper.pause()
    airlock("update", sleeper.sandbox_id, "--ttl", "1h", "--on-deadline", "remove")

    # The daemon stores when a sandbox is due just before it unloads it.
    with contextlib.closing(sqlite3.connect(airlock.home / "catalog.db")) as catalog:
        query = ("SELECT due_at FROM sandboxes WHERE id = ?", [sleeper.sandbox_id])
        eventually(lambda: catalog.execute(*query).fetchall()[0][0], 200)
    (listed,) = Sandbox.list(SandboxQuery(metadata={"kind": "unloaded"})).next_items()
    assert (listed.sandbox_id, listed.state) == (sleeper.sandbox_id, "paused")
    assert airlock("ls", "-q", "--label", "kind=unloaded").split() == [sleeper.sandbox_id]
    assert sleeper.sandbox_id in airlock("stats")
    assert sleeper.sandbox_id in airlock("audit", "--label", "kind=unloaded", "--json")
    assert b'state="suspended"} 1' in airlock.request("GET", "/metrics")[1]
    assert sleeper.sandbox_id not in url
    assert httpx.get(url, timeout=120).text == "kept"


def test_the_public_internet_is_open_until_it_is_narrowed(world, make):
    box = make()
    urls = ["https://api.example.com", "https://evil.example.net", f"http://{FORBIDDEN}", "http://intranet.example.com"]

    def reached():
        return [fetch(box, url) == "200" for url in urls]

    assert reached() == [True, True, True, False]
    assert output(box, "head -1 </dev/tcp/db.example.com/5432") == "ready\n"
    box.update_network({"deny_out": [f"{FORBIDDEN}/24"]})
    assert reached() == [True, False, False, False]
    box.update_network({"allow_out": ["evil.example.net"], "deny_out": [ALL_TRAFFIC]})
    assert reached() == [False, True, False, False]
    assert world.private.connections == 0


def test_a_header_rule_adds_a_secret_that_the_guest_never_sees(airlock, world, make, token):
    value = secrets.token_hex(20)
    Secret.create("model", value)

    def rules(host, name):
        return {"rules": {host: [{"transform": {"headers": {"Authorization": f"Bearer ${{e2b.secrets.{name}}}"}}}]}}

    box = make(network=rules("api.example.com", "model"))
    assert value not in output(box, "curl -si https://api.example.com/echo; curl -s https://neighbour.example.com; env")
    assert [request.headers["Authorization"] for request in world.shared.requests] == [f"Bearer {value}", None]
    assert value not in repr(box.get_info()) + airlock("inspect", box.sandbox_id) + airlock("audit", box.sandbox_id)

    Secret.update("model", value[::-1])
    fetch(box, "https://api.example.com")
    assert world.shared.requests[-1].headers["Authorization"] == f"Bearer {value[::-1]}"
    written_out = {"rules": {"api.example.com": [{"transform": {"headers": {"Authorization": f"Bearer {value}"}}}]}}
    box.update_network(written_out)
    assert value not in output(box, "curl -si https://api.example.com/echo")
    assert world.shared.requests[-1].headers["Authorization"] == f"Bearer {value}"
    with pytest.raises(Exception, match="counts twice"):
        box.update_network({"rules": {f"h{n}.example.com": rules("a", "model")["rules"]["a"] for n in range(17)}})
    # One that was stored for certain hosts cannot be sent elsewhere, and one with no hosts has no placeholder.
    with pytest.raises(Exception, match="TOKEN"):
        box.update_network(rules("evil.example.net", "TOKEN"))
    assert airlock.attempt("create", "--secret", "model@evil.example.net").returncode == 1


def test_the_operators_ceiling_holds(fresh, world, tmp_path):
    (tmp_path / "ceiling.toml").write_text('version = 1\nallow = ["api.example.com"]')
    fresh.serve(*world.serve_flags(), "--listen", "127.0.0.1:0", "--ceiling", str(tmp_path / "ceiling.toml"))
    variables = e2b_variables(fresh)
    url, key = variables["E2B_API_URL"], variables["E2B_API_KEY"]
    box = Sandbox.create(api_url=url, sandbox_url=url, api_key=key)
    assert (fetch(box, "https://api.example.com"), fetch(box, f"http://{FORBIDDEN}") == "200") == ("200", False)
    assert (fetch(box, "https://evil.example.net") == "200", world.forbidden.connections) == (False, 0)


def test_no_route_reaches_a_sandbox_without_its_key_or_token(e2b, sandbox, make, create):
    private, native = make(network={"allow_public_traffic": False}), create()
    serve_files(private)
    control = [route.split() for route, role in E2B.items() if role != "none"]
    envd = [route.split() for route in ENVD]
    assert (len(control) > 30, len(envd) > 18) == (True, True)
    own, others = private._envd_access_token, sandbox._envd_access_token

    with httpx.Client(base_url=e2b) as client:
        for key in ({}, {"X-API-Key": "e2b_" + "0" * 40}, {"X-API-Key": own}, {"X-Access-Token": own}):
            for method, path in control:
                reply = client.request(method, re.sub(r"{\w+}", private.sandbox_id, path), headers=key, json={})
                assert reply.status_code == 401, (method, path)
        tokens = [{}, {"X-Access-Token": ""}, {"X-Access-Token": others}, {"X-API-Key": os.environ["E2B_API_KEY"]}]
        tokens.append({"E2B-Traffic-Access-Token": sandbox.traffic_access_token})
        for token in tokens:
            for port, method, path in [(49983, *route) for route in envd] + [(49999, "GET", "/"), (8000, "GET", "/")]:
                by_header = {"E2b-Sandbox-Id": private.sandbox_id, "E2b-Sandbox-Port": str(port)}
                for address in (by_header, {"Host": private.get_host(port)}):
                    reply = client.request(method, path + "?path=/etc/passwd", headers=address | token, json={})
                    assert reply.status_code in (401, 403), (port, path, token)

        # Public ports leave these two private, and a sandbox that was made in another way has none.
        for port in ("49983", "49999"):
            reply = client.get("/envs", headers={"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": port})
            assert reply.status_code in (401, 403)
        reply = client.get("/envs", headers={"E2b-Sandbox-Id": native.id, "X-Access-Token": ""})
        assert "not found" in reply.text
    assert visit(e2b, private, **{"E2B-Traffic-Access-Token": private.traffic_access_token}).status_code == 200
    assert output(Sandbox.connect(native.id), "echo adopted") == "adopted\n"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Sandbox.create(volume_mounts={"/v": "absent"}), "no volume 'absent'"),
        (lambda: Sandbox.create("absent"), "no template or snapshot"),
        (lambda: Sandbox.create("code-interpreter-v1"), "airlock template build"),
        (lambda: Sandbox.create(network={"allow_out": ["a.example.com"]}), "denyOut"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(airlock, call, cause):
    before = airlock("ls", "-q")
    with pytest.raises(Exception, match=cause):
        call()
    assert airlock("ls", "-q") == before


@pytest.mark.slow
def test_a_template_is_built_and_starts_warm(e2b, airlock, make, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("built")
    recipe = Template(file_context_path=tmp_path).from_template("base").set_envs({"WORD": 'a "b"'})
    recipe = recipe.copy("site", "/home/user/site").run_cmd('echo " $WORD $(whoami)" | tee -a site/index.html')
    recipe = recipe.set_start_cmd("python3 -m http.server -d site 8000", "curl -s localhost:8000")
    logs = []
    Template.build(recipe, "site:v1", on_build_logs=lambda entry: logs.append(entry.message))
    assert 'a "b" user' in logs
    assert visit(e2b, make("site:v1")).text == 'built a "b" user\n'
    assert "site:v1" in airlock("template", "ls", "-q")
    with pytest.raises(BuildException, match=r"step 1.*7"):
        Template.build(Template().from_template("site:v1").run_cmd("exit 7"), "broken")
    assert (Template.exists("site"), Template.exists("broken")) == (True, False)


def test_a_build_is_found_by_its_id_and_templates_are_described(airlock, make, tmp_path):
    def build(word, name="listed"):
        return Template.build(Template().from_template("plain").set_envs({"PATH": f"/{word}:/usr/bin"}), name).build_id

    airlock("template", "build", "-t", "plain", "-f", "-", tmp_path, input="FROM base\nUSER user")
    first, second, tagged = build("first"), build("second"), build("third", "listed:v3")
    for build_id, word in [(first, "first"), (second, "second")]:
        assert output(make(f"listed:{build_id}"), "echo $PATH") == f"/{word}:/usr/bin\n"
    with pytest.raises(Exception, match="no template"):
        make(f"plain:{first}")

    assert {"base", "listed"} <= {each.template_id for each in Template.list().next_items()}
    assert Template.get_info("listed").default_build.build_id == second
    builds = Template.list_builds("listed").next_items()
    assert [(each.build_id, each.tags) for each in builds] == [(tagged, ["v3"]), (second, ["default"])]
    assert len(Template.list_builds("listed", tags=["v3"]).next_items()) == 1


def test_a_retention_counts_from_the_pause_and_logs_are_the_audit_log(e2b, make):
    box = make()
    box.set_paused_retention(7200)
    with pytest.raises(Exception, match="from an hour"):
        box.set_paused_retention(60)
    box.commands.run("echo a-logged-word")
    with httpx.Client(base_url=e2b, headers={"X-API-Key": os.environ["E2B_API_KEY"]}) as client:
        path = f"/sandboxes/{box.sandbox_id}"
        assert client.get(path).json()["expiresAt"] is None
        box.pause()
        expiry = datetime.fromisoformat(client.get(path).json()["expiresAt"])
        assert 7000 < expiry.timestamp() - time.time() <= 7200
        assert "a-logged-word" in str(client.get(path + "/logs").json()["logEntries"])
        assert len(client.get(f"/v2{path}/logs?search=a-logged-word&direction=backward").json()["logs"]) == 1


def test_a_newer_sdks_fields_are_ignored_unless_they_may_restrict(e2b):
    with httpx.Client(base_url=e2b, headers={"X-API-Key": os.environ["E2B_API_KEY"]}, timeout=300) as client:
        for body in ({"egressRules": ["a"]}, {"network": {"newer": 1}}):
            assert "unknown field" in client.post("/sandboxes", json=body).json()["message"]
        reply = client.post("/sandboxes", json={"maxCpuCount": 8, "egressRules": None})
        assert (reply.status_code, reply.headers["Airlock-Ignored-Fields"]) == (201, "maxCpuCount%20egressRules")
        client.delete("/sandboxes/" + reply.json()["sandboxID"])


def test_the_async_sdk():
    async def use():
        async with await AsyncSandbox.create() as box:
            events = asyncio.Queue()
            watch = await box.files.watch_dir(".", events.put_nowait)
            await box.files.write("note", "async")
            assert (await asyncio.wait_for(events.get(), 60)).name == "note"
            await watch.stop()
            results = await asyncio.gather(*(box.commands.run(f"cat note; echo {n}") for n in range(4)))
            assert [result.stdout for result in results] == [f"async{n}\n" for n in range(4)]
            await box.pause()
            assert await (await AsyncSandbox.connect(box.sandbox_id)).files.read("note") == "async"
        assert not await box.is_running()

    asyncio.run(use())


def test_the_javascript_sdk(tmp_path):
    run_javascript("sandbox.test.js", tmp_path)


@pytest.mark.slow
def test_the_example_that_tries_three_fixes(airlock):
    before = set(airlock("ls", "-q").split())
    lines = run_example(airlock, "three-fixes/try_fixes.py").splitlines()
    (kept,) = set(airlock("ls", "-q").split()) - before
    assert [line.split(": ")[1][:5] for line in lines] == ["fails", "fails", "passe", "fails"]
    assert kept in lines[2]
    assert "statistics" in Sandbox.connect(kept).files.read("stats.py")
    airlock("rm", kept)


def test_the_example_of_an_agent_loop(airlock, world):
    key = "sk-" + secrets.token_hex(20)

    def model(request):
        messages = json.loads(request.body)["messages"]
        block = {"type": "tool_use", "id": "1", "name": "shell", "input": {"command": "echo $((6 * 7)) $MODEL_KEY"}}
        if len(messages) > 1:
            block = {"type": "text", "text": messages[-1]["content"][0]["content"]}
        return 200 if request.headers["x-api-key"] == key else 401, {}, json.dumps({"content": [block]}).encode()

    world.shared.sites["wild.example.com"] = model
    answer = run_example(airlock, "agent-loop/run", "multiply", MODEL="m", MODEL_KEY=key, MODEL_HOST="wild.example.com")
    del world.shared.sites["wild.example.com"]
    assert re.fullmatch(r"42 \S+\n\[exit code 0\]\n", answer)
    assert key.encode() not in world.shared.requests[-1].body


def test_the_variables_need_a_listener(fresh):
    assert "listen = " in fresh.attempt("env", "e2b").stderr
    assert fresh("key", "ls", "-q") == ""


def test_volumes_are_made_and_mounted_and_have_one_writer():
    volume = Volume.create("theirs")
    sandbox = Sandbox.create(volume_mounts={"/mnt/data": volume})
    sandbox.files.write("/mnt/data/file", "kept")
    assert sandbox.get_info().volume_mounts == [{"name": "theirs", "path": "/mnt/data"}]
    with pytest.raises(Exception, match=sandbox.sandbox_id):
        Sandbox.create(volume_mounts={"/mnt/data": "theirs"})
    with pytest.raises(Exception, match="mount the volume in a sandbox"):
        Volume.connect(volume.volume_id).read_file("/file")
    sandbox.kill()
    assert "theirs" in [each.name for each in Volume.list()]
    assert [Volume.destroy(volume.volume_id) for _ in range(2)] == [True, False]
