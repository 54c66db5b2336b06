// Reads .dockerignore, which the daemon leaves to its clients.
import fs from "node:fs";
import path from "node:path";

/** In Docker's patterns, only `**` matches across a slash. A pattern that matches a folder covers all that is in it. */
function toRegExp(pattern: string): RegExp {
  const literal = (character: string) => character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  const source = pattern.replace(/\\.|\[[^\]]+\]|\*\*\/?|./gsu, (token, at: number) => {
    if (token.startsWith("**")) return at + token.length === pattern.length ? ".*" : "(?:.*/)?";
    if (token === "*") return "[^/]*";
    if (token === "?") return "[^/]";
    return token.startsWith("[") && token.length > 1 ? token : literal(token.replace(/^\\(?=.)/s, ""));
  });
  return new RegExp(`^${source}(?:/|$)`, "s");
}

/** Returns a function that says whether a path of the context is sent. The last pattern that matches decides. */
export function readIgnoreFile(context: string, dockerfile: string): (name: string) => boolean {
  const file = [`${dockerfile}.dockerignore`, path.join(context, ".dockerignore")].find((each) => fs.existsSync(each));
  const text = file ? new TextDecoder().decode(fs.readFileSync(file)) : "";
  if (text.includes("\0")) throw new TypeError(`${file} has a NUL byte: save it as UTF-8, not as UTF-16`);
  const patterns = text
    .split("\n")
    .filter((line) => !line.startsWith("#"))
    .map((line) => line.trim())
    .map((line) => ({ keeps: line.startsWith("!"), glob: path.posix.resolve("/", line.replace(/^!/, "").trim()) }))
    .filter(({ glob }) => glob !== "/")
    // To Docker, "**.log" is "**/*.log".
    .map(({ keeps, glob }) => ({ keeps, matcher: toRegExp(glob.replace(/\/\*\*(?=[^/])/g, "/**/*").slice(1)) }));
  return (name) => patterns.findLast(({ matcher }) => matcher.test(name))?.keeps ?? true;
}
