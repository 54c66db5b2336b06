import { type ReactNode, useState } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { Secret, SetSecret } from "../../api/types";
import { DialogButton, RemoveButton } from "../../ui/actions";
import { Await, CodeList, Empty, Page, Problem, When } from "../../ui/basics";
import { type Form, Input, Select, TextArea } from "../../ui/forms";
import { Table } from "../../ui/Table";

const KINDS: Secret["kind"][] = ["token", "aws", "oauth", "github-app", "gcp", "postgres"];
const NEVER_SHOWN = "Nobody can read it back, here or in a sandbox.";

function ValueField({ kind }: { kind: string }): ReactNode {
  if (kind === "token")
    return <Input label="Value" name="value" type="password" autoComplete="new-password" required hint={NEVER_SHOWN} />;
  return (
    <TextArea
      label="Value"
      name="value"
      required
      hint={`A JSON object, with the fields that docs/credentials.md gives for this kind. ${NEVER_SHOWN}`}
    />
  );
}

function NewSecretFields(): ReactNode {
  const [kind, setKind] = useState("token");
  return (
    <>
      <div className="field-row">
        <Input label="Name" name="name" placeholder="GITHUB_TOKEN" required />
        <Select
          label="Kind"
          name="kind"
          options={KINDS}
          value={kind}
          onChange={(event) => setKind(event.target.value)}
        />
      </div>
      <ValueField kind={kind} />
      <TextArea label="May go to" name="rules" placeholder="api.github.com" required hint="One rule on each line." />
    </>
  );
}

export function SecretsScreen(): ReactNode {
  const { api, can } = useAccess();
  const secrets = useList<Secret>("/v1/secrets", 10_000);
  const store = async (name: string, request: SetSecret): Promise<void> => {
    await api.send("PUT", path`/v1/secrets/${name}`, request);
  };
  const create = async (form: Form): Promise<void> => {
    const name = form.text("name") ?? "";
    const known = await api.list<Secret>("/v1/secrets", new AbortController().signal);
    if (known.some((each) => each.name === name))
      throw new Error(`There is already a secret named ${name}. Replace its value from its row.`);
    await store(name, {
      kind: form.exact("kind") as Secret["kind"],
      value: form.text("value") ?? "",
      rules: form.lines("rules"),
    });
  };
  return (
    <Page
      title="Secrets"
      actions={
        can("admin") && (
          <DialogButton label="New secret" className="primary" title="New secret" verb="Store" onSubmit={create}>
            <NewSecretFields />
          </DialogButton>
        )
      }
    >
      <Await loaded={secrets}>
        {(rows) => (
          <Table
            label="Secrets"
            rows={rows}
            keyOf={(secret) => secret.name}
            columns={{
              Name: (secret) => (
                <>
                  <span className="mono name">{secret.name}</span>
                  <Problem error={secret.problem} />
                </>
              ),
              Kind: ({ kind, source }) => (source === "value" ? kind : `${kind}, from a ${source}`),
              "May go to": (secret) => <CodeList items={secret.rules} />,
              Changed: (secret) => <When time={secret.updated_at} />,
            }}
            actions={
              can("admin") &&
              (({ name, kind }) => (
                <>
                  <DialogButton
                    label="Replace value"
                    title={`Replace the value of ${name}`}
                    verb="Replace"
                    destroys
                    onSubmit={(form) => store(name, { value: form.text("value") ?? "" })}
                  >
                    <p>Running sandboxes use the new value at once, and the old one is lost.</p>
                    <ValueField kind={kind} />
                  </DialogButton>
                  <RemoveButton subject={`the secret ${name}`} target={path`/v1/secrets/${name}`}>
                    Its value is lost, and running sandboxes can no longer use it.
                  </RemoveButton>
                </>
              ))
            }
            empty={
              <Empty title="No secrets" command="airlock secret set GITHUB_TOKEN --for api.github.com">
                A sandbox gets a placeholder in place of a secret, and the real value is added only on the way out.
              </Empty>
            }
          />
        )}
      </Await>
    </Page>
  );
}
