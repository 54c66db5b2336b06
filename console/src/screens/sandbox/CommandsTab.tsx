import { type ReactNode, useCallback, useState } from "react";

import { useAccess } from "../../api/access";
import { linesOf, path } from "../../api/client";
import { throttled, useFollow, useLoad } from "../../api/hooks";
import type { AuditRecord, Command, Exec } from "../../api/types";
import { Link, navigate } from "../../lib/router";
import { commandLine } from "../../lib/text";
import { DialogButton, submitting, useAction } from "../../ui/actions";
import { Await, Badge, Code, Empty, Problem, Section, When } from "../../ui/basics";
import { type Form, Input } from "../../ui/forms";
import { appendToLog, Log } from "../../ui/Log";
import { Table } from "../../ui/Table";
import { OutputReader } from "./output";

function Result({ command }: { command: Command }): ReactNode {
  if (command.state === "running") return <Badge>running</Badge>;
  const cause = command.timed_out ? "timed out" : command.oom_killed ? "out of memory" : command.signal;
  return <Badge like={command.exit_code === 0 ? "done" : "failed"}>{cause ?? `exit ${command.exit_code}`}</Badge>;
}

function Output({ id, command, onExit }: { id: string; command: string; onExit: () => void }): ReactNode {
  const { api } = useAccess();
  const [text, setText] = useState("");
  const follow = useCallback(
    async (signal: AbortSignal) => {
      const decoder = new TextDecoder();
      let log = "";
      const redraw = throttled(() => setText(log), 200, signal);
      for await (const piece of new OutputReader(api, id, command).read(signal)) {
        if (piece.type !== "bytes") continue;
        log = appendToLog(log, decoder.decode(piece.bytes, { stream: true }));
        redraw();
      }
      onExit();
    },
    [api, id, command, onExit],
  );
  return (
    <>
      <Problem error={useFollow(follow)} />
      <Log label="Output">{text}</Log>
    </>
  );
}

export function CommandsTab({ id, command }: { id: string; command?: string }): ReactNode {
  const { api, href } = useAccess();
  const list = useCallback(
    async (signal: AbortSignal) => {
      return (await api.list<Command>(path`/v1/sandboxes/${id}/commands`, signal)).reverse();
    },
    [api, id],
  );
  const commands = useLoad(list);
  const { reload } = commands;
  // Polling the guest would keep the sandbox from ever being idle, so the audit log says when to look again.
  const watch = useCallback(
    async (signal: AbortSignal) => {
      const response = await api.request("GET", path`/v1/sandboxes/${id}/audit?follow=true&since=2s`, { signal });
      const refresh = throttled(reload, 1000, signal);
      refresh();
      for await (const records of linesOf<AuditRecord>(response)) {
        if (!records.some((record) => record.kind === "command" && ["exec", "exit"].includes(record.action))) continue;
        // A command is recorded just before it starts.
        setTimeout(refresh, 300);
      }
    },
    [api, id, reload],
  );
  useFollow(watch);

  const action = useAction();
  const run = async (form: Form): Promise<void> => {
    const request: Exec = { argv: ["/bin/sh", "-c", form.exact("line")], mode: "detach" };
    const started = await api.send<Command>("POST", path`/v1/sandboxes/${id}/exec`, request);
    navigate(href(path`/sandboxes/${id}/commands/${started.id}`));
  };
  const chosen = commands.data?.find((each) => each.id === command);
  return (
    <>
      <form className="filters" onSubmit={submitting((form) => action.run(() => run(form)))}>
        <Input label="Run a command" name="line" className="mono" placeholder="ls -l" required />
        <button className="primary" aria-busy={action.isBusy}>
          Run
        </button>
      </form>
      <Problem error={action.error} />
      {command !== undefined && (
        <Section title="Output" actions={chosen && <Result command={chosen} />}>
          {chosen && (
            <p>
              <Code>{commandLine(chosen.argv)}</Code>
            </p>
          )}
          <Output key={command} id={id} command={command} onExit={reload} />
        </Section>
      )}
      <Await loaded={commands}>
        {(rows) => (
          <Table
            label="Commands"
            rows={rows}
            keyOf={(each) => each.id}
            columns={{
              Command: (each) => (
                <Link
                  className="clipped command"
                  href={href(path`/sandboxes/${id}/${each.tty ? "terminal" : "commands"}/${each.id}`)}
                >
                  <Code>{commandLine(each.argv)}</Code>
                </Link>
              ),
              Result: (each) => <Result command={each} />,
              User: (each) => each.user,
              Started: (each) => <When time={each.started_at} />,
            }}
            actions={(each) =>
              each.state === "running" && (
                <DialogButton
                  label="Kill"
                  className="risky"
                  title="Kill this command?"
                  verb="Kill"
                  destroys
                  onSubmit={() => api.send("POST", path`/v1/sandboxes/${id}/commands/${each.id}/signal`)}
                >
                  <p>
                    <Code>{commandLine(each.argv)}</Code> ends at once, with all that it has started.
                  </p>
                </DialogButton>
              )
            }
            empty={
              <Empty title="No command has run yet" command={`airlock exec ${id} -- uname -a`}>
                Run one above, or from the CLI:
              </Empty>
            }
          />
        )}
      </Await>
    </>
  );
}
