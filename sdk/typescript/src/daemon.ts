// Finds the daemon as the CLI does, and makes the HTTP agent that reaches it.
import { execFile } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import path from "node:path";
import { promisify } from "node:util";
import { AirlockError, NotConnectedError } from "./errors.js";

/** What is not given comes from `AIRLOCK_URL`, `AIRLOCK_API_KEY`, `AIRLOCK_CA` and `AIRLOCK_PROJECT`. */
export interface DaemonOptions {
  /** With no URL, the local daemon is used, and is started if need be. */
  url?: string;
  apiKey?: string;
  /** A PEM file of the certificate authorities to trust. */
  ca?: string;
  project?: string;
}

// The timeout ends only connections that nobody uses.
const reuse = { keepAlive: true, timeout: 5000 };

function parseUrl(text: string): URL {
  const whole = text.includes("://") ? text.trim() : `http://${text.trim()}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.href !== `${url.origin}/`)
    throw new AirlockError(`"${text}" is not a daemon's URL: write it as https://HOST:PORT, or with http`);
  return url;
}

/** It goes through a descriptor, since the path may be too long for a socket's address. */
function connectToSocket(file: string): net.Socket {
  // Whoever owns the socket would be sent every secret that is stored.
  for (const each of [path.dirname(file), file]) {
    const owner = fs.statSync(each, { throwIfNoEntry: false })?.uid ?? 0;
    if (owner !== 0 && owner !== process.geteuid?.())
      throw new AirlockError(`${each} belongs to the user ${owner}: set AIRLOCK_HOME to a folder of your own`);
  }
  const folder = fs.openSync(path.dirname(file), "r");
  try {
    return net.connect(`/proc/self/fd/${folder}/${path.basename(file)}`);
  } finally {
    fs.closeSync(folder);
  }
}

async function isListening(file: string): Promise<boolean> {
  if (!fs.existsSync(file)) return false;
  const probe = connectToSocket(file);
  const answers = await once(probe, "connect").then(Boolean, () => false);
  probe.destroy();
  return answers;
}

class SocketAgent extends http.Agent {
  constructor(private readonly file: string) {
    super(reuse);
  }

  override createConnection(): net.Socket {
    return connectToSocket(this.file);
  }
}

export class Daemon {
  readonly url: URL;
  readonly isLocal: boolean;
  readonly headers: Record<string, string> = { "User-Agent": "airlock-sdk-typescript" };
  hasAnswered = false;
  readonly #environment = { ...process.env };
  readonly #ca?: string;
  #agent?: http.Agent;

  constructor({ url, apiKey, ca, project }: DaemonOptions) {
    const { AIRLOCK_URL, AIRLOCK_API_KEY, AIRLOCK_CA, AIRLOCK_PROJECT } = this.#environment;
    this.isLocal = !url && !AIRLOCK_URL;
    this.url = parseUrl(url || AIRLOCK_URL || "localhost");
    // The key of one daemon must not be sent to another.
    if (!AIRLOCK_URL || parseUrl(AIRLOCK_URL).href === this.url.href) apiKey ??= AIRLOCK_API_KEY;
    if (apiKey && !this.isLocal) this.headers.Authorization = `Bearer ${apiKey.trim()}`;
    project ||= AIRLOCK_PROJECT;
    if (project) this.headers["Airlock-Project"] = project;
    this.#ca = ca || AIRLOCK_CA;
  }

  async agent(): Promise<http.Agent> {
    return (this.#agent ??= this.isLocal ? new SocketAgent(await this.#findSocket()) : this.#tcpAgent());
  }

  #tcpAgent(): http.Agent {
    // Without TLS, a proxy would read the API key.
    if (this.url.protocol === "http:") return new http.Agent(reuse);
    const isThisMachine = /(^|\.)localhost\.?$|^127\.[\d.]+$|^\[::1\]$/.test(this.url.hostname);
    const proxy = isThisMachine ? {} : { proxyEnv: this.#environment };
    return new https.Agent({ ...reuse, ...proxy, ca: this.#ca ? fs.readFileSync(this.#ca) : undefined });
  }

  async #findSocket(): Promise<string> {
    const home = this.#environment.AIRLOCK_HOME;
    if (home && (await isListening(path.resolve(home, "airlock.sock")))) return path.resolve(home, "airlock.sock");
    try {
      const { stdout } = await promisify(execFile)("airlock", ["socket"], { env: this.#environment });
      return stdout.slice(0, -1);
    } catch (cause) {
      const advice = "no daemon was found: put the program airlock on the PATH, or set AIRLOCK_URL and AIRLOCK_API_KEY";
      throw new NotConnectedError((cause as { stderr?: string }).stderr?.trim() || advice, { cause });
    }
  }
}
