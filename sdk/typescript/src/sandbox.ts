// A sandbox, and the scope that removes it.
import type { Duplex } from "node:stream";
import { type CallOptions, errorFrom, ignoring, unlessAborted } from "./calls.js";
import { Client } from "./client.js";
import { CommandFailedError, CommandTimedOutError } from "./errors.js";
import { NameTakenError, SandboxNotFoundError, WrongStateError } from "./generated/errors.js";
import type * as types from "./generated/types.js";
import { Lease, leaseMsFor } from "./lease.js";
import { RemotePath } from "./path.js";
import { type CompletedProcess, Process } from "./process.js";

const mostOutputBytes = 64 * 1024 ** 2;

interface MakeOptions extends CallOptions {
  /** Lets it outlive its scope and this process. */
  keep?: boolean;
  /** If there is no room, wait up to this long for some. */
  waitMs?: number;
}

export interface CreateOptions extends types.CreateOptions, MakeOptions {
  secrets?: (string | types.Binding)[];
  client?: Client;
}

interface CommandOptions extends CallOptions {
  env?: Record<string, string>;
  cwd?: string;
  user?: string;
  timeoutMs?: number;
}

export interface StartOptions extends CommandOptions {
  /** Keeps its standard input open. */
  stdin?: boolean;
  tty?: types.TerminalSize;
  /**
   * As with a pipe, a command waits while 4 MiB of its output are unread. With this it never waits, and only its latest
   * output is kept, which suits a server.
   */
  detach?: boolean;
}

/** Aborting the signal kills the command. */
export interface RunOptions extends CommandOptions {
  input?: string | Uint8Array;
  /** Throws `CommandFailedError` unless it exits with 0. */
  check?: boolean;
  /** More than this on one stream is an error. By default, 64 MiB. */
  maxOutputBytes?: number;
}

/**
 * A sandbox that `create()` or `fork()` has made is temporary, unless it is kept. A temporary sandbox is removed at the
 * end of its `await using` scope, together with its temporary forks, or else soon after this process has ended.
 */
export class Sandbox {
  readonly id: string;
  #lease?: Lease;
  #forks: Sandbox[] = [];

  private constructor(
    readonly client: Client,
    /** What the daemon last said of it. `refresh()` asks again. */
    public info: types.Sandbox,
    isTemporary: boolean,
  ) {
    this.id = info.id;
    if (isTemporary) this.#lease = new Lease(client.transport.daemon, info.id);
  }

  /** It has no network but for `allow` and `secrets`. */
  static async create(options: CreateOptions = {}): Promise<Sandbox> {
    const { client = new Client(), secrets = [], keep = false, waitMs, signal, ...fields } = options;
    const request = {
      ...fields,
      secrets: secrets.map((secret) => (typeof secret === "string" ? { name: secret } : secret)),
      lease_ms: keep ? 0 : leaseMsFor(client.transport.daemon),
    };
    return new Sandbox(client, await client.createSandbox(request, { wait_ms: waitMs, signal }), !keep);
  }

  /** The end of a scope does not remove a sandbox that was found in this way. */
  static async get(idOrName: string, { client = new Client() }: { client?: Client } = {}): Promise<Sandbox> {
    return new Sandbox(client, await client.getSandbox(idOrName), false);
  }

  /** Either way, the sandbox is kept. The options count only if it has to be made. */
  static async getOrCreate(name: string, options: Omit<CreateOptions, "name" | "keep"> = {}): Promise<Sandbox> {
    const { client = new Client() } = options;
    return (
      (await Sandbox.get(name, { client }).catch(ignoring(SandboxNotFoundError))) ??
      (await Sandbox.create({ ...options, client, name, keep: true }).catch(ignoring(NameTakenError))) ??
      Sandbox.get(name, { client })
    );
  }

  async refresh(): Promise<types.SandboxDetail> {
    return (this.info = await this.client.getSandbox(this.id));
  }

  start(argv: string[], options: StartOptions = {}): Promise<Process> {
    const { env, cwd, user, timeoutMs, stdin = false, tty } = options;
    const request = { argv, env, workdir: cwd, user, timeout_ms: timeoutMs, tty, open_stdin: stdin || Boolean(tty) };
    return Process.start(this.client, this.id, request, options);
  }

  /** Returns to a command by its id, also from another process, and reads its output from that offset. */
  attach(command: string, offset = 0): Process {
    return new Process(this.client, this.id, command, offset);
  }

  /** Runs a command to its end. At its `timeoutMs`, it throws `CommandTimedOutError`. */
  async run(argv: string[], options: RunOptions = {}): Promise<CompletedProcess> {
    const { input, check = false, maxOutputBytes = mostOutputBytes, ...command } = options;
    await using process = await this.start(argv, { ...command, stdin: input !== undefined });
    const ending = new Promise<CompletedProcess>((resolve, reject) => {
      process.collect(maxOutputBytes).then(resolve, reject);
      // A command is free not to read its input.
      if (input !== undefined) process.write(input, { close: true }).catch(ignoring(WrongStateError)).catch(reject);
    });
    const result = await unlessAborted(ending, command.signal);
    if (process.exit?.timed_out)
      throw new CommandTimedOutError(`${argv[0]} was killed after ${command.timeoutMs} ms`, result);
    if (check && result.exitCode !== 0) {
      const end = JSON.stringify(result.stderr.slice(-2000));
      throw new CommandFailedError(`${argv[0]} exited with ${result.exitCode}; its standard error ends ${end}`, result);
    }
    return result;
  }

  /** A relative path starts where commands do. */
  path(name = ".", { user }: { user?: string } = {}): RemotePath {
    return new RemotePath({ api: this.client, id: this.id, isVolume: false, user }, name);
  }

  /** Makes running copies: so many, or one for each set of overrides. If one cannot be made, none is left. */
  async fork(children: number | types.SandboxOverrides[] = 1, options: MakeOptions = {}): Promise<Sandbox[]> {
    const { keep = false, waitMs, signal } = options;
    const request = {
      ...(typeof children === "number" ? { count: children } : { children }),
      lease_ms: keep ? 0 : leaseMsFor(this.client.transport.daemon),
    };
    const { items } = await this.client.forkSandbox(this.id, request, { wait_ms: waitMs, signal });
    const forks = items.flatMap(({ sandbox }) => (sandbox ? [new Sandbox(this.client, sandbox, !keep)] : []));
    this.#forks = [...this.#forks.filter((fork) => fork.#lease || fork.#forks.length > 0), ...forks];
    const failure = items.find(({ error }) => error)?.error;
    if (!failure) return forks;
    await Promise.all(forks.map((fork) => fork.remove()));
    throw errorFrom(failure);
  }

  snapshot(options: types.CreateSnapshot = {}): Promise<types.Snapshot> {
    return this.client.createSnapshot(this.id, options);
  }

  async rollback(snapshot: string | types.Snapshot): Promise<void> {
    const name = typeof snapshot === "string" ? snapshot : snapshot.id;
    this.info = await this.client.rollBackSandbox(this.id, { snapshot: name });
  }

  async pause(): Promise<void> {
    this.info = await this.client.pauseSandbox(this.id);
  }

  async suspend(): Promise<void> {
    this.info = await this.client.suspendSandbox(this.id);
  }

  async resume({ waitMs }: { waitMs?: number } = {}): Promise<void> {
    this.info = await this.client.resumeSandbox(this.id, {}, { wait_ms: waitMs });
  }

  async allow(...rules: string[]): Promise<void> {
    await this.client.addToPolicy(this.id, { allow: rules });
  }

  /** Answer them with the client's `approveRequest()` and `denyRequest()`. */
  approvals(options: CallOptions = {}): AsyncGenerator<types.Approval> {
    return this.client.approvals({ ...options, sandbox: this.id });
  }

  /** This also works once the sandbox has been removed. */
  audit(options: { denied?: boolean } = {}): AsyncGenerator<types.AuditRecord> {
    return this.client.readAudit(this.id, options);
  }

  /** How its files differ from its image. */
  changes(): AsyncGenerator<types.FileChange> {
    return this.client.listChanges(this.id);
  }

  /** A preview URL, with a token unless it is public. */
  async url(port: number, options: types.OpenPort = {}): Promise<string> {
    return (await this.client.openPort(this.id, port, options)).url;
  }

  /** A TCP connection to one of its ports. */
  connect(port: number): Promise<Duplex> {
    return this.client.tunnel(this.id, port);
  }

  #release(): void {
    this.#lease?.release();
    this.#lease = undefined;
  }

  /** Lets it outlive its scope and this process. */
  async keep(): Promise<void> {
    this.info = await this.client.updateSandbox(this.id, { lease_ms: 0 });
    this.#release();
  }

  async remove(): Promise<void> {
    try {
      await this.client.removeSandbox(this.id).catch(ignoring(SandboxNotFoundError));
    } finally {
      // If the daemon could not be reached, it removes a temporary sandbox itself once the lease runs out.
      this.#release();
    }
  }

  /** Does what the end of an `await using` scope does. */
  async close(): Promise<void> {
    const removals = [...this.#forks.map((fork) => fork.close()), this.#lease ? this.remove() : Promise.resolve()];
    await Promise.allSettled(removals);
    await Promise.all(removals);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
