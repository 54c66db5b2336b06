// Packs local folders, and unpacks the archives that sandboxes send, which may hold any names and links.
import { createReadStream, createWriteStream, openAsBlob } from "node:fs";
import fs from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import * as tar from "tar";
import { UnsafeArchiveError } from "./errors.js";

const mostBytesOfLinks = 64 * 1024 ** 2;

export async function withScratchFolder<Result>(parent: string, use: (folder: string) => Promise<Result>) {
  const folder = await fs.mkdtemp(path.join(parent, ".airlock-"));
  try {
    return await use(folder);
  } finally {
    await fs.rm(folder, { recursive: true, force: true });
  }
}

/** What becomes of a path. A folder that is searched is left out itself, but a part of its contents may be kept. */
export type Judge = (name: string) => "keep" | "skip" | "search";

async function* namesIn(folder: string, judge: Judge, prefix = ""): AsyncGenerator<string> {
  for (const entry of await fs.readdir(path.join(folder, prefix), { withFileTypes: true })) {
    const packing = judge(prefix + entry.name);
    if (packing === "keep") yield prefix + entry.name;
    if (packing !== "skip" && entry.isDirectory()) yield* namesIn(folder, judge, `${prefix}${entry.name}/`);
  }
}

/** Packs what is in the folder. Links stay links. */
export function withArchiveOf<Result>(
  folder: string,
  judge: Judge,
  use: (archive: Blob) => Promise<Result>,
): Promise<Result> {
  return withScratchFolder(os.tmpdir(), async (scratch) => {
    const names = [];
    for await (const name of namesIn(folder, judge)) names.push(name);
    const pack = new tar.Pack({ cwd: folder, noDirRecurse: true, strict: true });
    const file = path.join(scratch, "archive.tar");
    const written = pipeline(pack, createWriteStream(file));
    for (const name of names) pack.add(name);
    pack.end();
    await written;
    return use(await openAsBlob(file));
  });
}

function partsOf(name: string): string[] {
  return name.split("/").filter((part) => part !== "" && part !== ".");
}

function leadsOut(name: string): boolean {
  // To Windows, a backslash or a colon can lead elsewhere too.
  return name.startsWith("/") || partsOf(name).includes("..") || (process.platform === "win32" && /[\\:]/.test(name));
}

/** A `..` after another name is refused, since that name may be a link too. */
function staysInside(link: string, target: string): boolean {
  const parts = partsOf(target);
  const ups = parts.filter((part) => part === "..").length;
  const isPlain = process.platform !== "win32" && !target.startsWith("/") && !parts.slice(ups).includes("..");
  return isPlain && ups < partsOf(link).length;
}

async function extract(file: string, folder: string): Promise<string[]> {
  const links = new Map<string, string>();
  const leftOut: string[] = [];
  // The library would unpack these, and a small archive could then be of any size.
  const start = Buffer.from(await (await openAsBlob(file)).slice(0, 4).arrayBuffer()).toString("hex");
  if (/^(1f8b|28b52ffd)/.test(start)) throw new Error("it is compressed");
  let rememberedBytes = 0;
  let problem: string | undefined;
  const filter = (name: string, item: unknown) => {
    const entry = item as tar.ReadEntry;
    const target = entry.linkpath ?? "";
    if (leadsOut(name) || (entry.type === "Link" && leadsOut(target))) problem ??= `"${name}" leads out of its folder`;
    if (rememberedBytes > mostBytesOfLinks) problem ??= "it has too many links, pipes and devices";
    if (problem) return false;
    entry.mode = ((entry.mode ?? 0) & 0o755) | (entry.type === "Directory" ? 0o700 : 0o600);
    if (["File", "Directory", "Link"].includes(entry.type)) return true;
    rememberedBytes += 256 + name.length + target.length;
    if (entry.type === "SymbolicLink" && staysInside(name, target)) links.set(path.join(folder, name), target);
    else leftOut.push(partsOf(name).join("/"));
    return false;
  };
  await new Promise((resolve, reject) => {
    const unpacker = tar.extract({ cwd: folder, strict: true, preserveOwner: false, filter });
    // The library would go on, and give the next member a wrong name.
    unpacker.on("ignoredEntry", (entry: tar.ReadEntry) => entry.meta && (problem ??= "a member's headers are too long"));
    unpacker.on("close", resolve).on("error", reject);
    createReadStream(file).on("error", reject).pipe(unpacker);
  });
  if (problem) throw new Error(problem);
  // Links come last, so that nothing is written through one.
  for (const link of links.keys()) await fs.mkdir(path.dirname(link), { recursive: true });
  for (const [link, target] of links) await fs.symlink(target, link);
  return leftOut;
}

async function merge(source: string, target: string): Promise<void> {
  for (const entry of await fs.readdir(source, { withFileTypes: true })) {
    const [from, to] = [path.join(source, entry.name), path.join(target, entry.name)];
    const isFolderThere = (await fs.lstat(to).catch(() => undefined))?.isDirectory();
    await (entry.isDirectory() && isFolderThere ? merge(from, to) : fs.rename(from, to));
  }
}

/** Adds the archive to the folder, and returns the names of the devices, pipes and outward links that it omits. */
export function unpack(file: string, folder: string): Promise<string[]> {
  return withScratchFolder(folder, async (staging) => {
    const leftOut = await extract(file, staging).catch((cause: Error) => {
      throw new UnsafeArchiveError(`the sandbox's archive cannot be unpacked: ${cause.message}`, { cause });
    });
    await merge(staging, folder);
    return leftOut;
  });
}
