import { type ReactNode, useCallback } from "react";

import { useAccess } from "../../api/access";
import { path, withQuery } from "../../api/client";
import { useLoad } from "../../api/hooks";
import type { AuditRecord } from "../../api/types";
import { countOf, newestFirst } from "../../lib/format";
import { Link, useParameter } from "../../lib/router";
import { saveCsv, saveFile } from "../../lib/save";
import { commandLine, matches, visible } from "../../lib/text";
import { submitting } from "../../ui/actions";
import { Await, Badge, Block, Empty, Page } from "../../ui/basics";
import { Checkbox, Input, PERIODS, Select, sinceOf } from "../../ui/forms";
import { Table } from "../../ui/Table";

const MOST_RECORDS = 50_000;
const KINDS: AuditRecord["kind"][] = [
  "request",
  "connection",
  "dns",
  "approval",
  "command",
  "file",
  "port",
  "policy",
  "sandbox",
  "snapshot",
  "template",
  "volume",
  "secret",
  "key",
  "session",
  "webhook",
  "project",
  "host",
  "overflow",
];

function summaryOf(record: AuditRecord): string {
  if (record.action === "") return `${record.method || record.protocol} ${record.host}${record.path}`;
  const { argv, path: place, name, id } = record.detail ?? {};
  const subject = Array.isArray(argv)
    ? commandLine(argv.map(String))
    : [place, name, id].find((each) => typeof each === "string");
  return `${record.action} ${subject ?? record.host + record.path}`;
}

function exportCsv(records: AuditRecord[]): void {
  const fields = [
    "kind",
    "verdict",
    "actor",
    "action",
    "method",
    "host",
    "port",
    "path",
    "status",
    "rule",
    "reason",
    "approval",
    "bytes_sent",
    "bytes_received",
  ] as const;
  saveCsv("audit.csv", records, {
    time: (record) => record.time,
    sandbox: (record) => record.sandbox ?? "",
    sandbox_name: (record) => record.sandbox_name ?? "",
    ...Object.fromEntries(fields.map((field) => [field, (record: AuditRecord) => record[field]])),
    secrets: (record) => record.secrets.join(" "),
    count: (record) => record.count ?? 1,
    detail: (record) => (record.detail ? JSON.stringify(record.detail) : ""),
  });
}

function RecordTable({ records }: { records: AuditRecord[] }): ReactNode {
  const { href } = useAccess();
  return (
    <Table
      label="Audit records"
      rows={records}
      keyOf={(record, index) => `${record.time} ${index}`}
      columns={{
        Time: ({ time }) => (
          <time dateTime={time}>
            {new Date(time).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" })}
          </time>
        ),
        Sandbox: ({ sandbox, sandbox_name }) =>
          sandbox && (
            <Link className="name together" href={href(path`/sandboxes/${sandbox}`)}>
              {visible(sandbox_name ?? sandbox)}
            </Link>
          ),
        Kind: (record) => <span className="together">{record.kind}</span>,
        What: (record) => (
          <details>
            <summary className="mono clipped">{visible(summaryOf(record))}</summary>
            <Block label="The whole record">
              {JSON.stringify(record, (_, value: unknown) => (value === "" ? undefined : value), 2)}
            </Block>
          </details>
        ),
        Verdict: (record) => <Badge>{record.verdict}</Badge>,
        Who: (record) => record.actor,
      }}
      empty={
        <Empty title="No record matches" command="airlock audit --all">
          Try a longer period, or fewer words. The CLI reads the same log:
        </Empty>
      }
    />
  );
}

export function AuditScreen(): ReactNode {
  const { api } = useAccess();
  const [search, setSearch] = useParameter("search");
  const [period, setPeriod] = useParameter("period", "1d");
  const [kind, setKind] = useParameter("kind");
  const [refused, setRefused] = useParameter("refused");
  const find = useCallback(
    async (signal: AbortSignal) => {
      let records: AuditRecord[] = [];
      let total = 0;
      // The daemon goes through one log after another, so the newest records can come at any point.
      const keepNewest = (): AuditRecord[] =>
        records.sort((a, b) => newestFirst(a.time, b.time)).slice(0, MOST_RECORDS);
      const target = withQuery("/v1/audit", { all: true, since: sinceOf(period), denied: refused !== "" });
      for await (const page of api.pages<AuditRecord>(target, signal)) {
        const found = page.filter(
          (record) =>
            (!kind || record.kind === kind) && (!search || matches(JSON.stringify(Object.values(record)), search)),
        );
        total += found.length;
        records.push(...found);
        if (records.length > 2 * MOST_RECORDS) records = keepNewest();
      }
      return { records: keepNewest(), total };
    },
    [api, search, period, kind, refused],
  );
  const found = useLoad(find);
  const records = found.data?.records ?? [];
  const submit = (words: string): void => {
    setSearch(words);
    found.reload();
  };
  return (
    <Page
      title="Audit log"
      actions={
        <>
          <button type="button" disabled={records.length === 0} onClick={() => exportCsv(records)}>
            Export CSV
          </button>
          <button
            type="button"
            disabled={records.length === 0}
            onClick={() =>
              saveFile(
                "audit.jsonl",
                records.map((record) => `${JSON.stringify(record)}\n`),
              )
            }
          >
            Export JSON Lines
          </button>
        </>
      }
    >
      <form className="filters" role="search" onSubmit={submitting((form) => submit(form.text("search") ?? ""))}>
        <Input
          key={search}
          label="Words"
          name="search"
          type="search"
          placeholder="Host, path, person or sandbox"
          defaultValue={search}
        />
        <Select label="Period" options={PERIODS} value={period} onChange={(event) => setPeriod(event.target.value)} />
        <Select
          label="Kind"
          options={[["", "Any"], ...KINDS]}
          value={kind}
          onChange={(event) => setKind(event.target.value)}
        />
        <Checkbox
          label="Only refusals"
          checked={refused !== ""}
          onChange={(event) => setRefused(event.target.checked ? "true" : "")}
        />
        <button>Search</button>
      </form>
      <Await loaded={found}>
        {({ total }) => (
          <>
            {total > 0 && (
              <p className={total > records.length ? "notice warning" : "muted"} role="status">
                {countOf(total, "record")}, newest first.
                {total > records.length &&
                  ` Only the newest ${countOf(records.length, "record")} are shown and exported. The command airlock audit gives all.`}
              </p>
            )}
            <RecordTable records={records} />
          </>
        )}
      </Await>
    </Page>
  );
}
