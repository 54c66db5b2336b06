import { memo, type ReactNode, useCallback, useState } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList, useLoad } from "../../api/hooks";
import type { FileChange, SandboxDetail } from "../../api/types";
import { countOf } from "../../lib/format";
import { Link, useParameter } from "../../lib/router";
import { visible, visibleLines } from "../../lib/text";
import { submitting } from "../../ui/actions";
import { Await, Badge, Code, Empty, Section } from "../../ui/basics";
import { Input } from "../../ui/forms";
import { Table } from "../../ui/Table";
import { type FilePatch, type Patch, readPatch } from "./repository";

const MOST_FILES = 500;
const MOST_LINES = 5000;
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "deleted", "@": "hunk" };

function FileDiff({ file, startsOpen }: { file: FilePatch; startsOpen: boolean }): ReactNode {
  const [isOpen, setOpen] = useState(startsOpen);
  const count = (mark: string): number => file.lines.filter((line) => line.startsWith(mark)).length;
  const left = file.lines.length - MOST_LINES;
  const lines = [
    ...file.remarks,
    ...file.lines.slice(0, MOST_LINES),
    ...(left > 0 ? [`@@ ${countOf(left, "more line")} left out`] : []),
  ];
  return (
    <details className="panel diff" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span className="mono name">{visible(file.name)}</span>
        <Badge like="added">{`+${count("+")}`}</Badge>
        <Badge like="deleted">{`−${count("-")}`}</Badge>
      </summary>
      {isOpen && (
        <pre>
          {lines.map((line, index) => (
            <span key={index} className={index < file.remarks.length ? "hunk" : LINE_KINDS[line.charAt(0)]}>
              {visibleLines(`${line}\n`)}
            </span>
          ))}
        </pre>
      )}
    </details>
  );
}

const PatchView = memo(function PatchView({ patch }: { patch: Patch | null }): ReactNode {
  if (patch === null)
    return (
      <Empty title="This folder is in no git repository" command="airlock create --repo .">
        Name another folder above. This command gives a new sandbox your repository:
      </Empty>
    );
  if (patch.files.length === 0) return <Empty title="The repository has not changed" />;
  return (
    <>
      {(!patch.isWhole || patch.files.length > MOST_FILES) && (
        <p className="notice warning">
          The diff is too long to show whole. <code>airlock pull</code> brings all of it back as a branch.
        </p>
      )}
      {patch.files.slice(0, MOST_FILES).map((file, index) => (
        <FileDiff key={`${index} ${file.name}`} file={file} startsOpen={index < 20 && file.lines.length < 400} />
      ))}
    </>
  );
});

function AllChanges({ id }: { id: string }): ReactNode {
  const { href } = useAccess();
  return (
    <Await loaded={useList<FileChange>(path`/v1/sandboxes/${id}/diff`)}>
      {(changes) => (
        <Table
          label="Changed files"
          rows={changes}
          keyOf={(_, index) => index}
          columns={{
            Path: ({ path: place, type, change }) =>
              change === "deleted" || type === "other" ? (
                <Code>{place}</Code>
              ) : (
                <Link href={href(path`/sandboxes/${id}/files?${type}=${place}`)}>
                  <Code>{place}</Code>
                </Link>
              ),
            Change: (each) => <Badge>{each.change}</Badge>,
          }}
          empty={<Empty title="No file differs from the template" />}
        />
      )}
    </Await>
  );
}

export function ChangesTab({ sandbox: { id, workdir } }: { sandbox: SandboxDetail }): ReactNode {
  const { api } = useAccess();
  const [folder, setFolder] = useParameter("folder", workdir || "/workspace");
  const [all, setAll] = useParameter("all");
  const read = useCallback((signal: AbortSignal) => readPatch(api, id, folder, signal), [api, id, folder]);
  const patch = useLoad(read);
  const compare = (chosen: string): void => {
    setFolder(chosen);
    patch.reload();
  };
  return (
    <>
      <form className="filters" onSubmit={submitting((form) => compare(form.exact("folder")))}>
        <Input label="Repository" name="folder" className="mono" defaultValue={folder} required />
        <button>Compare</button>
      </form>
      <Await loaded={patch}>{(data) => <PatchView patch={data} />}</Await>
      <Section
        title="All files that differ from the template"
        actions={
          !all && (
            <button type="button" onClick={() => setAll("true")}>
              List them
            </button>
          )
        }
      >
        {all && <AllChanges id={id} />}
        <p className="muted">
          The guest itself reports what has changed, so an agent with root could hide something from this page.
        </p>
      </Section>
    </>
  );
}
