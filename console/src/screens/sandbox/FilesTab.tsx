import { type ReactNode, useCallback, useRef, useState } from "react";

import { useAccess } from "../../api/access";
import { type Page, path } from "../../api/client";
import { useGet, useLoad } from "../../api/hooks";
import type { FolderEntry, SandboxDetail } from "../../api/types";
import { formatBytes } from "../../lib/format";
import { Link, navigate, useParameter } from "../../lib/router";
import { readUpTo, saveReply } from "../../lib/save";
import { visible } from "../../lib/text";
import { ActionButton, Dialog, showFailure, submitting, useAction } from "../../ui/actions";
import { Await, Block, CodeList, Empty, Section, When } from "../../ui/basics";
import { Input } from "../../ui/forms";
import { Table } from "../../ui/Table";

const LONGEST_SHOWN = 2 ** 18;

function lastName(place: string): string {
  return place.split("/").findLast(Boolean) ?? "root";
}

function parentOf(place: string): string {
  return place.replace(/\/?[^/]*\/*$/, "") || "/";
}

function DownloadButton({ id, place, isFolder }: { id: string; place: string; isFolder: boolean }): ReactNode {
  const { api } = useAccess();
  const download = async (): Promise<void> => {
    const response = await api.request("GET", path`/v1/sandboxes/${id}/${isFolder ? "archive" : "file"}?path=${place}`);
    await saveReply(lastName(place) + (isFolder ? ".tar" : ""), response);
  };
  return <ActionButton onClick={download}>Download</ActionButton>;
}

function UploadButton({ id, folder }: { id: string; folder: string }): ReactNode {
  const { api } = useAccess();
  const input = useRef<HTMLInputElement>(null);
  const { isBusy, run } = useAction();
  const [unconfirmed, setUnconfirmed] = useState<{ files: File[]; clashes: string[] }>();
  const upload = async (files: File[]): Promise<void> => {
    for (const file of files)
      await api.request("PUT", path`/v1/sandboxes/${id}/file?path=${`${folder}/${file.name}`}`, { body: file });
  };
  // The listing on the screen may be old, since the guest goes on working.
  const uploadIfNew = async (files: File[]): Promise<void> => {
    const { items } = await api.send<Page<FolderEntry>>("GET", path`/v1/sandboxes/${id}/folder?path=${folder}`);
    const clashes = items
      .map((entry) => lastName(entry.path))
      .filter((name) => files.some((file) => file.name === name));
    if (clashes.length > 0) setUnconfirmed({ files, clashes });
    else await upload(files);
  };
  const choose = (chooser: HTMLInputElement): void => {
    const files = [...(chooser.files ?? [])];
    chooser.value = "";
    run(() => uploadIfNew(files).catch(showFailure));
  };
  return (
    <>
      <input ref={input} type="file" multiple hidden onChange={(event) => choose(event.target)} />
      <button type="button" aria-busy={isBusy} aria-disabled={isBusy} onClick={() => isBusy || input.current?.click()}>
        Upload
      </button>
      {unconfirmed && (
        <Dialog
          title="Replace these files?"
          verb="Replace"
          destroys
          onSubmit={() => upload(unconfirmed.files)}
          onClose={() => setUnconfirmed(undefined)}
        >
          <CodeList items={unconfirmed.clashes} />
          <p>What they hold now is lost.</p>
        </Dialog>
      )}
    </>
  );
}

function FileView({ id, file }: { id: string; file: string }): ReactNode {
  const { api } = useAccess();
  const read = useCallback(
    async (signal: AbortSignal) => {
      const start = await readUpTo(
        await api.request("GET", path`/v1/sandboxes/${id}/file?path=${file}`, { signal }),
        LONGEST_SHOWN,
      );
      return { text: await start.slice(0, LONGEST_SHOWN).text(), isWhole: start.size <= LONGEST_SHOWN };
    },
    [api, id, file],
  );
  return (
    <Section title={lastName(file)} actions={<DownloadButton id={id} place={file} isFolder={false} />}>
      <Await loaded={useLoad(read)}>
        {({ text, isWhole }) =>
          text.includes("\0") ? (
            <Empty title="This file is not text">Download it to open it.</Empty>
          ) : (
            <>
              {!isWhole && <p className="notice warning">Only the first {formatBytes(LONGEST_SHOWN)} are shown.</p>}
              <Block label="The file's text">{text}</Block>
            </>
          )
        }
      </Await>
    </Section>
  );
}

export function FilesTab({ sandbox: { id, workdir } }: { sandbox: SandboxDetail }): ReactNode {
  const { href } = useAccess();
  const [file] = useParameter("file");
  const [folder] = useParameter("folder", file ? parentOf(file) : workdir || "/");
  const listing = useGet<Page<FolderEntry>>(file ? null : path`/v1/sandboxes/${id}/folder?path=${folder}`);
  const hrefOf = (kind: "file" | "folder", place: string): string =>
    href(path`/sandboxes/${id}/files?${kind}=${place}`);
  const inOrder = (a: FolderEntry, b: FolderEntry): number =>
    Number(b.type === "folder") - Number(a.type === "folder") || a.path.localeCompare(b.path);
  return (
    <>
      <div className="filters">
        <form className="filters" onSubmit={submitting((form) => navigate(hrefOf("folder", form.exact("folder"))))}>
          <Input key={folder} label="Folder" name="folder" className="mono" defaultValue={folder} required />
          <button>Open</button>
        </form>
        <div className="actions">
          {(file || folder !== "/") && (
            <Link className="button" href={hrefOf("folder", file ? folder : parentOf(folder))}>
              Up
            </Link>
          )}
          {listing.data && <UploadButton id={id} folder={folder} />}
        </div>
      </div>
      {file ? (
        <FileView id={id} file={file} />
      ) : (
        <Await loaded={listing}>
          {({ items }) => (
            <Table
              key={folder}
              label="Files"
              rows={items.toSorted(inOrder)}
              keyOf={(entry, index) => `${index} ${entry.path}`}
              columns={{
                Name: ({ type, path: place, link_target }) => (
                  <span className="mono">
                    {type === "other" ? (
                      visible(lastName(place))
                    ) : (
                      <Link href={hrefOf(type, place)}>
                        {visible(lastName(place)) + (type === "folder" ? "/" : "")}
                      </Link>
                    )}
                    {link_target !== null && <span className="muted"> → {visible(link_target)}</span>}
                  </span>
                ),
                Size: (entry) => entry.type === "file" && formatBytes(entry.size),
                Mode: (entry) => entry.mode,
                Changed: (entry) => <When time={entry.modified_at} />,
              }}
              actions={(entry) =>
                entry.type !== "other" && (
                  <DownloadButton id={id} place={entry.path} isFolder={entry.type === "folder"} />
                )
              }
              empty={
                <Empty title="This folder is empty" command={`airlock cp FILE ${id}:.`}>
                  Upload files here, or copy them in with the CLI:
                </Empty>
              }
            />
          )}
        </Await>
      )}
    </>
  );
}
