// What a call of the API consists of, what its errors become, and when it is tried again.
import { setTimeout } from "node:timers/promises";
import { ApiError, ConnectionLostError, NotConnectedError, StreamBrokenError } from "./errors.js";
import { errorsByCode, NotReadyError, UnavailableError } from "./generated/errors.js";

/** A body of bytes. For a file, pass the result of `fs.openAsBlob()`, which is streamed. */
export type Content = string | Uint8Array | Blob;

export interface CallOptions {
  signal?: AbortSignal;
}

export interface Call extends CallOptions {
  method: string;
  path: string;
  query?: Record<string, string | number | boolean | string[] | undefined | null>;
  json?: object;
  content?: Content;
  idempotencyKey?: string;
  /** False if it would do harm to carry it out twice. */
  isRepeatable?: boolean;
}

/** Escapes one part of a route's path. */
export function segment(name: string | number): string {
  if (["", ".", ".."].includes(String(name ?? ""))) throw new TypeError(`"${name}" is not an id or a name`);
  return encodeURIComponent(name);
}

export function targetOf({ path, query = {} }: Call): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => `${name}=${encodeURIComponent(each)}`),
  );
  return pairs.length > 0 ? `${path}?${pairs.join("&")}` : path;
}

export function errorFrom(body: { code: string; message: string; retry_after_ms?: number }, status?: number): ApiError {
  return new (errorsByCode.get(body.code) ?? ApiError)(body.code, body.message, status, body.retry_after_ms);
}

/** The reply may come from a proxy in front of the daemon, and then has no code. */
export function errorInReply(status: number, body: string, retryAfter = ""): ApiError {
  const code = status === 429 ? "too_many_requests" : [502, 503, 504].includes(status) ? "unavailable" : "internal";
  let fields = { code, message: `the daemon's URL answered with the status ${status}` };
  try {
    fields = { ...fields, ...(JSON.parse(body) as object) };
  } catch {
    // It is not JSON, so the status is all that is known.
  }
  const error = errorFrom(fields, status);
  if (/^\d+$/.test(retryAfter)) error.retryAfterMs = Number(retryAfter) * 1000;
  return error;
}

export function mayHaveRun(error: unknown): boolean {
  const isLost = error instanceof ConnectionLostError && !(error instanceof NotConnectedError);
  return isLost || error instanceof UnavailableError;
}

/** Whether the error has ended a stream that can be resumed. */
export function isInterruption(error: unknown): boolean {
  const isPassing = (error instanceof UnavailableError || error instanceof NotReadyError) && !error.status;
  return isPassing || error instanceof StreamBrokenError;
}

/** For `catch()`: it drops one class of errors, and throws the others. */
export function ignoring(kind: new (...parts: never[]) => Error): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof kind)) throw error;
  };
}

/** Rejects as soon as the signal is aborted. Ending the work is then the caller's job. */
export function unlessAborted<Result>(work: Promise<Result>, signal?: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

/** The delays between the tries of one call. They end `patienceMs` after its first failure. */
export class Backoff {
  readonly #begun = performance.now();
  #failedAt?: number;
  #delayMs = 25;

  constructor(private readonly patienceMs: number) {}

  /** Waits, or throws the error if the time is up. */
  async after(error: unknown, signal?: AbortSignal): Promise<void> {
    const now = performance.now();
    this.#delayMs = Math.min(this.#delayMs * 2, 1000);
    let delayMs = this.#delayMs * (0.5 + Math.random() / 2);
    let since = (this.#failedAt ??= now);
    if (error instanceof ApiError && error.retryAfterMs !== undefined) {
      delayMs = Math.max(delayMs, error.retryAfterMs);
      // The time that the daemon has spent waiting for room counts too.
      since = this.#begun;
    }
    if (now + delayMs > since + this.patienceMs) throw error;
    await setTimeout(delayMs, undefined, { signal });
  }
}
