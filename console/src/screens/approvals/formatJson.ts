// The daemon spells a body's line feeds, tabs and carriage returns out. A string may lack its end, if the body is cut.
const TOKEN = /(?<space>(?: |\\n|\\t|\\r|\\x0[9ad])+)|"(?:[^"\\]|\\.)*(?:"|\\?$)|[{[](?: *[}\]])?|[}\],:]|[\w.+-]+/gy;
const DEEPEST_INDENT = 20;
const MOST_LINES = 1000;

/**
 * Indents a body that looks like JSON, and returns null for any other, or if it would get too long. Only white space changes: parsing it would
 * round large numbers and drop repeated keys, and so show something else than what will be sent.
 */
export function formatJson(body: string): string | null {
  const matches = [...body.matchAll(TOKEN)];
  const tokens = matches.filter((match) => match.groups?.space === undefined).map((match) => match[0]);
  if (matches.map((match) => match[0]).join("") !== body || !/^[{[]/.test(tokens[0] ?? "")) return null;
  if (tokens.filter((token) => /^[{}[\],]$/.test(token)).length > MOST_LINES) return null;
  let depth = 0;
  const newLine = (): string => `\n${"  ".repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT))}`;
  const pieces = tokens.map((token, index) => {
    if (token === "{" || token === "[") return (depth++, token + newLine());
    if (token === "}" || token === "]") return (depth--, newLine() + token);
    if (token === ",") return token + newLine();
    // Values with nothing between them are no JSON, and must not look like one value.
    return token === ":" || !/^[}\],:]/.test(tokens[index + 1] ?? ",") ? `${token} ` : token;
  });
  return pieces.join("");
}
