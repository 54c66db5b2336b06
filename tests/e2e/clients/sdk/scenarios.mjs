// Runs the scenario that its argument names. scenarios.py has the same ones, and test_sdks.py runs them all.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import * as airlock from "airlock-sdk";

const { Client, Sandbox } = airlock;

function askTest(request) {
  fs.writeSync(1, `${request}\n`);
  const answer = Buffer.alloc(65536);
  return answer.toString("utf8", 0, fs.readSync(0, answer)).trim();
}

// As `await using` does, which older releases of Node.js lack.
async function within(resource, use) {
  try {
    await use(resource);
    return resource;
  } finally {
    await resource[Symbol.asyncDispose]();
  }
}

const all = (items) => Array.fromAsync(items);
const first = async (items) => (await items[Symbol.asyncIterator]().next()).value;
const textOf = async (process) => Buffer.concat((await all(process)).map(({ data }) => data)).toString();
const states = async (client) => (await all(client.listSandboxes())).map(({ id, state }) => [id, state]);

const scenarios = {
  async commands() {
    await within(await Sandbox.create({ env: { A: "1" } }), async (box) => {
      const script = 'echo "$A$B $PWD $(id -un) $1"; cat; printf "\\377" >&2; exit 3';
      const options = { env: { B: "2" }, cwd: "/tmp", user: "user", input: "in" };
      const result = await box.run(["sh", "-c", script, "-", "$(x) ü"], options);
      assert.deepEqual([result.stdout, [...result.stderrBytes], result.exitCode], ["12 /tmp user $(x) ü\nin", [255], 3]);
      const large = randomBytes(6 << 20);
      assert(large.equals((await box.run(["cat"], { input: large })).stdoutBytes));
      assert.equal((await box.run(["true"], { input: large })).exitCode, 0);
      await assert.rejects(box.run(["false"], { check: true }), airlock.CommandFailedError);
      await assert.rejects(box.run(["sleep", "60"], { timeoutMs: 200 }), airlock.CommandTimedOutError);
      await assert.rejects(box.run(["yes"], { maxOutputBytes: 1000 }), airlock.OutputTooLargeError);
      await assert.rejects(box.run(["sleep", "600"], { signal: AbortSignal.timeout(5) }), { name: "TimeoutError" });
      await assert.rejects(box.run(["absent"]), airlock.ProgramNotFoundError);
      await assert.rejects(box.run("echo hi"), airlock.InvalidRequestError);

      const tty = { rows: 24, cols: 80 };
      await within(await box.start(["sh", "-c", "read line; stty size; echo got $line"], { tty }), async (terminal) => {
        await terminal.resize({ rows: 30, cols: 100 });
        await Promise.all([terminal.write("a"), terminal.write("b\n")]);
        assert.match(await textOf(terminal), /30 100\r\ngot ab\r\n$/);
      });
      const detached = await box.start(["echo", "0123456789"], { detach: true });
      assert.equal(await detached.wait(), 0);
      assert.equal(await textOf(box.attach(detached.id, 7)), "789\n");
      const sleeper = await within(await box.start(["sleep", "600"]), () => {});
      assert.equal(await box.attach(sleeper.id).wait(), 137);
      for (const { id } of await all(box.client.listCommands(box.id, { state: "running" })))
        assert.equal(await box.attach(id).wait(), 137);
    });
  },

  async files() {
    fs.mkdirSync("in/sub/empty", { recursive: true });
    fs.writeFileSync("in/sub/a b&?#%ü", "text");
    fs.writeFileSync("in/run", "#!/bin/sh\necho ran", { mode: 0o755 });
    fs.symlinkSync("sub/../run", "in/link");
    await within(await Sandbox.create(), async (box) => {
      const folder = box.path("/tmp");
      await folder.upload("in");
      assert.equal((await box.run(["/tmp/link"])).stdout, "ran\n");
      assert.deepEqual([(await folder.stat()).mode, await folder.join("sub/a b&?#%ü").text()], ["1777", "text"]);
      await folder.join("sub/new").mkdir();
      await folder.join("sub/new/bytes").write(Buffer.from([0, 255]), { mode: 0o600 });
      assert.deepEqual((await folder.join("sub").list()).map(({ name }) => name).sort(), ["a b&?#%ü", "empty", "new"]);
      assert(!(await folder.join("absent").exists()));
      await assert.rejects(folder.join("absent").bytes(), airlock.FileNotFoundError);
      await box.run(["sh", "-c", "ln -s /etc/passwd out; ln -s new/bytes in; mkfifo pipe"], { cwd: "/tmp/sub" });
      assert.deepEqual((await folder.join("sub").download("out")).sort(), ["out", "pipe"]);
      assert.deepEqual(fs.readdirSync("out").sort(), ["a b&?#%ü", "empty", "in", "new"]);
      assert.deepEqual([...fs.readFileSync("out/in")], [0, 255]);
      await folder.join("run").download("out/run");
      fs.accessSync("out/run", fs.constants.X_OK);
      assert((await all(box.changes())).some(({ path }) => path === "/tmp/run"));
    });
  },

  async forks() {
    const client = new Client();
    let kept;
    const box = await within(await Sandbox.create({ labels: { user: "forks" } }), async (box) => {
      await box.path("note").write("before");
      const snapshot = await box.snapshot({ ttl_ms: 600_000 });
      const forks = await box.fork([{ env: { TRY: "1" } }, { name: "kept" }]);
      assert.equal((await forks[0].run(["sh", "-c", "echo $TRY; cat note"])).stdout, "1\nbefore");
      await assert.rejects(box.fork([{}, { name: "kept" }]), airlock.NameTakenError);
      kept = forks[1];
      await kept.keep();
      await box.path("note").write("after");
      await box.rollback(snapshot);
      assert.equal(await box.path("note").text(), "before");
    });
    assert.deepEqual(await states(client), [[kept.id, "running"]]);
    await within(await Sandbox.getOrCreate("kept"), (again) => assert.equal(again.id, kept.id));
    const made = await within(await Sandbox.getOrCreate("new", { labels: { user: "forks" } }), (box) => box.suspend());
    const { removed } = await client.removeSandboxes({ label: ["user=forks"] });
    assert.deepEqual(removed.sort(), [kept.id, made.id].sort());
    await assert.rejects(Sandbox.get("kept"), airlock.SandboxNotFoundError);
    const usage = await first(client.listUsage({ sandbox: box.id }));
    assert(Math.min(usage.cpu_ms, usage.guest_ms, usage.disk_mib_ms) > 0);
  },

  async network() {
    const client = new Client();
    await client.setSecret("TOKEN", { value: "ghp_0123456789abcdef", rules: ["api.example.com"] });
    const options = { client, secrets: ["TOKEN"], ask: ["POST api.example.com"] };
    const box = await within(await Sandbox.create(options), async (box) => {
      const script = 'curl -sS -o /dev/null -w %{http_code} -H "Authorization: $TOKEN" -d 5 https://api.example.com/';
      const curl = await box.start(["sh", "-c", script]);
      for await (const request of box.approvals()) {
        assert.deepEqual([request.body, request.secrets], ["5", ["TOKEN"]]);
        await client.approveRequest(request.id);
        break;
      }
      assert.equal(await textOf(curl), "200");
      assert.equal(askTest("last authorization"), "ghp_0123456789abcdef");
      assert.notEqual((await box.run(["curl", "-sf", "http://example.com/"])).exitCode, 0);
      await box.allow("example.com");
      await box.run(["curl", "-sf", "http://example.com/"], { check: true });

      const server = "$s = IO::Socket::INET->new(LocalPort => 81, Listen => 1); $| = 1; print 1; $c = $s->accept; ";
      const listener = await box.start(["perl", "-MIO::Socket::INET", "-e", `${server}print $c uc <$c>`], {
        detach: true,
      });
      await first(listener);
      const tunnel = await box.connect(81);
      tunnel.write("hello\n");
      assert.equal(String(await once(tunnel, "data")), "HELLO\n");
      tunnel.destroy();
      await listener.wait();
      assert.match(await box.url(81), /81-/);
    });
    assert((await all(box.audit({ denied: true }))).some(({ host }) => host === "example.com"));
    assert((await first(client.listUsage({ sandbox: box.id }))).received_bytes > 0);
  },

  async volumes_and_templates() {
    fs.mkdirSync("context/private", { recursive: true });
    for (const name of ["public", ".env", "private/key", "private/shown"]) fs.writeFileSync(`context/${name}`, name);
    fs.writeFileSync("context/.dockerignore", "\ufeff# Keys\r\n**.env\r\n/private/\r\n!*/sh[^x]wn\r\n");
    fs.writeFileSync("context/Dockerfile", "FROM base\nCOPY . /context\n");
    const client = new Client();
    await client.build("context", { name: "sdk/built" });
    fs.writeFileSync("context/.dockerignore", "[!a].key\n");
    await assert.rejects(client.build("context", { name: "sdk/refused" }), /to negate the class/);
    await client.createVolume({ name: "data", size_mib: 16 });
    await client.volumePath("data", "/in").upload("context/private");
    const volumes = [{ volume: "data", path: "/data" }];
    await within(await Sandbox.create({ template: "sdk/built", volumes }), async (box) => {
      await box.run(["sh", "-c", "cat /data/in/key > /data/out; find * -type f >> /data/out"], { cwd: "/context" });
      assert(!(await box.path("/context/.env").exists()));
    });
    assert.equal(await client.volumePath("data", "/out").text(), "private/keyDockerfile\nprivate/shown\npublic\n");
    await client.removeVolume("data");
    await client.removeTemplate("sdk/built");
  },

  async restart() {
    const client = new Client();
    await within(await Sandbox.create({ client }), async (box) => {
      const events = client.events({ after: (await all(client.readEvents())).slice(-2)[0].cursor });
      await box.pause();
      await events.next();
      // More than the guest keeps of it, so a part would be lost unless the command waited for its reader.
      const script = "head -c 12M /dev/urandom | tee /tmp/sent; read word; echo $word >&2";
      const process = await box.start(["sh", "-c", script], { stdin: true });
      const start = await first(process);
      askTest("restart");
      await process.write("done\n");
      const pieces = [start, ...(await all(process))];
      const received = Buffer.concat(pieces.filter(({ stream }) => stream === "stdout").map(({ data }) => data));
      assert.deepEqual([received.length, String(pieces.at(-1).data), process.exit.exit_code], [12 << 20, "done\n", 0]);
      assert((await box.run(["md5sum", "/tmp/sent"])).stdout.includes(createHash("md5").update(received).digest("hex")));
      await box.snapshot({ ttl_ms: 600_000 });
      const seen = [];
      for await (const { type } of events) if (seen.push(type) && type === "snapshot.created") break;
      assert.equal(seen.indexOf("sandbox.resumed"), seen.length - 2);
    });
  },

  async outliving_a_lease_and_dying() {
    const box = await Sandbox.create();
    await box.fork();
    askTest("restart");
    // The holds are restored by this process's event loop.
    await new Promise((resolve) => setTimeout(resolve, 1500));
    askTest("stop me for longer than a lease");
    assert.deepEqual((await states(box.client)).map(([, state]) => state), ["running", "running"]);
    // The holds must not keep the process from ending.
    askTest("expect me to leave sandboxes behind");
  },

  // The daemon is a mock, and the test checks what it has received.
  async retries() {
    const client = new Client({ patienceMs: 5000 });
    const started = performance.now();
    assert.equal((await client.createSandbox()).id, "made");
    assert(performance.now() - started >= 1000);
    await client.removeSandbox("made");
    await assert.rejects(client.forkSandbox("made"), airlock.ConnectionLostError);
    await assert.rejects(client.getSandbox("a/b"), { name: "ApiError", message: /of a later release/ });
    assert.throws(() => client.closePort("made", ".."), /not an id/);
    assert.deepEqual(await all(client.listVolumes()), [1, 2, 3]);
    await assert.rejects(all(client.readFile("made", { path: "cut" })), airlock.StreamBrokenError);
    const quiet = (await Sandbox.get("made", { client: new Client({ patienceMs: 500 }) })).attach("quiet");
    assert.equal(await quiet.wait(), 7);
    const nobody = new Client({ url: "http://127.0.0.1:1" });
    assert(!("Authorization" in nobody.transport.daemon.headers));
    await assert.rejects(nobody.describeDaemon(), airlock.NotConnectedError);
  },

  // The daemon is a mock, and the test checks that nothing has left the target.
  async hostile_archives() {
    const box = await Sandbox.get("hostile");
    for (const name of JSON.parse(askTest("names of hostile archives")))
      await assert.rejects(box.path(name).download("target"), airlock.UnsafeArchiveError, name);
    assert.deepEqual((await box.path("links").download("target")).sort(), ["absolute", "device", "indirect", "up"]);
    await assert.rejects(box.path("links").download("target", { maxBytes: 100 }), airlock.OutputTooLargeError);
  },

  async webhooks() {
    const [secret, [genuine, ...forged]] = JSON.parse(askTest("signed messages"));
    assert.deepEqual(airlock.verifyWebhook(secret, new Headers(genuine[0]), genuine[1]), { type: "ü" });
    for (const [headers, body] of forged)
      assert.throws(() => airlock.verifyWebhook(secret, headers, body), airlock.InvalidSignatureError);
  },
};

await scenarios[process.argv[2]]();
