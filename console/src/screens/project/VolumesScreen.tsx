import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { CreateVolume, Volume } from "../../api/types";
import { formatMib } from "../../lib/format";
import { Link } from "../../lib/router";
import { DialogButton, RemoveButton } from "../../ui/actions";
import { Await, Empty, Labels, Page, Problem, When } from "../../ui/basics";
import { type Form, Input } from "../../ui/forms";
import { Table } from "../../ui/Table";

export function VolumesScreen(): ReactNode {
  const { api, href, can } = useAccess();
  const volumes = useList<Volume>("/v1/volumes", 5000);
  const create = async (form: Form, source?: string): Promise<void> => {
    const gib = form.number("size");
    const request: CreateVolume = { name: form.text("name") ?? "", size_mib: gib === null ? null : gib * 1024, source };
    await api.send("POST", "/v1/volumes", request);
  };
  return (
    <Page
      title="Volumes"
      actions={
        can("use") && (
          <DialogButton label="New volume" className="primary" title="New volume" verb="Create" onSubmit={create}>
            <Input label="Name" name="name" required />
            <Input
              label="Size (GiB)"
              name="size"
              type="number"
              min={1}
              placeholder="10"
              hint="The most that it can hold. This cannot be changed later."
            />
          </DialogButton>
        )
      }
    >
      <Await loaded={volumes}>
        {(rows) => (
          <Table
            label="Volumes"
            rows={rows}
            keyOf={(volume) => volume.id}
            columns={{
              Name: (volume) => (
                <>
                  <span className="name">{volume.name}</span>
                  <Problem error={volume.damage} />
                </>
              ),
              Size: (volume) => formatMib(volume.size_mib),
              Writer: ({ writer }) =>
                writer === null ? (
                  <span className="muted">None</span>
                ) : (
                  <Link href={href(path`/sandboxes/${writer}`)}>{writer}</Link>
                ),
              Labels: (volume) => <Labels labels={volume.labels} />,
              Saved: (volume) => <When time={volume.saved_at} />,
            }}
            actions={
              can("use") &&
              (({ id, name }) => (
                <>
                  <DialogButton
                    label="Clone"
                    title={`Clone the volume ${name}`}
                    verb="Clone"
                    onSubmit={(form) => create(form, id)}
                  >
                    <Input label="Name of the clone" name="name" required />
                  </DialogButton>
                  <RemoveButton subject={`the volume ${name}`} target={path`/v1/volumes/${id}`}>
                    Its files are lost for good. Sandboxes that read it keep what they have.
                  </RemoveButton>
                </>
              ))
            }
            empty={
              <Empty title="No volumes" command="airlock volume create data --from ./data">
                A volume is a disk that outlives the sandboxes that use it.
              </Empty>
            }
          />
        )}
      </Await>
    </Page>
  );
}
