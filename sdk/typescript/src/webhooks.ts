// Checks the signature of a webhook's message, as Standard Webhooks prescribes.
import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { InvalidSignatureError } from "./errors.js";
import type * as types from "./generated/types.js";

const mostSecondsOff = 300;

export type WebhookMessage = { timestamp: string } & (
  | { type: types.Event["type"]; data: types.Event }
  | {
      type: "approval.waiting";
      data: types.Approval & { sandbox_name: string | null; labels: Record<string, string> };
    }
);

/** Returns the message. `body` is the request's, exactly as it came. */
export function verifyWebhook(
  secret: string,
  headers: Headers | IncomingHttpHeaders,
  body: string | Uint8Array,
): WebhookMessage {
  const key = Buffer.from(secret.trim().replace(/^whsec_/, ""), "base64");
  if (key.length === 0) throw new TypeError("the webhook's secret is empty");
  const header = (name: string) => String((headers instanceof Headers ? headers.get(name) : headers[name]) ?? "");
  const timestamp = header("webhook-timestamp");
  const digest = createHmac("sha256", key).update(`${header("webhook-id")}.${timestamp}.`).update(body);
  const expected = Buffer.from(`v1,${digest.digest("base64")}`);
  const isExpected = (given: Buffer) => given.length === expected.length && timingSafeEqual(given, expected);
  const signatures = header("webhook-signature").split(" ");
  if (!signatures.some((each) => isExpected(Buffer.from(each))))
    throw new InvalidSignatureError("the message is not signed with this webhook's secret");
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= mostSecondsOff))
    throw new InvalidSignatureError("the message's timestamp is more than five minutes off, so it may be a replay");
  return JSON.parse(Buffer.from(body).toString()) as WebhookMessage;
}
