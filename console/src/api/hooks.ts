// Keeping what is on the screen up to date. A hidden tab neither polls nor holds a stream, since a browser opens
// only six connections to one daemon.
import { useCallback, useEffect, useState } from "react";

import { Store, useStore } from "../lib/store";
import { useAccess } from "./access";
import { ApiError, hasCode, isReachable } from "./client";

const RETRY_MS = 1000;

const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

/** Rises with each change that the user makes, so that all which is shown gets read again. */
const changes = new Store(0);
export function noteChange(): void {
  changes.set(changes.get() + 1);
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Whether the same call may work in a moment. */
export function isPassing(error: unknown): boolean {
  return !(error instanceof ApiError) || hasCode(error, "offline", "unavailable", "too_many_requests");
}

export type Work<Result> = (signal: AbortSignal) => Promise<Result>;

export interface Loaded<Data> {
  data?: Data;
  error?: unknown;
  reload: () => void;
}

/** Runs `load` again after each change by the user, and every `everyMs` if that is given. Null loads nothing. */
export function useLoad<Data>(load: Work<Data> | null, everyMs?: number): Loaded<Data> {
  const [result, setResult] = useState<{ load: Work<Data>; data?: Data; error?: unknown }>();
  const [reloads, setReloads] = useState(0);
  const changeCount = useStore(changes);
  const isWanted = useStore(isVisible) || everyMs === undefined;
  useEffect(() => {
    if (load === null || !isWanted) return;
    const controller = new AbortController();
    const { signal } = controller;
    const run = async (): Promise<void> => {
      for (let wait: number | undefined = 0; wait !== undefined && !signal.aborted; await sleep(wait ?? 0)) {
        try {
          const data = await load(signal);
          if (!signal.aborted) setResult({ load, data });
          wait = everyMs;
        } catch (error) {
          if (signal.aborted) return;
          // What was last seen stays on the screen while the daemon is away.
          setResult((old) => (isPassing(error) && old?.load === load && !old.error ? old : { load, error }));
          wait = isPassing(error) ? RETRY_MS : everyMs;
        }
      }
    };
    void run();
    return () => controller.abort();
  }, [load, everyMs, isWanted, changeCount, reloads]);
  const reload = useCallback(() => setReloads((count) => count + 1), []);
  return result?.load === load ? { data: result.data, error: result.error, reload } : { reload };
}

export function useGet<Reply>(target: string | null, everyMs?: number): Loaded<Reply> {
  const { api } = useAccess();
  const load = useCallback((signal: AbortSignal) => api.get<Reply>(target ?? "", signal), [api, target]);
  return useLoad(target === null ? null : load, everyMs);
}

export function useList<Item>(target: string | null, everyMs?: number): Loaded<Item[]> {
  const { api } = useAccess();
  const load = useCallback((signal: AbortSignal) => api.list<Item>(target ?? "", signal), [api, target]);
  return useLoad(target === null ? null : load, everyMs);
}

/** Runs `follow` to its end, and begins it again whenever its stream breaks. Returns an error that is lasting. */
export function useFollow(follow: Work<void>): unknown {
  const [failure, setFailure] = useState<{ follow: Work<void>; error: unknown }>();
  const isWanted = useStore(isVisible);
  const isBack = useStore(isReachable);
  useEffect(() => {
    if (!isWanted || !isBack) return;
    const controller = new AbortController();
    const run = async (): Promise<void> => {
      for (; !controller.signal.aborted; await sleep(RETRY_MS)) {
        setFailure(undefined);
        try {
          return await follow(controller.signal);
        } catch (error) {
          if (!controller.signal.aborted && !isPassing(error)) return setFailure({ follow, error });
        }
      }
    };
    void run();
    return () => controller.abort();
  }, [follow, isWanted, isBack]);
  return failure?.follow === follow ? failure.error : undefined;
}

/** Calls `draw` at once the first time, and then at most every `ms`, however often the result is called. */
export function throttled(draw: () => void, ms: number, signal: AbortSignal): () => void {
  let isResting = false;
  let isDue = false;
  const ask = (): void => {
    isDue = isResting;
    if (isResting || signal.aborted) return;
    isResting = true;
    draw();
    setTimeout(() => {
      isResting = false;
      if (isDue) ask();
    }, ms);
  };
  return ask;
}
