// The errors that do not come from the API's list of codes.
import type { CompletedProcess } from "./process.js";

/** The base of every error of this package. */
export class AirlockError extends Error {
  override name = this.constructor.name;
}

/** The daemon has refused a call, or could not carry it out. Each `code` has a subclass. */
export class ApiError extends AirlockError {
  constructor(
    readonly code: string,
    message: string,
    /** The HTTP status. An error that has ended a stream, or is one child's of a fork, has none. */
    readonly status?: number,
    /** If there was no room for the call: when to try again. */
    public retryAfterMs?: number,
  ) {
    super(message);
  }
}

/** The connection to the daemon broke. The call may have been carried out. */
export class ConnectionLostError extends AirlockError {}

/** No connection to the daemon could be made, so nothing was sent. */
export class NotConnectedError extends ConnectionLostError {}

/** A reply broke off after it had begun. */
export class StreamBrokenError extends ConnectionLostError {}

/** The sandbox no longer has a part of a command's output. */
export class OutputLostError extends AirlockError {}

/** A command's output, or a download, is larger than its limit. */
export class OutputTooLargeError extends AirlockError {}

/** A sandbox has sent an archive that is malformed, or that leads out of its folder. */
export class UnsafeArchiveError extends AirlockError {}

/** A request to a webhook's receiver was not signed with the webhook's secret, or is too old. */
export class InvalidSignatureError extends AirlockError {}

/** A command that was run with `check` has failed. */
export class CommandFailedError extends AirlockError {
  constructor(
    message: string,
    readonly result: CompletedProcess,
  ) {
    super(message);
  }
}

/** A command was killed at its `timeoutMs`. */
export class CommandTimedOutError extends CommandFailedError {}
