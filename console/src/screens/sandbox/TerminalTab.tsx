import { lazy, type ReactNode, Suspense } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { Command, Exec } from "../../api/types";
import { Link, navigate } from "../../lib/router";
import { commandLine } from "../../lib/text";
import { ActionButton } from "../../ui/actions";
import { Await, Code, Empty, Section, Spinner, When } from "../../ui/basics";
import { Table } from "../../ui/Table";

// The emulator is most of the console's code, and only this tab needs it.
const Terminal = lazy(() => import("./Terminal"));

const SHELL = ["/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -l'];

function OpenTerminals({ id }: { id: string }): ReactNode {
  const { href } = useAccess();
  return (
    <Await loaded={useList<Command>(path`/v1/sandboxes/${id}/commands?state=running`)}>
      {(commands) => (
        <Table
          label="Open terminals"
          rows={commands.filter((each) => each.tty)}
          keyOf={(each) => each.id}
          columns={{
            Command: (each) => (
              <Link href={href(path`/sandboxes/${id}/terminal/${each.id}`)}>
                <Code>{each.argv.join() === SHELL.join() ? "shell" : commandLine(each.argv)}</Code>
              </Link>
            ),
            User: (each) => each.user,
            Started: (each) => <When time={each.started_at} />,
          }}
          empty={
            <Empty title="No terminal is open" command={`airlock shell ${id}`}>
              A terminal goes on when you reload or leave this page. One that you open from the CLI shows here too:
            </Empty>
          }
        />
      )}
    </Await>
  );
}

export function TerminalTab({ id, command }: { id: string; command?: string }): ReactNode {
  const { api, href } = useAccess();
  const open = async (): Promise<void> => {
    const request: Exec = {
      argv: SHELL,
      mode: "detach",
      tty: { rows: 24, cols: 80 },
      term: "xterm-256color",
      open_stdin: true,
    };
    const started = await api.send<Command>("POST", path`/v1/sandboxes/${id}/exec`, request);
    navigate(href(path`/sandboxes/${id}/terminal/${started.id}`));
  };
  return (
    <Section
      title={command === undefined ? "Open terminals" : "Terminal"}
      actions={
        <ActionButton className={command === undefined ? "primary" : undefined} onClick={open}>
          New terminal
        </ActionButton>
      }
    >
      {command === undefined ? (
        <OpenTerminals id={id} />
      ) : (
        <Suspense fallback={<Spinner />}>
          <Terminal key={command} id={id} command={command} />
        </Suspense>
      )}
    </Section>
  );
}
