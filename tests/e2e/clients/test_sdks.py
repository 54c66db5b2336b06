"""Both SDKs, as scripts/install-sdks has installed them, run one list of scenarios."""

import datetime
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import standardwebhooks

from lab.airlock import PROGRAM, ROOT, Child
from lab.manual import commands_for
from sdk_generator.python import snake_case, to_blocking
from support import NODE, PYTHON_SDK, eventually, run_example, stopped

pytestmark = pytest.mark.host_only

SCENARIOS = Path(__file__).with_name("sdk")
TYPESCRIPT_SDK = ROOT / "build/installed/typescript/node_modules"
IN_CI = ["commands", "files", "forks", "network", "restart"]
SLOW = ["volumes_and_templates", "outliving_a_lease_and_dying"]
WITHOUT_DAEMON = ["retries", "hostile_archives", "webhooks"]
# Blocking Python is generated from the asynchronous code, so CI runs only one of the two against real guests.
LANGUAGES = ["python", "typescript", "asyncio"]


def node_release():
    return int(subprocess.check_output([NODE, "-p", "parseInt(process.versions.node)"])) if NODE else 0


def command_for(language, source, folder):
    """Of a program that can find nothing of the SDK but its installed copy."""
    if language != "typescript":
        (folder / "program.py").write_text(source)
        return [sys.executable, "-W", "error", folder / "program.py"]
    if not TYPESCRIPT_SDK.exists():
        pytest.skip("the TypeScript SDK's tests need Node.js 22.19, or micromamba to get it")
    (folder / "node_modules").symlink_to(TYPESCRIPT_SDK)
    (folder / "program.mjs").write_text(source)
    return [NODE, folder / "program.mjs"]


def play(language, name, env, folder, answers):
    """`answers` has a function for each line that the scenario may print."""
    source = (SCENARIOS / ("scenarios.mjs" if language == "typescript" else "scenarios.py")).read_text()
    command = command_for(language, to_blocking(source) if language == "python" else source, folder)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Child([*command, name], cwd=folder, env=env | {"PYTHONPATH": PYTHON_SDK}, text=True, **streams) as program:
        for request in program.stdout:
            answer = answers[request.strip()](program)
            if program.poll() is None:
                print(answer, file=program.stdin, flush=True)
        assert program.stderr.read() == ""
    return program.returncode


def test_both_sdks_have_every_scenario():
    in_python = re.findall(r"^async def (\w+)\(\)", (SCENARIOS / "scenarios.py").read_text(), re.MULTILINE)
    in_typescript = re.findall(r"^  async (\w+)\(\)", (SCENARIOS / "scenarios.mjs").read_text(), re.MULTILINE)
    assert sorted(in_python) == sorted(in_typescript) == sorted(IN_CI + SLOW + WITHOUT_DAEMON)


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_route_has_a_method(language, tmp_path):
    paths = json.loads((ROOT / "src/api/openapi.json").read_text())["paths"]
    routes = {operation["operationId"] for item in paths.values() for operation in item.values()}
    source = {
        "python": "import airlock; print(*dir(airlock.Client))",
        "asyncio": "import airlock; print(*dir(airlock.AsyncClient))",
        "typescript": 'import { Client } from "airlock-sdk";'
        "console.log(...Object.getOwnPropertyNames(Object.getPrototypeOf(Client.prototype)));",
    }[language]
    found = subprocess.check_output(command_for(language, source, tmp_path), env={"PYTHONPATH": PYTHON_SDK}, text=True)
    assert set(map(snake_case, routes)) - set(map(snake_case, found.split())) == set()


@pytest.mark.parametrize(
    ("language", "name"),
    [
        pytest.param(language, name, marks=[pytest.mark.slow] * (name in SLOW or language == "asyncio"))
        for name in IN_CI + SLOW
        for language in LANGUAGES
    ],
)
def test_a_scenario(airlock, world, tmp_path, pytestconfig, language, name):
    is_cluster = pytestconfig.getoption("--through-cluster")
    user = airlock.with_key("--role", "admin") if is_cluster else airlock

    def restart(_):
        for host in (airlock, airlock.owner) if is_cluster else (airlock,):
            host.crash()
            host.serve(*([] if is_cluster else [*world.serve_flags(), "--listen", "127.0.0.1:0"]))

    def stop_for_a_while(program):
        with stopped(program.pid):
            time.sleep(63 if is_cluster else 12)

    answers = {
        "last authorization": lambda _: world.shared.requests[-1].headers["Authorization"],
        "restart": restart,
        "stop me for longer than a lease": stop_for_a_while,
        "kill me": lambda program: program.kill() or program.wait(),
        "expect me to leave sandboxes behind": lambda _: None,
    }
    try:
        is_killed = name.endswith("dying") and language != "typescript"
        assert play(language, name, user.env, tmp_path, answers) == (-9 if is_killed else 0)
        eventually(lambda: airlock("ls", "-q") == "", 90 if name.endswith("dying") else 0)
    finally:
        airlock.remove_sandboxes()


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_the_docs_first_example_starts_the_daemon_by_itself(fresh, tmp_path, language):
    if language == "typescript" and node_release() < 24:
        pytest.skip("`await using` needs Node.js 24")
    fresh("secret", "set", "GITHUB_TOKEN", "--for", "api.github.com", input="ghp_0123456789")
    made_before = fresh("events").count("sandbox.created")
    fresh.stop()
    source = commands_for(__file__, "from airlock import" if language == "python" else 'from "airlock-sdk"')
    env = fresh.env | {"PYTHONPATH": PYTHON_SDK, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(command_for(language, source, tmp_path), env=env, text=True).split() == ["hi"]
    assert (fresh("ls", "-q"), fresh("events").count("sandbox.created") - made_before) == ("", 4)


def test_asyncio_loses_nothing_to_cancelled_reads_and_concurrent_writes(airlock, tmp_path):
    source = """
import asyncio, contextlib, airlock

async def main():
    async with await airlock.AsyncSandbox.create() as box:
        process = await box.start(["sh", "-c", "cat >&2; head -c 6M /dev/zero"], stdin=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(anext(process), 0.1)
        await asyncio.gather(process.write("aaa"), process.write("bbb"), process.close_stdin())
        await asyncio.sleep(1)
        output = b"".join([piece.data async for piece in process])
        print(output.replace(b"\\0", b"").decode(), len(output) >> 20)

asyncio.run(main())
"""
    env = airlock.env | {"PYTHONPATH": PYTHON_SDK}
    assert subprocess.check_output(command_for("asyncio", source, tmp_path), env=env, text=True) == "aaabbb 6\n"


@pytest.mark.fake_guests
@pytest.mark.parametrize("language", ["python", "typescript"])
def test_a_remote_daemon_is_checked_and_is_reached_through_a_proxy(fresh, world, tmp_path, language):
    if language == "typescript" and node_release() < 24:
        pytest.skip("an older Node.js may not know proxies")
    certificate, key = world.authority.issue("daemon", ["DNS:airlock.example.com", "IP:127.0.0.1"])
    fresh.serve("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    env = fresh.with_key().env | {"PYTHONPATH": PYTHON_SDK, "HTTPS_PROXY": "http://staff:word@127.0.0.1:3130"}
    source = {
        "python": "import airlock\nwith airlock.Sandbox.create() as box: print(box.run(['echo', 'hi']).stdout)",
        "typescript": 'import { Sandbox } from "airlock-sdk"; await using box = await Sandbox.create();'
        'console.log((await box.run(["echo", "hi"])).stdout);',
    }[language]
    command = command_for(language, source, tmp_path)

    def attempt():
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert re.search("NotConnectedError: .*certificate", attempt().stderr)
    env["AIRLOCK_CA"] = str(world.authority.root)
    # The proxy is not running yet, and a loopback address needs none.
    assert attempt().stdout.split() == ["hi"]
    env["AIRLOCK_URL"] = env["AIRLOCK_URL"].replace("127.0.0.1", "airlock.example.com")
    (tmp_path / "hosts").write_text("127.0.0.1 airlock.example.com\n")
    (tmp_path / "settings").write_text("Listen 127.0.0.1\nPort 3130\nBasicAuth staff word\n")
    with_hosts = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    with Child([*with_hosts, "tinyproxy", "-d", "-c", tmp_path / "settings"], stdout=subprocess.DEVNULL) as proxy:
        eventually(lambda: attempt().stdout.split() == ["hi"], 20)
        proxy.kill()


@pytest.mark.single_host("its webhook goes to the host's own loopback")
def test_the_example_of_a_back_end(airlock, world):
    keys = {f"SHOP_KEY_OF_USER_{user}": f"sk-of-user-{user}-0123456789" for user in "12"}
    output = run_example(airlock, "backend/backend.py", **keys)
    assert re.findall(r"status (\d+).* [1-9]\d* ms", output) == ["200", "403"]
    assert [request.headers["Authorization"] for request in world.shared.requests] == ["Bearer sk-of-user-1-0123456789"]
    assert airlock("ls", "-q") + airlock("webhook", "ls", "-q") == ""


def test_the_example_of_an_evaluation(airlock):
    assert run_example(airlock, "evaluation/evaluate.py") == "delete the tests: failed\nuse decimals: passed\n"
    assert airlock("ls", "-q") == ""


@pytest.fixture
def mock_daemon():
    """Its `replies` have a list for each request. A reply is a status, headers and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            url = urlsplit(self.path)
            request = " ".join([self.command, url.path, *parse_qs(url.query).get("path", [])])
            server.received.append((request, self.headers))
            replies = server.replies[request]
            if reply := replies.pop(0) if len(replies) > 1 else replies[0]:
                status, headers, body = reply
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response_only(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)
                time.sleep(headers.get("Linger", 0))

        do_GET = do_POST = do_DELETE = handle_any  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.replies = [], {}
        server.env = {"AIRLOCK_URL": f"127.0.0.1:{server.server_port}", "AIRLOCK_API_KEY": "a-key\n"}
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("language", LANGUAGES)
def test_only_what_is_safe_is_retried(mock_daemon, tmp_path, language):
    mock_daemon.replies |= {
        "POST /v1/sandboxes": [
            (429, {"Retry-After": 1}, {"code": "quota_exceeded", "message": "full"}),
            None,
            (502, {}, b"<html>A proxy's page</html>"),
            (201, {}, {"id": "made"}),
        ],
        "DELETE /v1/sandboxes/made": [None, (404, {}, {"code": "sandbox_not_found", "message": "gone"})],
        "POST /v1/sandboxes/made/fork": [None],
        "GET /v1/sandboxes/a%2Fb": [(409, {}, {"code": "new_code", "message": "an error of a later release"})],
        "GET /v1/volumes": [(200, {}, {"items": [1, 2], "next": "2"}), (200, {}, {"items": [3], "next": None})],
        "GET /v1/sandboxes/made/file cut": [(200, {"Content-Length": 100}, b"half")],
        "GET /v1/sandboxes/made": [(200, {}, {"id": "made"})],
        # The stream of a quiet command breaks twice, further apart than the client's patience.
        "GET /v1/sandboxes/made/commands/quiet/output": [
            *[(200, {"Content-Length": 100, "Linger": 1.1}, b'{"type": "command"}\n')] * 2,
            (200, {}, b'{"type": "command"}\n{"type": "exit", "exit_code": 7}\n'),
        ],
    }
    assert play(language, "retries", mock_daemon.env, tmp_path, {}) == 0
    keys = [headers["Idempotency-Key"] for request, headers in mock_daemon.received if request == "POST /v1/sandboxes"]
    assert (len(keys), len(set(keys) - {None})) == (4, 1)
    assert [request for request, _ in mock_daemon.received].count("POST /v1/sandboxes/made/fork") == 1
    assert {headers["Authorization"] for _, headers in mock_daemon.received} == {"Bearer a-key"}


def archive_of(*entries, size=0):
    """Each entry is a name, a type and a link's target."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode, entry.size = kind, target, 0o6777, size
            archive.addfile(entry, io.BytesIO(bytes(size)))
    return content.getvalue()


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_archive_leaves_its_folder(mock_daemon, tmp_path, language):
    file, link, hard_link = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("secret")
    (tmp_path / "target").mkdir()
    (tmp_path / "target/own").symlink_to(outside)
    hostile = {
        "dots": archive_of(("../../outside/written", file, "")),
        "absolute": archive_of((f"{outside}/written", file, "")),
        "hard": archive_of(("stolen", hard_link, "../../outside/secret")),
        "through-a-link": archive_of(("a", link, "."), ("a/b", link, ".."), ("a/b/written", file, "")),
        "cut-short": archive_of(("large", file, ""), size=4096)[:2000],
        "bomb": gzip.compress(archive_of(("large", file, ""), size=1 << 20)),
        "many-links": archive_of(*[(f"{index}{'a' * 900_000}", tarfile.FIFOTYPE, "") for index in range(80)]),
        "long-header": archive_of(("a" * (2 << 20), file, "")),
    }
    links = archive_of(
        *[("absolute", link, str(outside)), ("up", link, "../outside"), ("device", tarfile.CHRTYPE, "")],
        *[("here", link, "."), ("indirect", link, "here/.."), ("sub/back", link, "../setuid"), ("setuid", file, "")],
    )
    mock_daemon.replies["GET /v1/sandboxes/hostile"] = [(200, {}, {"id": "hostile"})]
    for name, archive in (hostile | {"links": links}).items():
        mock_daemon.replies[f"GET /v1/sandboxes/hostile/stat {name}"] = [(200, {}, {"type": "folder", "mode": "755"})]
        mock_daemon.replies[f"GET /v1/sandboxes/hostile/archive {name}/."] = [(200, {}, archive)]
    answers = {"names of hostile archives": lambda _: json.dumps(list(hostile))}
    assert play(language, "hostile_archives", mock_daemon.env, tmp_path, answers) == 0
    assert (os.listdir(outside), (outside / "secret").stat().st_nlink) == (["secret"], 1)
    assert sorted(os.listdir(tmp_path / "target")) == ["here", "own", "setuid", "sub"]
    assert (tmp_path / "target/sub/back").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_only_a_fresh_message_with_the_right_signature_is_taken(tmp_path, language):
    secret, body = "whsec_" + "a2V5" * 8, '{"type": "ü"}'

    def headers(key=secret, age=0):
        at = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=age)
        signature = "v1,b3RoZXI= " + standardwebhooks.Webhook(key).sign("msg_1", at, body)
        return {"webhook-id": "msg_1", "webhook-timestamp": str(int(at.timestamp())), "webhook-signature": signature}

    forged = [headers("whsec_" + "YmFk" * 8), headers(age=400), headers() | {"webhook-id": "msg_2"}, {}]
    messages = [[headers(), body], [headers(), body + " "], *([each, body] for each in forged)]
    assert play(language, "webhooks", {}, tmp_path, {"signed messages": lambda _: json.dumps([secret, messages])}) == 0
