import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { CreateSandbox, Sandbox, Secret, Template } from "../../api/types";
import { navigate } from "../../lib/router";
import { DialogButton } from "../../ui/actions";
import { Checkbox, type Form, Input, Select, TextArea } from "../../ui/forms";

function Fields({ hasSource }: { hasSource: boolean }): ReactNode {
  const templates = useList<Template>("/v1/templates").data?.map((each) => each.name) ?? [];
  const secrets = useList<Secret>("/v1/secrets").data ?? [];
  return (
    <>
      <Input label="Name" name="name" placeholder="Optional" />
      {!hasSource && (
        <div className="field-row">
          <Select label="Template" name="template" options={[...new Set(["base", ...templates])]} />
          <Input label="CPUs" name="cpus" type="number" min={1} placeholder="Default" />
          <Input label="Memory (MiB)" name="memory" type="number" min={192} placeholder="Default" />
        </div>
      )}
      <TextArea
        label="Allow"
        name="allow"
        placeholder={"@pip\nGET api.github.com/repos/*"}
        hint="One rule on each line. All other traffic is refused."
      />
      <TextArea
        label="Ask first"
        name="ask"
        rows={2}
        placeholder="POST api.github.com"
        hint="These requests wait for an approval."
      />
      {secrets.length > 0 && (
        <fieldset>
          <legend>Secrets</legend>
          {secrets.map(({ name }) => (
            <Checkbox key={name} label={name} name="secrets" value={name} />
          ))}
        </fieldset>
      )}
    </>
  );
}

/** With a snapshot's id, the sandbox starts from that snapshot. */
export function CreateButton({ snapshot }: { snapshot?: string }): ReactNode {
  const { api, href } = useAccess();
  const create = async (form: Form): Promise<void> => {
    const request: CreateSandbox = {
      name: form.text("name"),
      template: snapshot ?? form.text("template"),
      cpus: form.number("cpus"),
      memory_mib: form.number("memory"),
      allow: form.lines("allow"),
      ask: form.lines("ask"),
      secrets: form.checked("secrets").map((name) => ({ name })),
    };
    const sandbox = await api.send<Sandbox>("POST", "/v1/sandboxes", request);
    navigate(href(path`/sandboxes/${sandbox.id}`));
  };
  return (
    <DialogButton
      label="New sandbox"
      className={snapshot === undefined ? "primary" : undefined}
      title="New sandbox"
      verb="Create"
      onSubmit={create}
    >
      <Fields hasSource={snapshot !== undefined} />
    </DialogButton>
  );
}
