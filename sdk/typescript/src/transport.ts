// Sends calls to the daemon, tries them again where that is safe, and reads the replies.
//
// It uses node:http, since fetch() can neither open a Unix socket nor hand over a tunnel, and gives up on a call or a
// stream that is silent for five minutes.
import http from "node:http";
import type { Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { Backoff, type Call, errorFrom, errorInReply, mayHaveRun, targetOf } from "./calls.js";
import type { Daemon } from "./daemon.js";
import { ApiError, ConnectionLostError, NotConnectedError, StreamBrokenError } from "./errors.js";
import { NotReadyError, TooManyRequestsError } from "./generated/errors.js";

const longestPage = 1000;

export interface TransportOptions {
  patienceMs: number;
  /** If so, its open calls do not keep the program from ending. */
  isInBackground?: boolean;
}

export class Transport {
  constructor(
    readonly daemon: Daemon,
    readonly options: TransportOptions,
  ) {}

  async #tryOnce(call: Call, extraHeaders: Record<string, string>): Promise<http.IncomingMessage> {
    const { daemon } = this;
    const headers = { ...daemon.headers, ...extraHeaders };
    if (call.json) headers["Content-Type"] = "application/json";
    if (call.idempotencyKey) headers["Idempotency-Key"] = call.idempotencyKey;
    const { method, signal } = call;
    const agent = await daemon.agent();
    const request = http.request(daemon.url, { method, path: targetOf(call), headers, agent, signal });
    const reply = await new Promise<http.IncomingMessage>((resolve, reject) => {
      let isConnected = false;
      request.on("socket", (socket) => {
        if (this.options.isInBackground) socket.unref();
        // So that a quiet stream notices a daemon whose machine has vanished.
        if (!daemon.isLocal) socket.setKeepAlive(true, 20_000);
        isConnected = !socket.connecting && !socket.destroyed;
        const ready = daemon.url.protocol === "https:" ? "secureConnect" : "connect";
        if (!isConnected) socket.once(ready, () => (isConnected = true));
      });
      request.on("response", resolve);
      request.on("upgrade", (response, socket: Socket, head) => {
        socket.unshift(head);
        resolve(response);
      });
      request.on("error", (cause: NodeJS.ErrnoException) => {
        const place = daemon.isLocal ? "on its Unix socket" : `at ${daemon.url.origin}`;
        const reason = cause.message || cause.code;
        if (signal?.aborted) reject(signal.reason as Error);
        else if (isConnected)
          reject(new ConnectionLostError(`the connection to the daemon ${place} broke: ${reason}`, { cause }));
        else reject(new NotConnectedError(`cannot reach the daemon ${place}: ${reason}`, { cause }));
      });
      if (call.content instanceof Blob) {
        // A failure of the connection comes as the request's own error. One of the file must end the request.
        const source = Readable.fromWeb(call.content.stream());
        source.on("error", reject);
        pipeline(source, request).catch(() => request.destroy());
      } else {
        request.end(call.json ? JSON.stringify(call.json) : call.content);
      }
    });
    daemon.hasAnswered = true;
    const status = reply.statusCode ?? 0;
    if (status < 300) return reply;
    throw errorInReply(status, await this.#readWhole(reply, signal), reply.headers["retry-after"]);
  }

  async #readWhole(reply: http.IncomingMessage, signal?: AbortSignal): Promise<string> {
    try {
      return await text(reply);
    } catch (cause) {
      signal?.throwIfAborted();
      throw new ConnectionLostError("the daemon's reply broke off", { cause });
    }
  }

  #mayRetry(call: Call, error: unknown): boolean {
    // A daemon that has answered may be restarting. Otherwise the address is probably wrong.
    if (error instanceof NotConnectedError) return this.daemon.hasAnswered;
    if (mayHaveRun(error)) return call.isRepeatable ?? true;
    const isRefusalForNow = error instanceof ApiError && error.retryAfterMs !== undefined;
    return isRefusalForNow || error instanceof NotReadyError || error instanceof TooManyRequestsError;
  }

  /** `removed` is the result of a DELETE whose first try has done the work, and has lost its reply. */
  async #retrying<Result>(call: Call, attempt: () => Promise<Result>, removed?: Result): Promise<Result> {
    const backoff = new Backoff(this.options.patienceMs);
    for (let mayBeDone = false; ; ) {
      try {
        return await attempt();
      } catch (error) {
        if (mayBeDone && call.method === "DELETE" && error instanceof ApiError && error.status === 404)
          return removed as Result;
        if (!this.#mayRetry(call, error)) throw error;
        mayBeDone ||= mayHaveRun(error);
        await backoff.after(error, call.signal);
      }
    }
  }

  text(call: Call): Promise<string> {
    return this.#retrying(call, async () => this.#readWhole(await this.#tryOnce(call, {}), call.signal), "");
  }

  async json<Result>(call: Call): Promise<Result> {
    const body = await this.text(call);
    return (body ? JSON.parse(body) : undefined) as Result;
  }

  /** Those of every page of a list. */
  async *items<Item>(call: Call): AsyncGenerator<Item> {
    let after: string | null | undefined = call.query?.after as string | undefined;
    do {
      const query = { ...call.query, limit: longestPage, after };
      const page: { items: Item[]; next: string | null } = await this.json({ ...call, query });
      yield* page.items;
      after = page.next;
    } while (after);
  }

  async *chunks(call: Call): AsyncGenerator<Buffer> {
    const reply = await this.#retrying(call, () => this.#tryOnce(call, {}));
    try {
      for await (const chunk of reply) yield chunk as Buffer;
    } catch (cause) {
      call.signal?.throwIfAborted();
      throw new StreamBrokenError("the daemon's reply broke off", { cause });
    }
  }

  /** The events of a stream of JSON Lines. An `error` event is thrown. */
  async *lines<Line>(call: Call): AsyncGenerator<Line> {
    const decoder = new TextDecoder();
    let rest = "";
    for await (const chunk of this.chunks(call)) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) {
        const event = JSON.parse(line) as { type?: string; code: string; message: string };
        if (event.type === "error") throw errorFrom(event);
        yield event as Line;
      }
    }
  }

  async upgrade(call: Call): Promise<Duplex> {
    return (await this.#retrying(call, () => this.#tryOnce(call, { Connection: "Upgrade", Upgrade: "tcp" }))).socket;
  }
}
