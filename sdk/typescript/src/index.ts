// The TypeScript SDK of Airlock, a self-hosted sandbox runtime for AI agents.
export type { CallOptions, Content } from "./calls.js";
export { Client, type ClientOptions } from "./client.js";
export * from "./errors.js";
export * from "./generated/errors.js";
export type * as types from "./generated/types.js";
export { RemotePath } from "./path.js";
export { type CompletedProcess, type Output, Process } from "./process.js";
export { type CreateOptions, type RunOptions, Sandbox, type StartOptions } from "./sandbox.js";
export { verifyWebhook, type WebhookMessage } from "./webhooks.js";
