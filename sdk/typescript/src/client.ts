// The client, which adds to the generated routes the few calls that take more than one request.
import fs from "node:fs/promises";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { withArchiveOf } from "./archives.js";
import { type CallOptions, isInterruption } from "./calls.js";
import { Daemon, type DaemonOptions } from "./daemon.js";
import { Api } from "./generated/api.js";
import type * as types from "./generated/types.js";
import { readIgnoreFile } from "./ignore-file.js";
import { RemotePath } from "./path.js";
import { Transport } from "./transport.js";

export interface ClientOptions extends DaemonOptions {
  /** For how long a call that can safely be repeated is tried again. By default, 30 seconds. */
  patienceMs?: number;
}

async function* following<Item>(open: () => AsyncGenerator<Item>, signal?: AbortSignal): AsyncGenerator<Item> {
  for (;;) {
    try {
      yield* open();
    } catch (error) {
      if (!isInterruption(error)) throw error;
    }
    await setTimeout(250, undefined, { signal });
  }
}

/** A connection to a daemon, with a method for each route of the REST API. */
export class Client extends Api {
  constructor({ patienceMs = 30_000, ...daemon }: ClientOptions = {}) {
    super(new Transport(new Daemon(daemon), { patienceMs }));
  }

  /** Follows the project's events from a cursor, or else from now. It goes on across restarts of the daemon. */
  async *events({ after, signal }: { after?: string } & CallOptions = {}): AsyncGenerator<types.Event> {
    let cursor = after ?? "0";
    if (after === undefined) for await (const past of this.readEvents({ signal })) cursor = past.cursor;
    for await (const event of following(() => this.streamReadEvents({ after: cursor, signal }), signal)) {
      cursor = event.cursor;
      yield event;
    }
  }

  /** Gives each request that waits for approval, now or later, once. It goes on across restarts of the daemon. */
  async *approvals(options: { sandbox?: string } & CallOptions = {}): AsyncGenerator<types.Approval> {
    const given = new Set<string | undefined>();
    for await (const { approval, id } of following(() => this.streamListApprovals(options), options.signal)) {
      if (!approval) {
        given.delete(id);
      } else if (!given.has(approval.id)) {
        given.add(approval.id);
        yield approval;
      }
    }
  }

  /** A file or folder of a volume that no sandbox writes. */
  volumePath(volume: string, name = "/", { user }: { user?: string } = {}): RemotePath {
    return new RemotePath({ api: this, id: volume, isVolume: true, user }, name);
  }

  /** Builds a template from a folder and its Dockerfile. What `.dockerignore` names is not sent. */
  async build(
    context: string,
    options: types.BuildOptions & { dockerfile?: string } & CallOptions,
  ): Promise<types.Template> {
    const { dockerfile = path.join(context, "Dockerfile"), signal, ...settings } = options;
    const head = JSON.stringify({ ...settings, dockerfile: new TextDecoder().decode(await fs.readFile(dockerfile)) });
    return withArchiveOf(context, readIgnoreFile(context, dockerfile), (archive) => {
      const content = new Blob([head, "\n", archive]);
      return this.transport.json({ method: "POST", path: "/v1/templates/build", content, signal });
    });
  }
}
