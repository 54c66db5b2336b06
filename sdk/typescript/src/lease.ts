// Holds a sandbox's lease, so that the daemon removes the sandbox soon after this process has ended. The hold is an
// open stream, which lasts even while a debugger has stopped the process.
import { setTimeout } from "node:timers/promises";
import type { Daemon } from "./daemon.js";
import { Api } from "./generated/api.js";
import { SandboxNotFoundError, UnauthorizedError, WrongStateError } from "./generated/errors.js";
import { Transport } from "./transport.js";

export function leaseMsFor(daemon: Daemon): number {
  return daemon.isLocal ? 10_000 : 60_000;
}

export class Lease {
  readonly #release = new AbortController();

  constructor(daemon: Daemon, sandbox: string) {
    void this.#hold(new Api(new Transport(daemon, { patienceMs: 0, isInBackground: true })), sandbox);
  }

  release(): void {
    this.#release.abort();
  }

  async #hold(api: Api, sandbox: string): Promise<void> {
    const { signal } = this.#release;
    while (!signal.aborted) {
      try {
        const heartbeats = api.streamRenewLease(sandbox, { signal });
        while (!(await heartbeats.next()).done);
        return;
      } catch (error) {
        // The sandbox has been removed or kept, or the key has been revoked.
        if ([SandboxNotFoundError, WrongStateError, UnauthorizedError].some((kind) => error instanceof kind)) return;
        await setTimeout(500, undefined, { ref: false });
      }
    }
  }
}
