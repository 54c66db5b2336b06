import { useCallback, useState } from "react";

import { useAccess } from "../../api/access";
import { type Api, hasCode, linesOf, path } from "../../api/client";
import { throttled, useFollow } from "../../api/hooks";
import type { Event, ListedSandbox } from "../../api/types";
import { newestFirst } from "../../lib/format";

export type SandboxRow = Pick<
  ListedSandbox,
  | "id"
  | "name"
  | "state"
  | "template"
  | "labels"
  | "created_at"
  | "cpus"
  | "memory_mib"
  | "host"
  | "parent"
  | "snapshot"
>;

const FIRST_PAGE = 100;
// When more have changed than this, it is quicker to list them all again.
const MOST_READ_SINGLY = 200;

export interface SandboxList {
  /** Newest first. */
  rows?: SandboxRow[];
  isComplete: boolean;
}

/** Lists the sandboxes, and reads each again when an event names it. It ends only by throwing. */
async function followSandboxes(api: Api, signal: AbortSignal, show: (list: SandboxList) => void): Promise<void> {
  // Null stands for one that has been removed.
  const known = new Map<string, SandboxRow | null>();
  let isComplete = false;
  const redraw = throttled(
    () => {
      const rows = [...known.values()].filter((row) => row !== null);
      show({
        rows: rows.sort((a, b) => newestFirst(a.created_at, b.created_at)),
        isComplete,
      });
    },
    250,
    signal,
  );
  // The stream is opened first, so that no change can fall between it and the list.
  const events = await api.request("GET", "/v1/events?follow=true", { signal });

  const list = async (): Promise<void> => {
    for await (const page of api.pages<SandboxRow>("/v1/sandboxes?newest_first=true", signal, FIRST_PAGE)) {
      for (const row of page) if (!known.has(row.id)) known.set(row.id, row);
      if (page.length >= FIRST_PAGE) redraw();
    }
    isComplete = true;
    redraw();
  };
  const read = (id: string): Promise<SandboxRow | null> =>
    api.get<SandboxRow>(path`/v1/sandboxes/${id}`, signal).catch((error: unknown) => {
      if (hasCode(error, "sandbox_not_found")) return null;
      throw error;
    });
  const follow = async (): Promise<void> => {
    for await (const batch of linesOf<Event>(events)) {
      const changed = new Map(
        batch.filter((event) => event.type.startsWith("sandbox.")).map((event) => [event.id, event.type]),
      );
      if (changed.size > MOST_READ_SINGLY || batch.some((event) => event.type === "gap")) break;
      for (const [id, type] of changed) {
        known.set(id, type === "sandbox.removed" ? null : await read(id));
        redraw();
      }
    }
    throw new Error("the list has to be read again");
  };
  await Promise.all([list(), follow()]);
}

export function useSandboxes(): SandboxList & { error: unknown } {
  const { api } = useAccess();
  const [list, setList] = useState<SandboxList>({ isComplete: false });
  const follow = useCallback(
    async (signal: AbortSignal) => {
      // A whole list stays on the screen until its successor is whole too.
      const show = (next: SandboxList): void => setList((old) => (old.isComplete && !next.isComplete ? old : next));
      const round = new AbortController();
      await followSandboxes(api, AbortSignal.any([signal, round.signal]), show).finally(() => round.abort());
    },
    [api],
  );
  return { ...list, error: useFollow(follow) };
}
