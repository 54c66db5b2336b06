// Reads .dockerignore, which the daemon leaves to its clients.
import fs from "node:fs";
import path from "node:path";
import type { Judge } from "./archives.js";

/** In Docker's patterns, only `**` matches across a slash. A pattern that matches a folder covers all that is in it. */
function toRegExp(pattern: string): RegExp {
  const literal = (character: string) => character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  const source = pattern.replace(/\\.|\[[^\]]+\]|\*\*\/?|./gsu, (token, at: number) => {
    if (token.startsWith("**")) return at + token.length === pattern.length ? ".*" : "(?:.*/)?";
    if (token === "*") return "[^/]*";
    if (token === "?") return "[^/]";
    if (token.startsWith("[!")) {
      throw new TypeError(`a shell and Docker read ${token} in .dockerignore differently: write '[^' to negate the class`);
    }
    return token.startsWith("[") && token.length > 1 ? token : literal(token.replace(/^\\(?=.)/s, ""));
  });
  return new RegExp(`^${source}(?:/|$)`, "s");
}

/** The last pattern that matches a path decides what becomes of it. */
export function readIgnoreFile(context: string, dockerfile: string): Judge {
  const file = [`${dockerfile}.dockerignore`, path.join(context, ".dockerignore")].find((each) => fs.existsSync(each));
  const text = file ? new TextDecoder().decode(fs.readFileSync(file)) : "";
  if (text.includes("\0")) throw new TypeError(`${file} has a NUL byte: save it as UTF-8, not as UTF-16`);
  const patterns = text
    .split(/[\r\n]/)
    .filter((line) => !line.startsWith("#"))
    .map((line) => line.trim())
    .map((line) => ({ keeps: line.startsWith("!"), glob: path.posix.resolve("/", line.replace(/^!/, "").trim()) }))
    .filter(({ glob }) => glob !== "/")
    // To Docker, "**.log" is "**/*.log".
    .map(({ keeps, glob }) => ({ keeps, glob: glob.replace(/\/\*\*(?=[^/])/g, "/**/*").slice(1) }))
    .map(({ keeps, glob }) => ({ keeps, matcher: toRegExp(glob), start: glob.replace(/[*?[\\].*/s, "") }));
  return (name) => {
    if (patterns.findLast(({ matcher }) => matcher.test(name))?.keeps ?? true) return "keep";
    const mayMatchUnder = (start: string) => start.startsWith(`${name}/`) || name.startsWith(start);
    return patterns.some(({ keeps, start }) => keeps && mayMatchUnder(start)) ? "search" : "skip";
  };
}
