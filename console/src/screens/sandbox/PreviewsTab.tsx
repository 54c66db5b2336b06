// A preview opens in a tab and an origin of its own. The console never frames one.
import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import type { OpenedPort, OpenPort, SandboxDetail } from "../../api/types";
import { ActionButton, DialogButton, RemoveButton } from "../../ui/actions";
import { Badge, Code, Copyable, Empty, Section } from "../../ui/basics";
import { Checkbox, type Form, Input } from "../../ui/forms";
import { Table } from "../../ui/Table";

export function PreviewsTab({ sandbox: { id, ports } }: { sandbox: SandboxDetail }): ReactNode {
  const { api, can } = useAccess();
  const openPort = (port: number, request: OpenPort): Promise<OpenedPort> =>
    api.send("PUT", path`/v1/sandboxes/${id}/ports/${port}`, request);
  const create = async (form: Form): Promise<ReactNode> => {
    const { url, token } = await openPort(form.number("port") ?? 0, { public: form.isChecked("public") });
    return (
      <>
        <p>
          <a href={url} target="_blank" rel="noreferrer">
            Visit the preview
          </a>
          , or pass its link on. {token !== null && "The link works for an hour, or until you sign out."}
        </p>
        <Copyable>{url}</Copyable>
      </>
    );
  };
  const visit = async (port: number): Promise<void> => {
    window.open((await openPort(port, {})).url, "_blank", "noreferrer");
  };
  return (
    <Section
      title="Previews"
      actions={
        can("use") && (
          <DialogButton
            label="New preview"
            className="primary"
            title="New preview"
            verb="Open the port"
            onSubmit={create}
          >
            <Input
              label="Port"
              name="port"
              type="number"
              min={1}
              max={65535}
              placeholder="3000"
              required
              hint="The port on which a server in the sandbox listens."
            />
            <Checkbox label="Public: anyone who has the address may visit" name="public" />
          </DialogButton>
        )
      }
    >
      <Table
        label="Previews"
        rows={ports}
        keyOf={(each) => each.port}
        columns={{
          Port: (each) => each.port,
          Access: (each) => <Badge>{each.public ? "public" : "private"}</Badge>,
          Address: (each) => each.url !== null && <Code>{each.url}</Code>,
        }}
        actions={
          can("use") &&
          (({ port }) => (
            <>
              <ActionButton onClick={() => visit(port)}>Visit</ActionButton>
              <RemoveButton
                verb="Close"
                subject={`the preview of port ${port}`}
                target={path`/v1/sandboxes/${id}/ports/${port}`}
              >
                All its links stop working, and its visitors are cut off.
              </RemoveButton>
            </>
          ))
        }
        empty={
          <Empty title="No previews" command={`airlock port ${id} 3000 --url`}>
            A preview gives a web server in the sandbox an address of its own.
          </Empty>
        }
      />
    </Section>
  );
}
