"""Runs the scenario that its argument names. scenarios.mjs has the same ones, and test_sdks.py runs them all.

This is asynchronous code, and the tests make its blocking twin as the SDK's generator does.
"""

import asyncio
import hashlib
import json
import os
import subprocess
import sys
import time
import warnings
from contextlib import aclosing, contextmanager
from pathlib import Path

from airlock import AsyncClient, AsyncSandbox, errors, verify_webhook

# httpcore 1.0.9 does not close a Unix socket that fails to connect, as happens while the daemon restarts. The warning
# about a socket that did connect also has `raddr=`, so this pattern still lets a leaked connection fail a scenario.
warnings.filterwarnings("ignore", r"unclosed <socket.socket fd=\d+, family=1, type=1, proto=0>", ResourceWarning)


def ask_test(request):
    print(request, flush=True)
    return input()


@contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        message = str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
    assert text in message, message


async def states(client):
    return {item["id"]: item["state"] async for item in client.list_sandboxes()}


async def commands():
    async with await AsyncSandbox.create(env={"A": "1"}) as box:
        script = 'echo "$A$B $PWD $(id -un) $1"; cat; printf "\\377" >&2; exit 3'
        result = await box.run(["sh", "-c", script, "-", "$(x) ü"], env={"B": "2"}, cwd="/tmp", user="user", input="in")
        assert (result.stdout, result.stderr_bytes, result.returncode) == ("12 /tmp user $(x) ü\nin", b"\xff", 3)
        large = os.urandom(6 << 20)
        assert (await box.run(["cat"], input=large)).stdout_bytes == large
        assert (await box.run(["true"], input=large)).returncode == 0
        with raises(subprocess.CalledProcessError):
            await box.run(["false"], check=True)
        with raises(subprocess.TimeoutExpired):
            await box.run(["sleep", "60"], timeout=0.2)
        with raises(errors.OutputTooLargeError, "max_output"):
            await box.run(["yes"], max_output=1000)
        assert (await box.run(["seq", "1000"], max_output=5, truncate=True)).stdout == "1000\n"
        with raises(errors.ProgramNotFoundError, "absent"):
            await box.run(["absent"])
        with raises(TypeError):
            await box.run("echo hi")

        async with await box.start(["sh", "-c", "read line; stty size; echo got $line"], tty=(24, 80)) as terminal:
            await terminal.resize(30, 100)
            await terminal.write("a")
            await terminal.write("b\n")
            assert b"".join([piece.data async for piece in terminal]).endswith(b"30 100\r\ngot ab\r\n")
        detached = await box.start(["echo", "0123456789"], detach=True)
        assert await detached.wait() == 0
        assert [piece.data async for piece in box.attach(detached.id, offset=7)] == [b"789\n"]
        async with await box.start(["sleep", "600"]) as sleeper:
            pass
        assert await box.attach(sleeper.id).wait() == 137


async def files():
    Path("in/sub/empty").mkdir(parents=True)
    Path("in/sub/a b&?#%ü").write_text("text")
    Path("in/run").write_text("#!/bin/sh\necho ran")
    Path("in/run").chmod(0o755)
    Path("in/link").symlink_to("sub/../run")
    async with await AsyncSandbox.create() as box:
        folder = box.path("/tmp")
        await folder.upload("in")
        assert (await box.run(["/tmp/link"])).stdout == "ran\n"
        assert ((await folder.stat())["mode"], await (folder / "sub/a b&?#%ü").read_text()) == ("1777", "text")
        await (folder / "sub/new").mkdir()
        await (folder / "sub/new/bytes").write_bytes(b"\0\xff", mode=0o600)
        assert sorted([entry.name async for entry in (folder / "sub").iterdir()]) == ["a b&?#%ü", "empty", "new"]
        assert not await (folder / "absent").exists()
        with raises(FileNotFoundError):
            await (folder / "absent").read_bytes()
        await box.run(["sh", "-c", "ln -s /etc/passwd out; ln -s new/bytes in; mkfifo pipe"], cwd="/tmp/sub")
        assert sorted(await (folder / "sub").download("out")) == ["out", "pipe"]
        assert sorted(os.listdir("out")) == ["a b&?#%ü", "empty", "in", "new"]
        assert Path("out/in").read_bytes() == b"\0\xff"
        await (folder / "run").download("out/run")
        assert os.access("out/run", os.X_OK)
        assert "/tmp/run" in [change["path"] async for change in box.changes()]


async def forks():
    async with AsyncClient() as client:
        async with await AsyncSandbox.create(labels={"user": "forks"}) as box:
            await box.path("note").write_text("before")
            snapshot = await box.snapshot(ttl_ms=600_000)
            first, second = await box.fork([{"env": {"TRY": "1"}}, {"name": "kept"}])
            assert (await first.run(["sh", "-c", "echo $TRY; cat note"])).stdout == "1\nbefore"
            with raises(errors.NameTakenError):
                await box.fork([{}, {"name": "kept"}])
            await second.keep()
            await box.path("note").write_text("after")
            await box.rollback(snapshot)
            assert await box.path("note").read_text() == "before"
        assert await states(client) == {second.id: "running"}
        async with await AsyncSandbox.get_or_create("kept") as again:
            assert again.id == second.id
        async with await AsyncSandbox.get_or_create("new", labels={"user": "forks"}) as new:
            await new.suspend()
        assert set((await client.remove_sandboxes(label=["user=forks"]))["removed"]) == {second.id, new.id}
        with raises(errors.SandboxNotFoundError):
            await AsyncSandbox.get("kept")
        usage = await anext(client.list_usage(sandbox=box.id))
        assert min(usage["cpu_ms"], usage["guest_ms"], usage["disk_mib_ms"]) > 0


async def network():
    async with AsyncClient() as client:
        await client.set_secret("TOKEN", value="ghp_0123456789abcdef", rules=["api.example.com"])
        async with await AsyncSandbox.create(client=client, secrets=["TOKEN"], ask=["POST api.example.com"]) as box:
            script = 'curl -sS -o /dev/null -w %{http_code} -H "Authorization: $TOKEN" -d 5 https://api.example.com/'
            async with await box.start(["sh", "-c", script]) as curl:
                async with aclosing(box.approvals()) as approvals:
                    request = await anext(approvals)
                assert (request["body"], request["secrets"]) == ("5", ["TOKEN"])
                await client.approve_request(request["id"])
                assert (await anext(curl)).data == b"200"
            assert ask_test("last authorization") == "ghp_0123456789abcdef"
            assert (await box.run(["curl", "-sf", "http://example.com/"])).returncode != 0
            await box.allow("example.com")
            await box.run(["curl", "-sf", "http://example.com/"], check=True)

            server = "$s = IO::Socket::INET->new(LocalPort => 81, Listen => 1); $| = 1; print 1; $c = $s->accept; "
            listener = await box.start(["perl", "-MIO::Socket::INET", "-e", server + "print $c uc <$c>"], detach=True)
            await anext(listener)
            async with await box.connect(81) as tunnel:
                await tunnel.sendall(b"hello\n")
                assert await tunnel.recv() == b"HELLO\n"
            await listener.wait()
            assert "81-" in await box.url(81)
        assert "example.com" in {record["host"] async for record in box.audit(denied=True)}
        assert (await anext(client.list_usage(sandbox=box.id)))["received_bytes"] > 0


async def volumes_and_templates():
    Path("context/private").mkdir(parents=True)
    for name in ("public", ".env", "private/key", "private/shown"):
        Path("context", name).write_text(name)
    Path("context/.dockerignore").write_text("\ufeff# Keys\r\n**.env\r\n/private/\r\n!*/sh[^x]wn\r\n")
    Path("context/Dockerfile").write_text("FROM base\nCOPY . /context\n")
    async with AsyncClient() as client:
        await client.build("context", name="sdk/built")
        Path("context/.dockerignore").write_text("[!a].key\n")
        with raises(ValueError, "to negate the class"):
            await client.build("context", name="sdk/refused")
        await client.create_volume(name="data", size_mib=16)
        await client.volume_path("data", "/in").upload("context/private")
        mount = {"volume": "data", "path": "/data"}
        async with await AsyncSandbox.create(template="sdk/built", volumes=[mount]) as box:
            await box.run(["sh", "-c", "cat /data/in/key > /data/out; find * -type f >> /data/out"], cwd="/context")
            assert not await box.path("/context/.env").exists()
        found = (await client.volume_path("data", "/out").read_text()).removeprefix("private/key")
        assert found.split() == ["Dockerfile", "private/shown", "public"]
        await client.remove_volume("data")
        await client.remove_template("sdk/built")


async def restart():
    async with AsyncClient() as client, await AsyncSandbox.create(client=client) as box:
        cursor = [event async for event in client.read_events()][-2:][0]["cursor"]
        async with aclosing(client.events(after=cursor)) as events:
            await box.pause()
            await anext(events)
            # More than the guest keeps of it, so a part would be lost unless the command waited for its reader.
            script = "head -c 12M /dev/urandom | tee /tmp/sent; read word; echo $word >&2"
            async with await box.start(["sh", "-c", script], stdin=True) as process:
                first = await anext(process)
                ask_test("restart")
                await process.write("done\n")
                pieces = [first, *[piece async for piece in process]]
            received = b"".join(piece.data for piece in pieces if piece.stream == "stdout")
            assert (len(received), pieces[-1].data, process.returncode) == (12 << 20, b"done\n", 0)
            assert hashlib.md5(received).hexdigest() in (await box.run(["md5sum", "/tmp/sent"])).stdout
            await box.snapshot(ttl_ms=600_000)
            seen = []
            while "snapshot.created" not in seen:
                seen.append((await anext(events))["type"])
            assert seen[-2:] == ["sandbox.resumed", "snapshot.created"]
            assert seen.count("sandbox.resumed") == 1


async def outliving_a_lease_and_dying():
    box = await AsyncSandbox.create()
    await box.fork()
    ask_test("restart")
    time.sleep(1.5)
    ask_test("stop me for longer than a lease")
    assert list((await states(box.client)).values()) == ["running", "running"]
    ask_test("kill me")


async def retries():
    """The daemon is a mock, and the test checks what it has received."""
    async with AsyncClient(patience=5) as client:
        started = time.monotonic()
        assert (await client.create_sandbox())["id"] == "made"
        assert time.monotonic() - started >= 1
        await client.remove_sandbox("made")
        with raises(errors.ConnectionLostError):
            await client.fork_sandbox("made")
        with raises(errors.ApiError, "of a later release"):
            await client.get_sandbox("a/b")
        with raises(ValueError, "not an id"):
            await client.close_port("made", "..")
        assert [item async for item in client.list_volumes()] == [1, 2, 3]
        with raises(errors.StreamBrokenError):
            b"".join([chunk async for chunk in client.read_file("made", path="cut")])
    async with AsyncClient(patience=0.5) as client:
        assert await (await AsyncSandbox.get("made", client=client)).attach("quiet").wait() == 7
    async with AsyncClient("http://127.0.0.1:1") as nobody:
        assert "Authorization" not in nobody.transport.daemon.headers
        with raises(errors.NotConnectedError, "127.0.0.1:1"):
            await nobody.describe_daemon()


async def hostile_archives():
    """The daemon is a mock, and the test checks that nothing has left the target."""
    box = await AsyncSandbox.get("hostile")
    for name in json.loads(ask_test("names of hostile archives")):
        with raises(errors.UnsafeArchiveError):
            await box.path(name).download("target")
    assert sorted(await box.path("links").download("target")) == ["absolute", "device", "indirect", "up"]
    with raises(errors.OutputTooLargeError):
        await box.path("links").download("target", max_bytes=100)
    await box.aclose()


async def webhooks():
    secret, messages = json.loads(ask_test("signed messages"))
    assert verify_webhook(secret, messages[0][0], messages[0][1].encode()) == {"type": "ü"}
    for headers, body in messages[1:]:
        with raises(errors.InvalidSignatureError):
            verify_webhook(secret, headers, body.encode())


if outcome := globals()[sys.argv[1]]():
    asyncio.run(outcome)
