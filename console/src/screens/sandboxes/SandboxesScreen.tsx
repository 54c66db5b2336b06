import { type ReactNode, useDeferredValue, useMemo } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { countOf, formatCount, formatMib } from "../../lib/format";
import { Link, useParameter } from "../../lib/router";
import { labelTexts, matches, nameOf } from "../../lib/text";
import { Badge, Empty, Labels, Page, Problem, Spinner, Tabs, When } from "../../ui/basics";
import { Input, Select } from "../../ui/forms";
import { Table } from "../../ui/Table";
import { CreateButton } from "./CreateButton";
import { FamilyTrees } from "./FamilyTrees";
import { LifecycleButtons } from "./LifecycleButtons";
import { type SandboxRow, useSandboxes } from "./useSandboxes";

const STATES = [["", "Any"], "running", "paused", "suspended", "dead"] as const;

function searchText(row: SandboxRow): string {
  return [row.id, row.name, row.template, row.host, ...labelTexts(row.labels)].join(" ");
}

function SandboxTable({ rows }: { rows: SandboxRow[] }): ReactNode {
  const { href, can } = useAccess();
  return (
    <Table
      label="Sandboxes"
      rows={rows}
      first={50}
      keyOf={(row) => row.id}
      columns={{
        Name: (row) => (
          <Link className="name" href={href(path`/sandboxes/${row.id}`)}>
            {nameOf(row)}
          </Link>
        ),
        State: (row) => <Badge>{row.state}</Badge>,
        Template: (row) => row.template,
        Size: (row) => <span className="together">{`${countOf(row.cpus, "CPU")}, ${formatMib(row.memory_mib)}`}</span>,
        Host: rows.some((row) => row.host !== null) && ((row) => row.host),
        Labels: (row) => <Labels labels={row.labels} />,
        Created: (row) => <When time={row.created_at} />,
      }}
      actions={can("use") && ((row) => <LifecycleButtons sandbox={row} />)}
      empty={<Empty title="No sandbox matches">Try fewer words, or another state.</Empty>}
    />
  );
}

export function SandboxesScreen(): ReactNode {
  const { href, can } = useAccess();
  const { rows, isComplete, error } = useSandboxes();
  const [search, setSearch] = useParameter("search");
  const [state, setState] = useParameter("state");
  const [template, setTemplate] = useParameter("template");
  const [view] = useParameter("view");
  const words = useDeferredValue(search);
  const templates = useMemo(() => [...new Set(rows?.map((row) => row.template))].sort(), [rows]);
  const found = useMemo(
    () =>
      (rows ?? []).filter(
        (row) =>
          (!state || row.state === state) &&
          (!template || row.template === template) &&
          (!words || matches(searchText(row), words)),
      ),
    [rows, state, template, words],
  );

  const content = (): ReactNode => {
    if (rows === undefined) return !error && <Spinner />;
    if (view === "tree") return <FamilyTrees sandboxes={rows} around={found.length < rows.length ? found : null} />;
    if (rows.length > 0) return <SandboxTable rows={found} />;
    return (
      <Empty title="No sandboxes yet" command="airlock agent claude">
        Create one here, or run a coding agent from the folder of a repository:
      </Empty>
    );
  };
  return (
    <Page title="Sandboxes" actions={can("use") && <CreateButton />}>
      <Tabs
        label="Views"
        tabs={[
          { title: "List", href: href("/sandboxes"), isCurrent: view !== "tree" },
          { title: "Forks and snapshots", href: href("/sandboxes?view=tree"), isCurrent: view === "tree" },
        ]}
      />
      <Problem error={error} />
      {rows !== undefined && rows.length > 0 && (
        <div className="filters" role="search">
          <Input
            label="Search"
            type="search"
            placeholder="Name, id, label or host"
            value={search}
            onChange={(event) => setSearch(event.target.value)}
          />
          <Select label="State" options={STATES} value={state} onChange={(event) => setState(event.target.value)} />
          <Select
            label="Template"
            options={[["", "Any"], ...templates]}
            value={template}
            onChange={(event) => setTemplate(event.target.value)}
          />
          <p className="muted" role="status">
            {found.length < rows.length && `${formatCount(found.length)} of `}
            {countOf(rows.length, "sandbox", "sandboxes")}
            {!isComplete && " so far"}
          </p>
        </div>
      )}
      {content()}
    </Page>
  );
}
