// A command in a sandbox.
import { randomBytes } from "node:crypto";
import { Backoff, ignoring, isInterruption, unlessAborted } from "./calls.js";
import { AirlockError, ApiError, OutputLostError, OutputTooLargeError, StreamBrokenError } from "./errors.js";
import type { Api } from "./generated/api.js";
import { WrongStateError } from "./generated/errors.js";
import type * as types from "./generated/types.js";
import type { StartOptions } from "./sandbox.js";

// The daemon asks for an acknowledgement at least every 1 MiB and every 16,000 events.
const bytesForAcknowledgement = 512 * 1024;
const eventsForAcknowledgement = 8000;

/** A piece of a command's output. It may end in the middle of a line, or of a character. */
export interface Output {
  stream: "stdout" | "stderr";
  data: Buffer;
  /** Where it begins. Offsets count the bytes of both streams together. */
  offset: number;
}

export interface CompletedProcess {
  /** As in a shell, it is 128 plus the signal's number if a signal ended the command. */
  exitCode: number;
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
  stderrBytes: Buffer;
  signal: string | null;
  oomKilled: boolean;
}

const randomName = () => randomBytes(12).toString("hex");

/** Iterating over it gives its output. A stream that breaks is resumed where it broke, so nothing is lost. */
export class Process {
  /** How many bytes of its output were gone before they could be read. Only an attached process misses any. */
  missed = 0;
  /** How it ended. This is undefined until its output has been read to the end. */
  exit?: types.ExitEvent;
  readonly #api: Api;
  readonly #sandbox: string;
  readonly #writer = randomName();
  #reader?: string;
  #request?: types.Exec;
  #events?: AsyncGenerator<types.OutputEvent>;
  readonly #reading = new AbortController();
  #acknowledged = 0;
  #unacknowledgedEvents = 0;
  #written = 0;
  #lastWrite = Promise.resolve();

  constructor(
    api: Api,
    sandbox: string,
    readonly id: string,
    /** How much of its output has been read. */
    public offset = 0,
  ) {
    this.#api = api;
    this.#sandbox = sandbox;
  }

  /** @internal */
  static async start(api: Api, sandbox: string, request: types.Exec, options: StartOptions): Promise<Process> {
    const { detach, signal } = options;
    signal?.throwIfAborted();
    // With an id of our own, the call is safe to repeat.
    const process = new Process(api, sandbox, `cmd${randomName()}`);
    if (detach) {
      await api.exec(sandbox, { ...request, id: process.id, mode: "detach" }, { signal });
      return process;
    }
    process.#reader = randomName();
    process.#request = { ...request, id: process.id, reader: process.#reader };
    const starting = process.#nextEvent();
    try {
      await unlessAborted(starting, signal);
    } catch (error) {
      // A kill must not overtake the call that starts the command.
      const kill = () => process[Symbol.asyncDispose]();
      if (!(error instanceof ApiError)) void starting.then(kill, kill);
      throw error;
    }
    process.#request = undefined;
    return process;
  }

  async #nextEvent(): Promise<types.OutputEvent> {
    const { patienceMs } = this.#api.transport.options;
    let backoff = new Backoff(patienceMs);
    const { signal } = this.#reading;
    for (;;) {
      const isResumed = !this.#events && !this.#request;
      const begun = performance.now();
      const place = { offset: this.offset, follow: true, reader: this.#reader, signal };
      const events = (this.#events ??= this.#request
        ? this.#api.streamExec(this.#sandbox, this.#request, { signal })
        : this.#api.readOutput(this.#sandbox, this.id, place));
      try {
        // A resumed stream begins by describing the command again, which is no progress.
        if (isResumed) await events.next();
        const event = await events.next();
        if (!event.done) return event.value;
        throw new StreamBrokenError(`the output of the command ${this.id} broke off`);
      } catch (error) {
        this.#events = undefined;
        if (!isInterruption(error)) throw error;
        // The stream of a quiet command has worked if it has stayed open for a while.
        if (performance.now() - begun > 1000) backoff = new Backoff(patienceMs);
        await backoff.after(error, signal);
      }
    }
  }

  async #acknowledgeIfDue(): Promise<void> {
    const { offset } = this;
    const isDue =
      offset - this.#acknowledged >= bytesForAcknowledgement || this.#unacknowledgedEvents >= eventsForAcknowledgement;
    if (!this.#reader || !isDue) return;
    await this.#api.acknowledgeOutput(this.#sandbox, this.id, { reader: this.#reader, offset });
    this.#acknowledged = offset;
    this.#unacknowledgedEvents = 0;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output> {
    while (!this.exit) {
      await this.#acknowledgeIfDue();
      const event = await this.#nextEvent();
      if (event.type === "stdout" || event.type === "stderr") {
        const data = Buffer.from(event.base64, "base64");
        this.offset = event.offset + data.length;
        this.#unacknowledgedEvents++;
        yield { stream: event.type, data, offset: event.offset };
      } else if (event.type === "gap") {
        this.missed += event.missed;
        this.offset = event.offset + event.missed;
        if (this.#reader) throw new OutputLostError(`${event.missed} bytes of the output of ${this.id} are gone`);
      } else if (event.type === "exit") {
        this.exit = event;
        // A connection is used again only if its reply has been read to the end.
        await this.#events?.next().catch(ignoring(StreamBrokenError));
      }
    }
  }

  /** Reads and drops the rest of its output, and returns its exit code. */
  async wait(): Promise<number> {
    const output = this[Symbol.asyncIterator]();
    while (!(await output.next()).done);
    return this.exit!.exit_code!;
  }

  /** @internal Reads the rest of its output into memory. */
  async collect(maxOutputBytes: number): Promise<CompletedProcess> {
    const pieces = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    const sizes = { stdout: 0, stderr: 0 };
    for await (const { stream, data } of this) {
      pieces[stream].push(data);
      if ((sizes[stream] += data.length) > maxOutputBytes)
        throw new OutputTooLargeError(
          `the command has written more than ${maxOutputBytes} bytes to ${stream}, and was killed: ` +
            "raise maxOutputBytes, or read the output in pieces with start()",
        );
    }
    const [stdoutBytes, stderrBytes] = [Buffer.concat(pieces.stdout), Buffer.concat(pieces.stderr)];
    const { signal, oom_killed: oomKilled } = this.exit!;
    const texts = { stdout: stdoutBytes.toString(), stderr: stderrBytes.toString() };
    return { exitCode: await this.wait(), ...texts, stdoutBytes, stderrBytes, signal, oomKilled };
  }

  /** Writes to its standard input or its terminal, after the writes before. It waits while the command does not read. */
  write(data: string | Uint8Array, { close = false } = {}): Promise<void> {
    const send = async () => {
      await this.#api.writeStdin(this.#sandbox, this.id, data, { close, offset: this.#written, writer: this.#writer });
      this.#written += Buffer.byteLength(data);
    };
    return (this.#lastWrite = this.#lastWrite.then(send));
  }

  closeStdin(): Promise<void> {
    return this.write("", { close: true });
  }

  resize(size: types.TerminalSize): Promise<void> {
    return this.#api.resizeCommand(this.#sandbox, this.id, size);
  }

  /** Sends a signal to it and all its descendants, unless it has ended. */
  async kill(signal = "KILL"): Promise<void> {
    await this.#api.signalCommand(this.#sandbox, this.id, { signal, descendants: true }).catch(ignoring(WrongStateError));
  }

  /** Stops reading its output for good. The command runs on. */
  close(): void {
    this.#reading.abort();
  }

  /** Kills it if it has not been seen to end. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.exit) return;
    // This is a clean-up, whose own failure would only hide the reason for it.
    await this.kill().catch(ignoring(AirlockError));
    this.close();
  }
}
