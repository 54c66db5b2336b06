// The small parts that every screen is made of.
import { type ReactNode, useEffect, useState } from "react";

import { useAccess } from "../api/access";
import { messageOf } from "../api/client";
import type { Loaded } from "../api/hooks";
import { formatDuration } from "../lib/format";
import { Link } from "../lib/router";
import { Store, useStore } from "../lib/store";
import { labelTexts, visible, visibleLines } from "../lib/text";

export function Code({ children }: { children: string }): ReactNode {
  return <code>{visible(children)}</code>;
}

export function CodeList({ items, none = "None" }: { items: string[]; none?: string }): ReactNode {
  if (items.length === 0) return <span className="muted">{none}</span>;
  return (
    <span className="chips">
      {items.map((item, index) => (
        <Code key={index}>{item}</Code>
      ))}
    </span>
  );
}

export function Labels({ labels }: { labels: Record<string, string> }): ReactNode {
  return <CodeList items={labelTexts(labels)} none="" />;
}

/** Text of several lines, which scrolls. */
export function Block({ label, children }: { label: string; children: string }): ReactNode {
  return (
    <pre className="block" role="region" aria-label={label} tabIndex={0}>
      {visibleLines(children)}
    </pre>
  );
}

const TONES: Record<string, string[]> = {
  good: ["running", "allowed", "allow", "ready", "succeeded", "added"],
  warning: ["paused", "creating", "removing", "ask", "draining", "changed", "public"],
  bad: ["dead", "denied", "deny", "failed", "lost", "unreachable", "deleted"],
};

/** `like` is the word whose color it takes. */
export function Badge({ children, like = children }: { children: string; like?: string }): ReactNode {
  const tone = Object.keys(TONES).find((name) => TONES[name]?.includes(like)) ?? "neutral";
  return <span className={`badge ${tone}`}>{visible(children)}</span>;
}

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

export function When({ time, none = "Never" }: { time: string | null; none?: string }): ReactNode {
  const now = useStore(clock);
  if (time === null) return <span className="muted">{none}</span>;
  const ago = now - Date.parse(time);
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {Math.abs(ago) < 3000 ? "just now" : ago > 0 ? `${formatDuration(ago)} ago` : `in ${formatDuration(-ago)}`}
    </time>
  );
}

export function Problem({ error }: { error: unknown }): ReactNode {
  return error ? (
    <p className="notice bad" role="alert">
      {visibleLines(messageOf(error))}
    </p>
  ) : null;
}

export function Spinner({ children = "Loading…" }: { children?: string }): ReactNode {
  return (
    <p className="loading" role="status">
      {children}
    </p>
  );
}

/** Shows the data once it has come, and until then that it is loading or why it has not. */
export function Await<Data>({
  loaded,
  children,
}: {
  loaded: Loaded<Data>;
  children: (data: Data) => ReactNode;
}): ReactNode {
  if (loaded.data !== undefined) return children(loaded.data);
  return loaded.error ? <Problem error={loaded.error} /> : <Spinner />;
}

export function CopyButton({ text, children = "Copy" }: { text: string; children?: string }): ReactNode {
  const [result, setResult] = useState<string>();
  // Browsers give a page the clipboard only over HTTPS and on loopback.
  if (!isSecureContext) return null;
  const copy = (): void => {
    navigator.clipboard.writeText(text).then(
      () => setResult("Copied"),
      () => setResult("Not copied"),
    );
  };
  return (
    <button type="button" className="small" onClick={copy} onBlur={() => setResult(undefined)}>
      {result ?? children}
    </button>
  );
}

export function Copyable({ children }: { children: string }): ReactNode {
  return (
    <div className="copyable">
      <Code>{children}</Code>
      <CopyButton text={children} />
    </div>
  );
}

function FirstCommand({ command }: { command: string }): ReactNode {
  const { project } = useAccess();
  const needsProject = project !== "default" && !/^airlock (setup|cluster)/.test(command);
  return <Copyable>{needsProject ? command.replace(/ -- |$/, ` --project ${project}$&`) : command}</Copyable>;
}

export function Empty({
  title,
  command,
  children,
}: {
  title: string;
  command?: string;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {command !== undefined && <FirstCommand command={command} />}
    </div>
  );
}

interface PageProps {
  title: string;
  beside?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, beside, actions, children }: PageProps): ReactNode {
  useEffect(() => {
    document.title = `${visible(title)} · Airlock`;
  }, [title]);
  return (
    <>
      <header className="heading">
        <h1>{visible(title)}</h1>
        {beside}
        <div className="actions">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Section({ title, actions, children }: PageProps): ReactNode {
  return (
    <section>
      <div className="heading">
        <h2>{visible(title)}</h2>
        <div className="actions">{actions}</div>
      </div>
      {children}
    </section>
  );
}

/** Leaves out each fact that is null or false. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }): ReactNode {
  return (
    <dl className="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value !== null &&
          value !== false && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{typeof value === "string" ? visible(value) : value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: { title: string; href: string; isCurrent: boolean }[];
}): ReactNode {
  return (
    <nav className="tabs" aria-label={label}>
      {tabs.map(({ title, href, isCurrent }) => (
        <Link
          key={href}
          href={href}
          aria-current={isCurrent ? "page" : undefined}
          ref={isCurrent ? keepInView : undefined}
        >
          {title}
        </Link>
      ))}
    </nav>
  );
}

/** On a phone, a row of links scrolls sideways. */
export function keepInView(link: HTMLElement | null): (() => void) | undefined {
  if (link === null) return undefined;
  const row = link.parentElement ?? link;
  const observer = new ResizeObserver(() => row.scrollTo({ left: link.offsetLeft - row.offsetLeft - 80 }));
  observer.observe(row);
  return () => observer.disconnect();
}

interface MeterProps {
  name: string;
  used: number;
  limit: number | null;
  format: (amount: number) => string;
}

export function Meter({ name, used, limit, format }: MeterProps): ReactNode {
  return (
    <div className="card meter">
      <span className="muted">{name}</span>
      <span>
        <strong>{format(used)}</strong>{" "}
        <span className="muted">{limit === null ? "with no limit" : `of ${format(limit)}`}</span>
      </span>
      {limit !== null && <meter aria-label={name} value={used} max={limit} high={limit * 0.9} />}
    </div>
  );
}
