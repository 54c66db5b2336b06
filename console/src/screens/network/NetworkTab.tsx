import { type ReactNode, useCallback, useState } from "react";

import { useAccess } from "../../api/access";
import { linesOf, path, withQuery } from "../../api/client";
import { throttled, useFollow } from "../../api/hooks";
import type { AuditRecord, SandboxDetail } from "../../api/types";
import { countOf, formatCount } from "../../lib/format";
import { useParameter } from "../../lib/router";
import { matches, visible } from "../../lib/text";
import { Badge, Code, CodeList, Empty, Problem, Spinner, When } from "../../ui/basics";
import { Checkbox, Input, PERIODS, Select, sinceOf } from "../../ui/forms";
import { Table } from "../../ui/Table";
import { Remedy } from "./Remedy";
import { type Entry, type HostTraffic, Traffic, withoutCliAdvice } from "./traffic";

const HOSTS_AT_ONCE = 20;
const OPEN_HOSTS = 6;

function RequestLine({ record }: { record: AuditRecord }): ReactNode {
  const refs = record.refs?.map((each) => ` ${each.ref}`).join("") ?? "";
  return (
    <span className="mono clipped">
      {visible(
        record.kind === "request"
          ? `${record.method} ${record.path}${refs}`
          : `${record.protocol || "connection"} to port ${record.port}`,
      )}
    </span>
  );
}

function Refusal({ id, entry: { record, count } }: { id: string; entry: Entry }): ReactNode {
  const reason = withoutCliAdvice(record.reason);
  return (
    <li>
      <div>
        <RequestLine record={record} />
        <span className="muted">
          Refused {count > 1 && `${formatCount(count)} times, last `}
          <When time={record.time} />: {visible(reason)}
        </span>
      </div>
      <div className="remedy">
        <Remedy id={id} record={record} />
      </div>
    </li>
  );
}

function HostPanel({
  id,
  traffic,
  startsOpen,
  onlyRefused,
}: {
  id: string;
  traffic: HostTraffic;
  startsOpen: boolean;
  onlyRefused: boolean;
}): ReactNode {
  const [isOpen, setOpen] = useState(startsOpen);
  const [most, setMost] = useState(5);
  const { host, refusals } = traffic;
  return (
    <details className="panel host" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span className="mono name">{visible(host) || "(no host)"}</span>
        {(["denied", "failed", "allowed"] as const).map(
          (verdict) =>
            traffic[verdict] > 0 && (
              <Badge key={verdict} like={verdict}>{`${formatCount(traffic[verdict])} ${verdict}`}</Badge>
            ),
        )}
        <span className="muted">
          <When time={traffic.lastTime} />
        </span>
      </summary>
      {isOpen && refusals.length > 0 && (
        <ul className="refusals">
          {refusals.slice(0, most).map((entry) => (
            <Refusal key={entry.key} id={id} entry={entry} />
          ))}
        </ul>
      )}
      {isOpen && refusals.length > most && (
        <button type="button" className="more" onClick={() => setMost(most + 20)}>
          Show more ({countOf(refusals.length - most, "refusal")} left)
        </button>
      )}
      {isOpen && !onlyRefused && (
        <Table
          label={`Latest requests to ${visible(host)}`}
          rows={traffic.latest}
          first={8}
          keyOf={(entry) => entry.key}
          columns={{
            Request: ({ record }) => <RequestLine record={record} />,
            Verdict: ({ record }) => (
              <>
                <Badge>{record.verdict}</Badge> {record.status > 0 && record.status} {visible(record.reason)}
              </>
            ),
            Rule: ({ record }) => record.rule && <Code>{record.rule}</Code>,
            Secret: ({ record }) => <CodeList items={record.secrets} none="" />,
            Count: ({ count }) => formatCount(count),
            Last: ({ record }) => <When time={record.time} />,
          }}
        />
      )}
    </details>
  );
}

export function NetworkTab({ sandbox: { id } }: { sandbox: SandboxDetail }): ReactNode {
  const { api } = useAccess();
  const [period, setPeriod] = useParameter("period", "1h");
  const [search, setSearch] = useParameter("host");
  const [refused, setRefused] = useParameter("refused");
  const [hosts, setHosts] = useState<HostTraffic[]>();
  const [leftOut, setLeftOut] = useState(0);
  const [most, setMost] = useState(HOSTS_AT_ONCE);
  const follow = useCallback(
    async (signal: AbortSignal) => {
      const traffic = new Traffic();
      const draw = (): void => {
        setHosts(traffic.hosts());
        setLeftOut(traffic.leftOut);
      };
      const redraw = throttled(draw, 500, signal);
      const target = withQuery(path`/v1/sandboxes/${id}/audit`, { follow: true, limit: 1000, since: sinceOf(period) });
      const response = await api.request("GET", target, { signal });
      // An empty log sends nothing, and a full one should not look empty for a moment.
      setTimeout(redraw, 200);
      for await (const records of linesOf<AuditRecord>(response)) {
        for (const record of records) traffic.add(record);
        redraw();
      }
    },
    [api, id, period],
  );
  const error = useFollow(follow);
  const found = hosts?.filter((each) => matches(each.host, search) && (!refused || each.denied > 0));
  return (
    <>
      <div className="filters" role="search">
        <Input label="Host" type="search" value={search} onChange={(event) => setSearch(event.target.value)} />
        <Select label="Period" options={PERIODS} value={period} onChange={(event) => setPeriod(event.target.value)} />
        <Checkbox
          label="Only refusals"
          checked={refused !== ""}
          onChange={(event) => setRefused(event.target.checked ? "true" : "")}
        />
      </div>
      <Problem error={error} />
      {leftOut > 0 && (
        <p className="notice warning">
          There are too many hosts to show, so {countOf(leftOut, "request")} can be found only in the audit log.
        </p>
      )}
      {found === undefined && !error && <Spinner />}
      {found?.length === 0 && (
        <Empty title="No such requests in this period" command={`airlock exec ${id} -- curl https://example.com`}>
          Each request shows here as the sandbox makes it, with the rule that decided.
        </Empty>
      )}
      {found?.slice(0, most).map((traffic, index) => (
        <HostPanel
          key={traffic.host}
          id={id}
          traffic={traffic}
          startsOpen={index < OPEN_HOSTS}
          onlyRefused={refused !== ""}
        />
      ))}
      {found !== undefined && found.length > most && (
        <button type="button" onClick={() => setMost(most + HOSTS_AT_ONCE)}>
          Show more ({countOf(found.length - most, "host")} left)
        </button>
      )}
    </>
  );
}
