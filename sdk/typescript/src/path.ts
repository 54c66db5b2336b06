// Files and folders of sandboxes and volumes.
import { createWriteStream, openAsBlob } from "node:fs";
import fs from "node:fs/promises";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { unpack, withArchiveOf, withScratchFolder } from "./archives.js";
import { type Content, ignoring } from "./calls.js";
import { AirlockError, OutputTooLargeError } from "./errors.js";
import type { Api } from "./generated/api.js";
import { FileNotFoundError } from "./generated/errors.js";
import type * as types from "./generated/types.js";

// The guest decides how much it sends.
const mostBytesInMemory = 1024 ** 3;
const mostBytesOnDisk = 16 * 1024 ** 3;
const emptyArchive = new Uint8Array(1024);

interface Place {
  api: Api;
  /** The id of the sandbox or the volume. */
  id: string;
  isVolume: boolean;
  user?: string;
}

export class RemotePath {
  readonly #place: Place;

  constructor(
    place: Place,
    readonly path: string,
  ) {
    this.#place = place;
  }

  toString(): string {
    return this.path;
  }

  get name(): string {
    return path.posix.basename(this.path);
  }

  join(...names: string[]): RemotePath {
    return new RemotePath(this.#place, path.posix.join(this.path, ...names));
  }

  get #query() {
    return { path: this.path, user: this.#place.user };
  }

  stat(): Promise<types.FileInfo> {
    const { api, id, isVolume } = this.#place;
    return api[isVolume ? "statVolumePath" : "statPath"](id, this.#query);
  }

  async exists(): Promise<boolean> {
    return (await this.stat().catch(ignoring(FileNotFoundError))) !== undefined;
  }

  async list(): Promise<RemotePath[]> {
    const { api, id, isVolume } = this.#place;
    if (isVolume)
      throw new AirlockError("a volume's folder cannot be listed: download it, or mount the volume in a sandbox");
    return (await api.listFolder(id, this.#query)).items.map((entry) => this.join(path.posix.basename(entry.path)));
  }

  /** Makes the folder and those above it, unless they exist. */
  mkdir(): Promise<void> {
    return this.#writeArchive(emptyArchive);
  }

  #writeArchive(archive: Content): Promise<void> {
    const { api, id, isVolume } = this.#place;
    return api[isVolume ? "writeVolumeArchive" : "writeArchive"](id, archive, this.#query);
  }

  /** The file's bytes, as they come. */
  stream(): AsyncGenerator<Uint8Array> {
    const { api, id, isVolume } = this.#place;
    return api[isVolume ? "readVolumeFile" : "readFile"](id, this.#query);
  }

  async *#limited(chunks: AsyncIterable<Uint8Array>, maxBytes: number): AsyncGenerator<Uint8Array> {
    let left = maxBytes;
    for await (const chunk of chunks) {
      if ((left -= chunk.length) < 0)
        throw new OutputTooLargeError(`${this.path} has more than ${maxBytes} bytes: maxBytes is the limit`);
      yield chunk;
    }
  }

  bytes({ maxBytes = mostBytesInMemory } = {}): Promise<Buffer> {
    return buffer(this.#limited(this.stream(), maxBytes));
  }

  async text(): Promise<string> {
    return (await this.bytes()).toString();
  }

  /** Makes its folders too. The file is written whole or not at all. */
  write(content: Content, { mode }: { mode?: number } = {}): Promise<void> {
    const { api, id, isVolume } = this.#place;
    return api[isVolume ? "writeVolumeFile" : "writeFile"](id, content, { ...this.#query, mode: mode?.toString(8) });
  }

  /** Makes this a copy of a local file, or adds the contents of a local folder to this folder. */
  async upload(source: string): Promise<void> {
    const info = await fs.stat(source);
    if (!info.isDirectory()) return this.write(await openAsBlob(source), { mode: info.mode & 0o777 });
    await withArchiveOf(source, () => "keep", this.#writeArchive.bind(this));
  }

  /**
   * Copies this file to a local file, or adds the contents of this folder to a local folder. Nothing is written outside
   * the target. Devices, pipes and links that lead out of the folder are left out, and their names are returned.
   */
  async download(target: string, { maxBytes = mostBytesOnDisk } = {}): Promise<string[]> {
    const { api, id, isVolume, user } = this.#place;
    const info = await this.stat();
    const isFolder = info.type === "folder";
    const folder = isFolder ? target : path.dirname(target);
    await fs.mkdir(folder, { recursive: true });
    return withScratchFolder(folder, async (scratch) => {
      const draft = path.join(scratch, "download");
      const chunks = isFolder
        ? api[isVolume ? "readVolumeArchive" : "readArchive"](id, { path: `${this.path}/.`, user })
        : this.stream();
      const mode = (Number.parseInt(info.mode, 8) & 0o755) | 0o600;
      await pipeline(this.#limited(chunks, maxBytes), createWriteStream(draft, { mode }));
      if (isFolder) return unpack(draft, target);
      await fs.rename(draft, target);
      return [];
    });
  }
}
