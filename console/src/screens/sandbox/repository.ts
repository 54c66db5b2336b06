// How a repository in a guest differs from what it was given.
import { type Api, ApiError, path } from "../../api/client";
import type { Exec, ExecResult } from "../../api/types";

const NO_REPOSITORY = 3;
const LONGEST_PATCH = 2 ** 21;

// It compares with what the CLI brought in, which .git/airlock notes, and otherwise with HEAD. An index and objects
// of its own let it show new files without changing the repository.
const SCRIPT = `# The console's diff
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'
cd -- "$1" && notes=$(git rev-parse --absolute-git-dir) && cd "$(git rev-parse --show-toplevel)" || exit ${NO_REPOSITORY}
base=$(cat "$notes/airlock/edits" "$notes/airlock/commits" 2>/dev/null | head -n 1)
[ -n "$base" ] || base=$(git rev-parse --quiet --verify HEAD || git hash-object -t tree /dev/null)
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
[ ! -e "$notes/index" ] || cp -p "$notes/index" "$scratch"
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$(git rev-parse --path-format=absolute --git-path objects)"
export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch"
git add --all --intent-to-add --ignore-errors
git -c core.quotePath=false diff --no-color --no-ext-diff --no-textconv --find-renames --no-prefix "$base" --`;

export interface FilePatch {
  name: string;
  /** With their marks, and with the line that begins each hunk. */
  lines: string[];
  /** What git says in place of lines, as of a binary file or a new mode. */
  remarks: string[];
}

export interface Patch {
  files: FilePatch[];
  isWhole: boolean;
}

function parseFilePatch(text: string): FilePatch {
  const [names = "", ...rest] = text.replace(/\n$/, "").split("\n");
  const start = rest.findIndex((line) => line.startsWith("@@"));
  const head = start === -1 ? rest : rest.slice(0, start);
  const field = (key: string): string | undefined => head.find((line) => line.startsWith(key))?.slice(key.length);
  const [from, to] = [field("rename from "), field("rename to ")];
  return {
    // Unless the file was renamed, the first line has its name twice.
    name: to === undefined ? names.slice((names.length + 1) / 2) : `${from} → ${to}`,
    lines: start === -1 ? [] : rest.slice(start),
    remarks: head.filter((line) => /^(new|old|deleted|Binary) /.test(line)).slice(0, 10),
  };
}

/** Null if the folder is in no repository. */
export async function readPatch(api: Api, id: string, folder: string, signal: AbortSignal): Promise<Patch | null> {
  const request: Exec = {
    argv: ["/bin/sh", "-c", SCRIPT, "sh", folder],
    timeout_ms: 120_000,
    max_output_bytes: LONGEST_PATCH,
  };
  const result = await api.send<ExecResult>("POST", path`/v1/sandboxes/${id}/exec`, request, signal);
  if (result.exit_code === NO_REPOSITORY) return null;
  if (result.exit_code !== 0)
    throw new ApiError("file_error", `Git has failed in the sandbox: ${result.stderr.slice(-2000)}`);
  return {
    files: result.stdout
      .split(/(?:^|(?<=\n))diff --git /)
      .slice(1)
      .map(parseFilePatch),
    isWhole: !result.stdout_truncated,
  };
}
