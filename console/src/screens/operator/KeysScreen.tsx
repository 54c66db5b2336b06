import type { ReactNode } from "react";

import { type Role, ROLES, useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { CreateKey, Key, NewKey, Session } from "../../api/types";
import { nameOf } from "../../lib/text";
import { DialogButton, RemoveButton } from "../../ui/actions";
import { Await, Code, CodeList, Copyable, Empty, Page, Section, When } from "../../ui/basics";
import { Checkbox, type Form, Input, Select } from "../../ui/forms";
import { Table } from "../../ui/Table";

const DAY_MS = 86_400_000;
const METHODS = { link: "A link", key: "An API key", openid: "OpenID Connect" };

function NewKeyButton(): ReactNode {
  const { api, project } = useAccess();
  const create = async (form: Form): Promise<ReactNode> => {
    const request: CreateKey = {
      name: form.text("name"),
      role: form.exact("role") as Role,
      can_approve: form.isChecked("approve"),
      ttl_ms: (form.number("days") ?? 0) * DAY_MS,
    };
    const { key } = await api.send<NewKey>("POST", "/v1/keys", request);
    return (
      <>
        <p>Copy the key now. It is shown only this once.</p>
        <Copyable>{key}</Copyable>
      </>
    );
  };
  return (
    <DialogButton
      label="New key"
      className="primary"
      title={`New key for ${project}`}
      verb="Create"
      mustFinish
      onSubmit={create}
    >
      <Input label="Name" name="name" placeholder="What the key is for" />
      <div className="field-row">
        <Select label="Role" name="role" options={ROLES} defaultValue="use" />
        <Input label="Expires after (days)" name="days" type="number" min={1} placeholder="Never" />
      </div>
      <Checkbox label="May answer waiting requests, as an admin may" name="approve" />
    </DialogButton>
  );
}

export function KeysScreen(): ReactNode {
  const keys = useList<Key>("/v1/keys", 10_000);
  const sessions = useList<Session>("/v1/sessions", 10_000);
  return (
    <Page title="Keys" actions={<NewKeyButton />}>
      <Await loaded={keys}>
        {(rows) => (
          <Table
            label="API keys"
            rows={rows}
            keyOf={(key) => key.id}
            columns={{
              Name: (key) => <span className="name">{key.name ?? "(no name)"}</span>,
              Id: (key) => <Code>{key.id}</Code>,
              Role: ({ role, can_approve }) =>
                can_approve && ROLES.indexOf(role) < ROLES.indexOf("admin") ? `${role}, and may approve` : role,
              "Last used": (key) => <When time={key.last_used_at} />,
              Expires: (key) => <When time={key.expires_at} />,
            }}
            actions={(key) => (
              <RemoveButton verb="Revoke" subject={`the key ${nameOf(key)}`} target={path`/v1/keys/${key.id}`}>
                Programs that use it are cut off at once, and browsers that signed in with it are signed out.
              </RemoveButton>
            )}
            empty={
              <Empty title="This project has no keys" command="airlock key create my-app --role use">
                A program or a person needs a key to reach the daemon over the network.
              </Empty>
            }
          />
        )}
      </Await>
      <Section title="Signed-in browsers, in all projects">
        <Await loaded={sessions}>
          {(rows) => (
            <Table
              label="Sessions"
              rows={rows.toReversed()}
              keyOf={(session) => session.id}
              columns={{
                Who: (session) => session.actor,
                "Signed in with": (session) => METHODS[session.method],
                Roles: ({ roles }) => (
                  <CodeList
                    items={roles.map(({ project, role }) => (role === "operator" ? role : `${project}:${role}`))}
                  />
                ),
                Since: (session) => <When time={session.created_at} />,
                Expires: (session) => <When time={session.expires_at} />,
              }}
              actions={({ id, actor }) => (
                <RemoveButton verb="End" subject={`the session of ${actor}`} target={path`/v1/sessions/${id}`}>
                  That browser is signed out at once.
                </RemoveButton>
              )}
            />
          )}
        </Await>
      </Section>
    </Page>
  );
}
