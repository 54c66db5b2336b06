import { type ReactNode, useEffect, useRef, useState } from "react";

import { useAccess } from "../../api/access";
import { linesOf, path } from "../../api/client";
import { throttled, useGet, useList } from "../../api/hooks";
import type { Build, BuildDetail, BuildTemplate, ImportTemplate, Template, TemplateEvent } from "../../api/types";
import { formatBytes, formatDuration } from "../../lib/format";
import { Link } from "../../lib/router";
import { bytesOfBase64, visible } from "../../lib/text";
import { DialogButton, RemoveButton } from "../../ui/actions";
import { Await, Badge, Code, Empty, Facts, Page, Section, When } from "../../ui/basics";
import { type Form, Input, TextArea } from "../../ui/forms";
import { appendToLog, Log } from "../../ui/Log";
import { Table } from "../../ui/Table";

interface MakeProps {
  label: string;
  verb: string;
  target: string;
  requestOf: (form: Form) => BuildTemplate | ImportTemplate;
  children: ReactNode;
}

function OnUnmount({ call }: { call: () => void }): ReactNode {
  useEffect(() => call, [call]);
  return null;
}

/** Shows the log as it comes. Closing the dialog cancels the work. */
function MakeButton({ label, verb, target, requestOf, children }: MakeProps): ReactNode {
  const { api } = useAccess();
  const [log, setLog] = useState<string>();
  const running = useRef<AbortController>(null);
  const [cancel] = useState(() => (): void => {
    running.current?.abort();
    setLog(undefined);
  });
  const make = async (form: Form): Promise<ReactNode> => {
    running.current = new AbortController();
    const { signal } = running.current;
    const decoder = new TextDecoder();
    let text = "";
    const redraw = throttled(() => setLog(text), 200, signal);
    const response = await api.request("POST", target, { json: { ...requestOf(form), mode: "stream" }, signal });
    for await (const events of linesOf<TemplateEvent>(response)) {
      for (const event of events) {
        if (event.template)
          return (
            <>
              <p>
                The template <Code>{event.template.name}</Code> is ready.
              </p>
              <Log label="Log">{text}</Log>
            </>
          );
        const more =
          event.base64 === undefined
            ? `${event.type === "step" ? "==> " : ""}${event.text}\n`
            : decoder.decode(bytesOfBase64(event.base64), { stream: true });
        text = appendToLog(text, more);
      }
      redraw();
    }
    throw new Error("The daemon stopped before the end. Try again.");
  };
  return (
    <DialogButton label={label} title={label} verb={verb} onSubmit={make}>
      {children}
      {log !== undefined && <Log label="Log">{log}</Log>}
      <OnUnmount call={cancel} />
    </DialogButton>
  );
}

function MakeButtons(): ReactNode {
  return (
    <>
      <MakeButton
        label="Import an image"
        verb="Import"
        target="/v1/templates/import"
        requestOf={(form) => ({ source: form.text("source") ?? "", name: form.text("name") })}
      >
        <Input
          label="Image"
          name="source"
          placeholder="python:3.13"
          required
          hint="Closing this dialog cancels the import."
        />
        <Input
          label="Template's name"
          name="name"
          placeholder="The image's name"
          hint="A template that has this name already is replaced."
        />
      </MakeButton>
      <MakeButton
        label="Build a template"
        verb="Build"
        target="/v1/templates/build"
        requestOf={(form) => ({
          name: form.text("name"),
          dockerfile: form.exact("dockerfile"),
          policy: { allow: form.lines("allow") },
        })}
      >
        <Input label="Template's name" name="name" required hint="A template that has this name already is replaced." />
        <TextArea
          label="Dockerfile"
          name="dockerfile"
          rows={6}
          defaultValue={"FROM base\n"}
          required
          hint="To COPY files of your own, use airlock template build. Closing this dialog cancels the build."
        />
        <TextArea
          label="Allow"
          name="allow"
          rows={2}
          placeholder="@apt"
          hint="What the RUN steps may reach, with one rule on each line."
        />
      </MakeButton>
    </>
  );
}

function BuildResult({ build }: { build: Build }): ReactNode {
  return <Badge>{build.succeeded ? "succeeded" : "failed"}</Badge>;
}

function durationOf(build: Build): string {
  return formatDuration(Date.parse(build.ended_at) - Date.parse(build.started_at));
}

export function TemplatesScreen(): ReactNode {
  const { href, can } = useAccess();
  const templates = useList<Template>("/v1/templates", 5000);
  const builds = useList<Build>("/v1/builds", 5000);
  return (
    <Page title="Templates" actions={can("use") && <MakeButtons />}>
      <Await loaded={templates}>
        {(rows) => (
          <Table
            label="Templates"
            rows={rows}
            keyOf={(template) => template.name}
            columns={{
              Name: (template) => <span className="name">{visible(template.name)}</span>,
              From: ({ name, source }) =>
                source === null ? name === "base" ? "airlock setup" : "A Dockerfile" : <Code>{source}</Code>,
              Size: (template) => formatBytes(template.image_bytes),
              Made: (template) => <When time={template.created_at} />,
            }}
            actions={
              can("use") &&
              (({ name }) =>
                name !== "base" && (
                  <RemoveButton subject={`the template ${name}`} target={path`/v1/templates/${name}`}>
                    No new sandbox can start from it. Its sandboxes and snapshots stay.
                  </RemoveButton>
                ))
            }
            empty={
              <Empty title="No templates" command="airlock setup">
                This command makes the template base:
              </Empty>
            }
          />
        )}
      </Await>
      <Section title="Builds and imports">
        <Await loaded={builds}>
          {(rows) => (
            <Table
              label="Builds and imports"
              rows={rows.toReversed()}
              keyOf={(build) => build.id}
              columns={{
                Template: (build) => <span className="name">{visible(build.template)}</span>,
                Result: (build) => <BuildResult build={build} />,
                By: (build) => build.actor,
                Took: durationOf,
                Ended: (build) => <When time={build.ended_at} />,
              }}
              actions={
                can("use") &&
                ((build) => (
                  <Link className="button" href={href(path`/templates/${build.id}`)}>
                    Log
                  </Link>
                ))
              }
              empty={
                <Empty title="No builds yet" command="airlock template build . --tag my-tools">
                  The log of each build and import is kept here, also if it has failed.
                </Empty>
              }
            />
          )}
        </Await>
      </Section>
    </Page>
  );
}

export function BuildScreen({ id }: { id: string }): ReactNode {
  const loaded = useGet<BuildDetail>(path`/v1/builds/${id}`);
  return (
    <Page
      title={loaded.data ? `Build of ${loaded.data.template}` : "Build"}
      beside={loaded.data && <BuildResult build={loaded.data} />}
    >
      <Await loaded={loaded}>
        {(build) => (
          <>
            <div className="card">
              <Facts
                facts={{
                  Image: build.source,
                  By: build.actor,
                  Took: durationOf(build),
                  Ended: <When time={build.ended_at} />,
                }}
              />
            </div>
            <Log label="Log">{build.log}</Log>
          </>
        )}
      </Await>
    </Page>
  );
}
