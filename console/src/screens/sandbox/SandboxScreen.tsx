import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { hasCode, path } from "../../api/client";
import { useGet } from "../../api/hooks";
import type { SandboxDetail } from "../../api/types";
import { Link, navigate } from "../../lib/router";
import { nameOf } from "../../lib/text";
import { Badge, Empty, Page, Problem, Spinner, Tabs } from "../../ui/basics";
import { NetworkTab } from "../network/NetworkTab";
import { PolicyTab } from "../network/PolicyTab";
import { LifecycleButtons } from "../sandboxes/LifecycleButtons";
import { ChangesTab } from "./ChangesTab";
import { CommandsTab } from "./CommandsTab";
import { FilesTab } from "./FilesTab";
import { OverviewTab } from "./OverviewTab";
import { PreviewsTab } from "./PreviewsTab";
import { SnapshotsTab } from "./SnapshotsTab";
import { TerminalTab } from "./TerminalTab";

export function SandboxScreen({ id, rest: [tabName = "", command] }: { id: string; rest: string[] }): ReactNode {
  const { href, can } = useAccess();
  const { data: sandbox, error } = useGet<SandboxDetail>(path`/v1/sandboxes/${id}`, 2000);
  if (sandbox === undefined) {
    return (
      <Page title={id}>
        {hasCode(error, "sandbox_not_found") ? (
          <Empty title="There is no such sandbox">
            If it was removed, <Link href={href(path`/audit?period=all&search=${id}`)}>the audit log</Link> still says
            what it did.
          </Empty>
        ) : error ? (
          <Problem error={error} />
        ) : (
          <Spinner />
        )}
      </Page>
    );
  }

  // A tab that reaches into the guest would wake it, and looking must not undo a pause.
  const tabs = [
    { name: "", title: "Overview", content: <OverviewTab sandbox={sandbox} /> },
    { name: "network", title: "Network", content: <NetworkTab sandbox={sandbox} /> },
    { name: "policy", title: "Policy", content: <PolicyTab id={sandbox.id} /> },
    {
      name: "terminal",
      title: "Terminal",
      needsGuest: true,
      content: <TerminalTab id={sandbox.id} command={command} />,
    },
    {
      name: "commands",
      title: "Commands",
      needsGuest: true,
      content: <CommandsTab id={sandbox.id} command={command} />,
    },
    { name: "files", title: "Files", needsGuest: true, content: <FilesTab sandbox={sandbox} /> },
    { name: "changes", title: "Changes", needsGuest: true, content: <ChangesTab sandbox={sandbox} /> },
    { name: "previews", title: "Previews", content: <PreviewsTab sandbox={sandbox} /> },
    { name: "snapshots", title: "Snapshots", content: <SnapshotsTab id={sandbox.id} /> },
  ].filter((each) => !each.needsGuest || can("use"));
  const tab = tabs.find((each) => each.name === tabName);
  const content = (): ReactNode => {
    if (tab === undefined) return <Empty title="There is no such page for your role">Choose one of the tabs.</Empty>;
    if (!tab.needsGuest || sandbox.state === "running") return tab.content;
    return (
      <Empty title={`The sandbox is ${sandbox.state}`}>
        {sandbox.state === "dead"
          ? "Its overview says why."
          : "This tab needs the sandbox to run. Resume it with the button above."}
      </Empty>
    );
  };
  return (
    <Page
      title={nameOf(sandbox)}
      beside={<Badge>{sandbox.state}</Badge>}
      actions={can("use") && <LifecycleButtons sandbox={sandbox} onRemoved={() => navigate(href("/sandboxes"))} />}
    >
      <Tabs
        label="Sandbox"
        tabs={tabs.map(({ name, title }) => ({
          title,
          href: href(path`/sandboxes/${id}/${name}`),
          isCurrent: name === tabName,
        }))}
      />
      {content()}
    </Page>
  );
}
