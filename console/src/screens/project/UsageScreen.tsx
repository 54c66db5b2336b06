import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path, withQuery } from "../../api/client";
import { useGet, useList } from "../../api/hooks";
import type { Project, UsageRecord } from "../../api/types";
import { formatBytes, formatCount, formatDuration, formatMib, totalTokens } from "../../lib/format";
import { Link, useParameter } from "../../lib/router";
import { saveCsv } from "../../lib/save";
import { labelTexts, visible } from "../../lib/text";
import { Await, Empty, Labels, Meter, Page, Section } from "../../ui/basics";
import { PERIODS, Select, sinceOf } from "../../ui/forms";
import { Table } from "../../ui/Table";
import { QUOTAS, QuotaButton } from "../operator/ProjectsScreen";

function exportCsv(records: UsageRecord[]): void {
  const fields = [
    "sandbox",
    "name",
    "template",
    "created_at",
    "removed_at",
    "guest_ms",
    "cpu_ms",
    "memory_mib_ms",
    "disk_mib_ms",
    "sent_bytes",
    "received_bytes",
  ] as const;
  saveCsv("usage.csv", records, {
    ...Object.fromEntries(fields.map((field) => [field, (record: UsageRecord) => record[field] ?? ""])),
    tokens: (record) => totalTokens(record.tokens),
    labels: (record) => labelTexts(record.labels).join(" "),
  });
}

export function UsageScreen(): ReactNode {
  const { project, href, can } = useAccess();
  const [period, setPeriod] = useParameter("period", "7d");
  const own = useGet<Project>(path`/v1/projects/${project}`, 5000);
  const usage = useList<UsageRecord>(withQuery("/v1/usage", { since: sinceOf(period) }));
  const records = usage.data?.toReversed() ?? [];
  return (
    <Page title="Usage" actions={can("operator") && own.data && <QuotaButton project={own.data} />}>
      <Await loaded={own}>
        {({ usage: used, quota }) => (
          <div className="cards">
            {QUOTAS.map(({ field, title, isSize }) => (
              <Meter
                key={field}
                name={title}
                used={used[field]}
                limit={quota[field]}
                format={isSize ? formatMib : formatCount}
              />
            ))}
          </div>
        )}
      </Await>
      <Section
        title="By sandbox"
        actions={
          <button type="button" disabled={records.length === 0} onClick={() => exportCsv(records)}>
            Export CSV
          </button>
        }
      >
        <div className="filters">
          <Select
            label="Active in"
            options={PERIODS}
            value={period}
            onChange={(event) => setPeriod(event.target.value)}
          />
          <p className="muted">Each figure is for the sandbox's whole life, and can be a minute behind.</p>
        </div>
        <Await loaded={usage}>
          {() => (
            <Table
              label="Usage by sandbox"
              rows={records}
              keyOf={(record) => record.sandbox}
              columns={{
                Sandbox: ({ sandbox, name, removed_at }) =>
                  removed_at === null ? (
                    <Link className="name" href={href(path`/sandboxes/${sandbox}`)}>
                      {visible(name ?? sandbox)}
                    </Link>
                  ) : (
                    <>
                      {visible(name ?? sandbox)} <span className="muted">(removed)</span>
                    </>
                  ),
                Labels: (record) => <Labels labels={record.labels} />,
                "Ran for": (record) => formatDuration(record.guest_ms),
                CPU: (record) => formatDuration(record.cpu_ms),
                Sent: (record) => formatBytes(record.sent_bytes),
                Received: (record) => formatBytes(record.received_bytes),
                Tokens: (record) => formatCount(totalTokens(record.tokens)),
              }}
              empty={
                <Empty title="No usage in this period" command="airlock run -- uname -a">
                  Each sandbox that runs leaves a record here, which outlives it.
                </Empty>
              }
            />
          )}
        </Await>
      </Section>
    </Page>
  );
}
