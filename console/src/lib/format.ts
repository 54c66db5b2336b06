// Figures as people read them.

export const MIB = 2 ** 20;

export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const size = bytes / 1024 ** power;
  return `${Number(size.toFixed(size < 10 && power > 0 ? 1 : 0))} ${units[power]}`;
}

export function formatMib(mib: number): string {
  return formatBytes(mib * MIB);
}

export function formatCount(count: number): string {
  return count.toLocaleString("en");
}

export function countOf(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

export function formatDuration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export function totalTokens(byModel: Record<string, { input: number; output: number }>): number {
  return Object.values(byModel).reduce((sum, count) => sum + count.input + count.output, 0);
}

/** Compares two of the API's times for sort(). They all have one form, and so sort as text. */
export function newestFirst(a: string, b: string): number {
  return Number(a < b) - Number(a > b);
}
