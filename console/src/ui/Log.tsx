import { type ReactNode, useLayoutEffect, useRef } from "react";

import { plainOutput } from "../lib/text";

const LONGEST_LOG = 200_000;

/** Adds to a log, of which only the end is kept. */
export function appendToLog(log: string, more: string): string {
  const text = log + more;
  return text.length > LONGEST_LOG ? `[earlier output is left out]\n${text.slice(-LONGEST_LOG * 0.9)}` : text;
}

/** A program's output. It keeps to the end as more comes, unless the reader has scrolled up. */
export function Log({ label, children }: { label: string; children: string }): ReactNode {
  const element = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) element.current?.scrollTo(0, element.current.scrollHeight);
  }, [children]);
  return (
    <pre
      ref={element}
      className="block log"
      role="region"
      aria-label={label}
      tabIndex={0}
      onScroll={({ currentTarget: pre }) =>
        (isAtEnd.current = pre.scrollHeight - pre.scrollTop < pre.clientHeight + 20)
      }
    >
      {plainOutput(children) || <span className="muted">No output.</span>}
    </pre>
  );
}
