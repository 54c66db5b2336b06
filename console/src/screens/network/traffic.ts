// A sandbox's traffic, by host. A guest decides how much there is, so only a bounded part of it is kept.
import type { AuditRecord, ExplainPolicy } from "../../api/types";

const MOST_HOSTS = 500;
const MOST_REFUSALS_OF_HOST = 200;
const MOST_LATEST_OF_HOST = 100;

/** Requests that are alike, and the latest of them. */
export interface Entry {
  key: string;
  record: AuditRecord;
  count: number;
}

export interface HostTraffic {
  host: string;
  allowed: number;
  denied: number;
  failed: number;
  lastTime: string;
  /** In the order in which they first came. */
  refusals: Entry[];
  /** All others, newest first. */
  latest: Entry[];
}

export function isTunnel(record: AuditRecord): boolean {
  return record.kind === "connection" && ["tcp", "tls", "postgres"].includes(record.protocol);
}

// The lookup and the connection of a request that went well would only repeat it.
function isWorthShowing(record: AuditRecord): boolean {
  return record.kind === "request" || isTunnel(record) || (record.kind === "connection" && record.verdict === "failed");
}

interface Tally extends Omit<HostTraffic, "refusals" | "latest"> {
  refusals: Map<string, Entry>;
  latest: Map<string, Entry>;
}

function dropOldest(map: Map<string, unknown>, most: number): void {
  if (map.size > most) map.delete(map.keys().next().value ?? "");
}

export class Traffic {
  readonly #hosts = new Map<string, Tally>();
  /** How many requests went to hosts that are no longer kept. */
  leftOut = 0;

  add(record: AuditRecord): void {
    if (!isWorthShowing(record)) return;
    const { host, verdict, count = 1 } = record;
    const tally: Tally = this.#hosts.get(host) ?? {
      host,
      allowed: 0,
      denied: 0,
      failed: 0,
      lastTime: "",
      refusals: new Map(),
      latest: new Map(),
    };
    this.#hosts.set(host, tally);
    tally[verdict] += count;
    tally.lastTime = record.time;

    const key = JSON.stringify([
      questionsAbout(record),
      record.path,
      verdict,
      record.status,
      record.rule,
      record.secrets,
    ]);
    const entries = verdict === "denied" ? tally.refusals : tally.latest;
    const earlier = entries.get(key)?.count ?? 0;
    if (verdict !== "denied") entries.delete(key);
    entries.set(key, { key, record, count: earlier + count });
    dropOldest(tally.refusals, MOST_REFUSALS_OF_HOST);
    dropOldest(tally.latest, MOST_LATEST_OF_HOST);
    if (this.#hosts.size > MOST_HOSTS) this.#dropAHost();
  }

  // Refusals cost a guest nothing, and must not push out the hosts that it has reached.
  #dropAHost(): void {
    const worth = (tally: Tally): string => `${Number(tally.allowed + tally.failed > 0)} ${tally.lastTime}`;
    const least = [...this.#hosts.values()].reduce((a, b) => (worth(b) < worth(a) ? b : a));
    this.#hosts.delete(least.host);
    this.leftOut += least.allowed + least.denied + least.failed;
  }

  /** Hosts with refusals come first. */
  hosts(): HostTraffic[] {
    return [...this.#hosts.values()]
      .map((tally) => ({
        ...tally,
        refusals: [...tally.refusals.values()],
        latest: [...tally.latest.values()].reverse(),
      }))
      .sort((a, b) => Number(b.denied > 0) - Number(a.denied > 0));
  }
}

/** What to ask the daemon, to learn what would become of the same request now. A push has a question for each ref. */
export function questionsAbout(record: AuditRecord): ExplainPolicy[] {
  const place = `${record.host.includes(":") ? `[${record.host}]` : record.host}:${record.port}`;
  if (record.kind !== "request") return [{ url: `${record.protocol === "tls" ? "tls" : "tcp"}://${place}` }];
  const url = `${record.tls ? "https" : "http"}://${place}${record.path}`;
  const repository = url.replace(/\/(info\/refs|git-upload-pack|git-receive-pack)$/, "");
  if (record.refs?.length)
    return record.refs.map(({ ref, new_id }) => ({
      method: /^0+$/.test(new_id) ? "GIT-DELETE" : "GIT-PUSH",
      url: `${repository}#${ref}`,
    }));
  const isFetch = repository !== url && !url.endsWith("/git-receive-pack") && !record.reason.includes("a push");
  return [isFetch ? { method: "GIT-FETCH", url: repository } : { method: record.method, url }];
}

/** A refusal's reason without its advice for the CLI, since the console shows the rule itself. */
export function withoutCliAdvice(reason: string): string {
  return reason.replace(/; to allow it, use --allow .*/s, "");
}
