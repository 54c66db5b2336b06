"""`airlock mcp`, through the official client and as bare lines."""

import asyncio
import base64
import json
import re
import subprocess

import mcp
import pytest

from lab.airlock import PROGRAM
from support import eventually


class Model:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return getattr(result.content[0], "text", result.content[0])

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def sh(self, command, **arguments):
        return (await self("run_command", command=command, **arguments)).removesuffix("[exit code 0]")


def converse(airlock, script, *options):
    async def run():
        server = mcp.StdioServerParameters(command=str(PROGRAM), args=["mcp", *options], env=airlock.env)
        async with mcp.Client(server) as client:
            await script(Model(client))

    before = airlock("ls", "-q"), airlock("snapshot", "ls", "-q")
    asyncio.run(run())
    eventually(lambda: (airlock("ls", "-q"), airlock("snapshot", "ls", "-q")) == before)


@pytest.mark.quick
def test_commands_and_files(airlock):
    async def script(model):
        assert len((await model.client.list_tools()).tools) == 10
        assert airlock("ls", "-q") == ""
        assert await model("run_command", command="printf 'a\\xff' >&2; exit 3") == "a\ufffd\n[exit code 3]"
        assert "time was up" in await model("run_command", command="sleep 600", timeout_seconds=1)
        assert "'command' is missing" in await model.refusal("run_command")

        text = await model.sh("seq 20000")
        head, count, command, offset, tail = re.fullmatch(
            r"(.*)\n\[(\d+) bytes left out: .* (cmd\w+) and offset (\d+)\]\n(.*)", text, re.DOTALL
        ).groups()
        whole = "".join(f"{n}\n" for n in range(1, 20001))
        assert (whole.startswith(head), whole.endswith(tail), len(head + tail) + int(count)) == (True, True, len(whole))
        while offset:
            piece, note = (await model("read_output", command_id=command, offset=int(offset))).split("[")
            offset = (re.findall(r"offset (\d+)", note) or [None])[0]
            head += piece[:24000]
        assert head == whole
        started = await model("run_command", command="sleep 600", background=True)
        assert "still running" in await model("read_output", command_id=started.split()[-1])

        await model("write_file", path="d/it's $x", content="\ufeffone\r\ntwo\r\ntwo\r\n")
        await model.sh("chmod 750 d/*; seq 20000 > d/long; printf '\\x89PNG\\r\\n\\0' > d/p; ln -s p d/link")
        assert "2 times" in await model.refusal("edit_file", path="d/it's $x", old_text="two", new_text="2")
        await asyncio.gather(
            model("edit_file", path="d/it's $x", old_text="one\n", new_text="1\nü\n"),
            model("edit_file", path="d/it's $x", old_text="two", new_text="2", replace_all=True),
        )
        assert await model.sh("stat -c %a d/it*; cat d/it*") == "750\n\ufeff1\r\nü\r\n2\r\n2\r\n"
        assert await model("read_file", path="d/long", start_line=19999) == "19999\n20000\n"
        assert (await model("read_file", path="d/long")).endswith(
            "\n5021\n[there is more: call read_file with start_line 5022]"
        )
        image = await model("read_file", path="d/link")
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", b"\x89PNG\r\n\0")
        assert "neither" in await model.refusal("read_file", path="/bin/true")
        assert "/root/d/link -> /root/d/p\n/root/d/long (108894 bytes)\n" in await model("list_files", path="d")
        assert "/root/d/\n" in await model("list_files")

    converse(airlock, script)


def test_the_model_forks_and_rolls_back_but_reaches_only_what_it_was_given(airlock, world, token, create):
    foreign = create("--name", "foreign")
    foreign_snapshot = foreign.snapshot()

    async def script(model):
        await model.sh("echo first > note")
        assert await model("snapshot") == "Saved as snapshot-1"
        await model.sh("echo second > note")
        assert await model("fork") == "New sandboxes: fork-1"
        assert "2 sandboxes at once" in await model.refusal("fork")
        await model("rollback", snapshot="snapshot-1")
        assert [await model.sh("cat note", sandbox=name) for name in ("main", "fork-1")] == ["first\n", "second\n"]

        calls = 'curl -s -H "Authorization: Bearer $TOKEN" https://api.example.com/echo; curl -s evil.example.net; env'
        assert token not in await model.sh(calls, sandbox="fork-1")
        assert (world.shared.requests[0].headers["Authorization"], world.forbidden.connections) == (
            f"Bearer {token}",
            0,
        )
        assert "unknown field 'allow'" in await model.refusal("fork", allow=["*"])
        for name in (foreign.id, "foreign", f"main/../{foreign.id}"):
            assert "you have no sandbox" in await model.refusal("run_command", command="true", sandbox=name)
            assert "you have no sandbox" in await model.refusal("remove", name=name)
        assert "you have no snapshot" in await model.refusal("rollback", snapshot=foreign_snapshot)
        theirs = foreign.exec("echo private")["id"]
        for command in (theirs, f"../../{foreign.id}/commands/{theirs}"):
            assert "private" not in await model.refusal("read_output", command_id=command)
        await model("remove", name="fork-1")
        assert len(airlock("ls", "-q").split()) == 2

    converse(airlock, script, "--secret", "TOKEN", "--max-sandboxes", "2")


def call(number, tool, **arguments):
    message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps(message) + "\n"


def test_a_batch_is_answered_as_one(airlock):
    batch = f'[{{"id": 1, "method": "ping"}}, {{"method": "note"}}, 7, {call(2, "run_command", command="echo hi")}]'
    (line,) = airlock("mcp", input=batch.replace("\n", "") + '\n[{"method": "note"}]').splitlines()
    assert [(reply["id"], "result" in reply) for reply in json.loads(line)] == [(1, True), (None, False), (2, True)]


def test_bad_lines_get_errors_and_the_rest_is_still_answered(airlock):
    lines = '\ufeff{"id": 1, "method": "ping"}\r\n\n{"id": \n[]\n{"id": 2, "method": "absent"}\n' + call(3, "absent")
    replies = [json.loads(line) for line in airlock("mcp", input=lines + '{"id": "z", "method": "ping"}').splitlines()]
    codes = [(reply["id"], reply.get("error", {}).get("code")) for reply in replies]
    assert codes == [(1, None), (None, -32700), (None, -32600), (2, -32601), (3, -32602), ("z", None)]
    assert "cannot copy" in airlock.attempt("mcp", "--copy", "absent:/x").stderr


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_cancelled_call_ends_its_command_and_an_ended_server_leaves_no_sandbox(airlock, ending):
    with airlock.popen("mcp", stdin=subprocess.PIPE, text=True, bufsize=1) as server:
        server.stdin.write(call(1, "run_command", command="sleep 600") + call(2, "fork"))
        assert json.loads(server.stdout.readline())["id"] == 2
        first = airlock("ls", "-q").split()[0]
        eventually(lambda: "running" in airlock("ps", first))
        server.stdin.write('{"method": "notifications/cancelled", "params": {"requestId": 1}}\n')
        eventually(lambda: "running" not in airlock("ps", first))
        getattr(server, ending)()
        assert server.stdout.read() == ""
    eventually(lambda: airlock("ls", "-q") == "")


def test_the_templates_user_owns_what_the_tools_write_and_can_read_the_repository(airlock, tmp_path):
    commit = "git init -q; echo one > a; git add a; git -c user.name=A -c user.email=a@example.com commit -qm first"
    subprocess.run(["sh", "-ec", commit], cwd=tmp_path, check=True)
    airlock("template", "build", "-t", "as-user", "-f", "-", tmp_path, input="FROM base\nUSER nobody")

    async def script(model):
        await model("write_file", path="/tmp/d/new", content="x")
        assert await model.sh("stat -c %U /tmp/d /tmp/d/new") == "nobody\nnobody\n"
        assert await model.sh("git log --format=%s") == "first\n"

    converse(airlock, script, "--template", "as-user", "--repo", str(tmp_path))
    airlock("template", "rm", "as-user")
