// Calls to the daemon's public REST API, which is all that the console knows of the daemon.
import { Store } from "../lib/store";
import type { ErrorBody } from "./types";

export const TOKEN_KEY = "airlock-session";
const LONGEST_READ_MS = 20_000;
/** The console asks for this all the time. Other calls can stall because of one guest or one host. */
export const HEARTBEAT = "/v1/approvals?limit=100";
const INTO_GUEST = /^\/v1\/sandboxes\/[^/]+\/(exec|commands|folder|file|archive|diff)\b/;

export const isReachable = new Store(true);
/** Why the daemon has refused the session's token. It is null until that happens. */
export const sessionRefusal = new Store<string | null>(null);

/** The token is one half of a session. The other is a cookie that no script can read. */
export const sessionToken = {
  get: (): string | null => localStorage.getItem(TOKEN_KEY),
  set: (token: string): void => localStorage.setItem(TOKEN_KEY, token),
  clear: (): void => localStorage.removeItem(TOKEN_KEY),
};

export class ApiError extends Error {
  constructor(
    readonly code: ErrorBody["code"] | "offline",
    message: string,
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: ApiError["code"][]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.replace(/^[a-z]+ /, (word) => word.charAt(0).toUpperCase() + word.slice(1));
}

/** Tags a template whose values must each stay one part of a path, or one value of a query. */
export function path(texts: TemplateStringsArray, ...values: (string | number | boolean)[]): string {
  return String.raw({ raw: texts }, ...values.map((value) => encodeURIComponent(value)));
}

export function withQuery(target: string, query: Record<string, string | number | boolean | null>): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value === null ? [] : path`${name}=${value}`));
  return pairs.length === 0 ? target : target + (target.includes("?") ? "&" : "?") + pairs.join("&");
}

function lostConnection(): ApiError {
  isReachable.set(false);
  return new ApiError("offline", "The daemon does not answer. Check that it runs, and try again.");
}

interface Options {
  json?: unknown;
  body?: BodyInit;
  signal?: AbortSignal;
}

export interface Page<Item> {
  items: Item[];
  next: string | null;
}

export class Api {
  /** With no project, the daemon takes the first in which the session has a role. */
  constructor(readonly project?: string) {}

  async request(method: string, target: string, { json, body, signal }: Options = {}): Promise<Response> {
    // A browser would resolve these, and so call another route than was meant.
    if (/^[^?]*\/\.\.?(\/|\?|$)/.test(target)) throw new ApiError("invalid_request", "A name cannot be '.' or '..'.");
    const token = sessionToken.get();
    const headers = new Headers();
    if (token !== null) headers.set("Airlock-Session", token);
    if (this.project !== undefined) headers.set("Airlock-Project", encodeURIComponent(this.project));
    // Looking at a sandbox must not undo its pause. What the user types into it gets no further either.
    if (INTO_GUEST.test(target)) headers.set("Airlock-Only-If-Running", "true");
    if (json !== undefined) headers.set("Content-Type", "application/json");
    let response: Response;
    try {
      // Without `no-store`, a browser has a request wait for an earlier one to the same URL.
      response = await fetch(target, {
        method,
        headers,
        signal,
        body: body ?? JSON.stringify(json),
        cache: "no-store",
      });
    } catch (error) {
      const cause = error instanceof DOMException && error.name;
      if (cause === "TimeoutError" && target !== HEARTBEAT)
        throw new ApiError("timeout", "No answer came in time. Reload the page to try again.");
      throw cause === "AbortError" ? error : lostConnection();
    }
    if (response.ok) {
      isReachable.set(true);
      return response;
    }
    // A proxy in front of a daemon that is down answers with a page of its own.
    if (response.headers.get("Content-Type") !== "application/json") throw lostConnection();
    const { code, message } = (await response.json()) as ErrorBody;
    isReachable.set(code !== "unavailable" || target !== HEARTBEAT);
    if (
      code === "unauthorized" &&
      token !== null &&
      token === sessionToken.get() &&
      !(method === "POST" && target === "/v1/session")
    )
      sessionRefusal.set(message);
    throw new ApiError(code, message);
  }

  async get<Reply>(target: string, signal: AbortSignal): Promise<Reply> {
    const limited = AbortSignal.any([signal, AbortSignal.timeout(LONGEST_READ_MS)]);
    return (await (await this.request("GET", target, { signal: limited })).json()) as Reply;
  }

  async send<Reply = void>(method: string, target: string, json?: unknown, signal?: AbortSignal): Promise<Reply> {
    const response = await this.request(method, target, { json, signal });
    return (response.status === 204 ? undefined : await response.json()) as Reply;
  }

  /** A short first page gives the reader something to show soon. */
  async *pages<Item>(target: string, signal: AbortSignal, firstSize = 1000): AsyncGenerator<Item[]> {
    let after: string | null = null;
    do {
      const page: Page<Item> = await this.send(
        "GET",
        withQuery(target, { limit: after === null ? firstSize : 1000, after }),
        undefined,
        signal,
      );
      yield page.items;
      after = page.next;
    } while (after !== null);
  }

  /** A list can come from a guest, which could go on for ever. */
  async list<Item>(target: string, signal: AbortSignal, most = 100_000): Promise<Item[]> {
    const items: Item[] = [];
    for await (const page of this.pages<Item>(target, signal)) {
      items.push(...page);
      if (items.length > most)
        throw new ApiError(
          "too_large",
          `The list has more than ${most.toLocaleString("en")} items, which is too many to show. Use the CLI for it.`,
        );
    }
    return items;
  }
}

export async function* piecesOf(response: Response): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  const reader = response.body?.getReader();
  if (reader === undefined) return;
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) yield piece.value;
  } finally {
    // A stream that has broken cannot be cancelled, and the caller already has that error.
    await Promise.allSettled([reader.cancel()]);
  }
}

/** The lines of a stream of JSON Lines, in the batches in which they arrive. A line that is an error is thrown. */
export async function* linesOf<Line>(response: Response): AsyncGenerator<Line[]> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of piecesOf(response)) {
    const texts = (rest + decoder.decode(piece, { stream: true })).split("\n");
    rest = texts.pop() ?? "";
    const lines = texts.map((text) => JSON.parse(text) as ErrorBody & { type?: string });
    yield lines.filter((line) => line.type !== "error") as Line[];
    const failure = lines.find((line) => line.type === "error");
    if (failure) throw new ApiError(failure.code, failure.message);
  }
}
