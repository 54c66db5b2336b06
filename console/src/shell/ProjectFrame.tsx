// The navigation, and the screen that the URL names.
import { type ReactNode, useEffect, useRef } from "react";

import { type Role, useAccess } from "../api/access";
import { HEARTBEAT, type Page as ListPage, path } from "../api/client";
import { useGet, useList } from "../api/hooks";
import type { Approval, Project, Session } from "../api/types";
import { Link, navigate, usePathParts } from "../lib/router";
import { useStore } from "../lib/store";
import { visible } from "../lib/text";
import { ApprovalsScreen } from "../screens/approvals/ApprovalsScreen";
import { HostsScreen } from "../screens/operator/HostsScreen";
import { KeysScreen } from "../screens/operator/KeysScreen";
import { ProjectsScreen } from "../screens/operator/ProjectsScreen";
import { AuditScreen } from "../screens/project/AuditScreen";
import { SecretsScreen } from "../screens/project/SecretsScreen";
import { BuildScreen, TemplatesScreen } from "../screens/project/TemplatesScreen";
import { UsageScreen } from "../screens/project/UsageScreen";
import { VolumesScreen } from "../screens/project/VolumesScreen";
import { SandboxScreen } from "../screens/sandbox/SandboxScreen";
import { SandboxesScreen } from "../screens/sandboxes/SandboxesScreen";
import { ActionButton } from "../ui/actions";
import { Empty, Page, keepInView } from "../ui/basics";
import { Select } from "../ui/forms";
import { ErrorBoundary } from "./ErrorBoundary";
import { signOut } from "./session";
import { chooseTheme, theme } from "./theme";

interface View {
  name: string;
  title: string;
  least: Role;
  screen: ReactNode;
}

function Account({ session }: { session: Session }): ReactNode {
  const { role } = useAccess();
  return (
    <footer className="account">
      <Select
        label="Theme"
        value={useStore(theme)}
        options={["system", "light", "dark"]}
        onChange={(event) => chooseTheme(event.target.value)}
      />
      <p>
        <strong>{visible(session.actor)}</strong>
        <span className="muted">Role: {role}</span>
      </p>
      <ActionButton onClick={signOut}>Sign out</ActionButton>
    </footer>
  );
}

export function ProjectFrame({ session }: { session: Session }): ReactNode {
  const { project, can, href } = useAccess();
  const [, viewName, id, ...rest] = usePathParts();
  // Every screen shows how many wait. The same call also finds out that the daemon is away, or the session over.
  const approvals = useGet<ListPage<Approval>>(HEARTBEAT, 2000);
  const allProjects = useList<Project>(can("operator") ? "/v1/projects" : null).data?.map((each) => each.name);
  const projects = new Set([...(allProjects ?? session.roles.map((held) => held.project)), project]);

  const views: View[] = [
    {
      name: "sandboxes",
      title: "Sandboxes",
      least: "read",
      screen: id === undefined ? <SandboxesScreen /> : <SandboxScreen key={id} id={id} rest={rest} />,
    },
    {
      name: "approvals",
      title: "Approvals",
      least: "read",
      screen: <ApprovalsScreen key={id} latest={approvals} id={id} />,
    },
    { name: "audit", title: "Audit log", least: "read", screen: <AuditScreen /> },
    { name: "secrets", title: "Secrets", least: "read", screen: <SecretsScreen /> },
    {
      name: "templates",
      title: "Templates",
      least: "read",
      screen: id === undefined ? <TemplatesScreen /> : <BuildScreen id={id} />,
    },
    { name: "volumes", title: "Volumes", least: "read", screen: <VolumesScreen /> },
    { name: "usage", title: "Usage", least: "read", screen: <UsageScreen /> },
    { name: "keys", title: "Keys", least: "operator", screen: <KeysScreen /> },
    { name: "projects", title: "Projects", least: "operator", screen: <ProjectsScreen /> },
    { name: "hosts", title: "Hosts", least: "operator", screen: <HostsScreen /> },
  ];
  const allowed = views.filter((each) => can(each.least));
  const view = allowed.find((each) => each.name === viewName);
  const waiting = approvals.data?.items.length ?? 0;

  // A link that was followed may be gone, and the keyboard's focus with it.
  const main = useRef<HTMLElement>(null);
  const focusMain = (): void => main.current?.focus({ preventScroll: true });
  const place = `${viewName}/${id}`;
  const lastPlace = useRef(place);
  useEffect(() => {
    if (lastPlace.current !== place) focusMain();
    lastPlace.current = place;
  }, [place]);

  return (
    <div className="frame">
      <header className="sidebar">
        <button type="button" className="skip" onClick={focusMain}>
          Skip to the content
        </button>
        <Link className="brand" href={href("/sandboxes")}>
          <img src="/console/-/icon.svg" alt="" width={28} height={28} /> Airlock
        </Link>
        <Select
          label="Project"
          value={project}
          options={[...projects]}
          onChange={(event) => navigate(path`/console/${event.target.value}/${viewName ?? ""}`)}
        />
        <nav aria-label="Main">
          {allowed.map(({ name, title }) => (
            <Link
              key={name}
              href={href(`/${name}`)}
              aria-current={name === viewName ? "page" : undefined}
              ref={name === viewName ? keepInView : undefined}
            >
              {title}
              {name === "approvals" && waiting > 0 && (
                <span className="count">
                  {waiting}
                  {approvals.data?.next && "+"}
                  <span className="unseen"> waiting</span>
                </span>
              )}
            </Link>
          ))}
        </nav>
      </header>
      <main ref={main} tabIndex={-1}>
        <ErrorBoundary key={viewName}>
          {view?.screen ?? (
            <Page title="Not found">
              <Empty title="There is no such page for your role">Choose one from the menu.</Empty>
            </Page>
          )}
        </ErrorBoundary>
      </main>
      <Account session={session} />
    </div>
  );
}
