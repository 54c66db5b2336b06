// Handing files to the user.
import { piecesOf } from "../api/client";
import { formatBytes } from "./format";
import { visible } from "./text";

const LARGEST_DOWNLOAD = 2 ** 30;

// With its own type, a guest's page could be opened as one of the console's origin.
export function saveFile(name: string, parts: BlobPart[]): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  link.download = visible(name);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Stops after the piece that takes it past `most` bytes, since a guest can send without end. */
export async function readUpTo(response: Response, most: number): Promise<Blob> {
  const pieces: BlobPart[] = [];
  let size = 0;
  for await (const piece of piecesOf(response)) {
    pieces.push(piece);
    size += piece.length;
    if (size > most) break;
  }
  return new Blob(pieces);
}

export async function saveReply(name: string, response: Response): Promise<void> {
  const content = await readUpTo(response, LARGEST_DOWNLOAD);
  if (content.size > LARGEST_DOWNLOAD)
    throw new Error(`The console downloads at most ${formatBytes(LARGEST_DOWNLOAD)}. Use airlock cp for more.`);
  saveFile(name, [content]);
}

// A spreadsheet runs a cell that starts like a formula, and takes one that starts with an apostrophe as text. Where
// semicolons part the cells, one can also start in the middle of a field.
function csvField(value: string | number): string {
  if (typeof value === "number") return String(value);
  const text = visible(value).replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}

export function saveCsv<Row>(name: string, rows: Row[], columns: Record<string, (row: Row) => string | number>): void {
  const lines = [Object.keys(columns), ...rows.map((row) => Object.values(columns).map((cell) => cell(row)))];
  // Without the byte-order mark, Excel does not read the file as UTF-8.
  saveFile(name, ["\ufeff", ...lines.map((fields) => fields.map(csvField).join(",") + "\r\n")]);
}
