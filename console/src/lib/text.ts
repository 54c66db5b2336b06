// Guests choose much of the text that the console shows. React keeps it from becoming markup, and these functions
// keep it from hiding or reordering what is beside it.

const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}\p{Default_Ignorable_Code_Point}]/gu;

function escape(character: string): string {
  if ("\n\t".includes(character)) return JSON.stringify(character).slice(1, -1);
  return `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`;
}

/** Spells out each control character, and each that is invisible or turns the direction of writing. */
export function visible(text: string): string {
  return text.replace(UNSEEN, escape);
}

/** The same for text of several lines. */
export function visibleLines(text: string): string {
  return text.replace(/\r\n/g, "\n").replace(UNSEEN, (each) => ("\n\t".includes(each) ? each : escape(each)));
}

/** A program's output without its colors, and with each state of a progress bar on a line of its own. */
export function plainOutput(text: string): string {
  // eslint-disable-next-line no-control-regex -- The sequences that it removes begin with ESC.
  return visibleLines(text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "").replace(/\r+\n?/g, "\n"));
}

export function bytesOfBase64(text: string): Uint8Array {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

/** The words as a POSIX shell would need them. */
export function commandLine(words: string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** Whether each word of `search` is somewhere in `text`, in either case. */
export function matches(text: string, search: string): boolean {
  const lower = text.toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => lower.includes(word));
}

export function labelTexts(labels: Record<string, string>): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

export function nameOf(item: { id: string; name: string | null }): string {
  return visible(item.name ?? item.id);
}
