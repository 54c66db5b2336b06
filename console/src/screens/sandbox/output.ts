import { type Api, hasCode, linesOf, path } from "../../api/client";
import type { OutputEvent } from "../../api/types";
import { bytesOfBase64 } from "../../lib/text";

/** `current` comes once, after all that the command had written before this reader came. */
export type OutputPiece =
  { type: "bytes"; bytes: Uint8Array } | { type: "current" } | { type: "exit"; code: number | null };

/** Reads a command's output, each time from where the last stream has broken off. */
export class OutputReader {
  #offset = 0;

  constructor(
    readonly api: Api,
    readonly id: string,
    readonly command: string,
  ) {}

  /** Returns once the command has ended, and throws if the stream breaks before that. */
  async *read(signal: AbortSignal): AsyncGenerator<OutputPiece> {
    const target = path`/v1/sandboxes/${this.id}/commands/${this.command}/output?follow=true&offset=${this.#offset}`;
    const response = await this.api.request("GET", target, { signal }).catch((error: unknown) => {
      // An error that is not the API's has the caller try again, and a sandbox that is asleep may be resumed.
      throw hasCode(error, "wrong_state") ? new Error("The sandbox is not running.") : error;
    });
    let oldBytes = Infinity;
    for await (const events of linesOf<OutputEvent>(response)) {
      for (const event of events) {
        signal.throwIfAborted();
        if (event.type === "command") {
          oldBytes = event.command.output_bytes;
        } else if (event.type === "gap") {
          this.#offset = event.offset + event.missed;
          yield { type: "bytes", bytes: new TextEncoder().encode("[some output is no longer kept]\r\n") };
        } else if (event.type === "stdout" || event.type === "stderr") {
          const bytes = bytesOfBase64(event.base64);
          this.#offset = event.offset + bytes.length;
          yield { type: "bytes", bytes };
        } else if (event.type === "exit") {
          yield { type: "exit", code: event.exit_code };
          return;
        }
        if (this.#offset >= oldBytes) {
          oldBytes = Infinity;
          yield { type: "current" };
        }
      }
    }
    throw new Error("The output has broken off.");
  }
}
