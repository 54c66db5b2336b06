import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { DialogButton } from "../../ui/actions";
import { Problem, Section, Spinner } from "../../ui/basics";
import { type Form, Input } from "../../ui/forms";
import { FamilyTrees } from "../sandboxes/FamilyTrees";
import { useSandboxes } from "../sandboxes/useSandboxes";

export function SnapshotsTab({ id }: { id: string }): ReactNode {
  const { api, can } = useAccess();
  const { rows, isComplete, error } = useSandboxes();
  const take = async (form: Form): Promise<void> => {
    await api.send("POST", path`/v1/sandboxes/${id}/snapshots`, { name: form.text("name") });
  };
  return (
    <Section
      title="Forks and snapshots"
      actions={
        can("use") && (
          <DialogButton
            label="Take a snapshot"
            className="primary"
            title="Take a snapshot"
            verb="Take it"
            onSubmit={take}
          >
            <Input
              label="Name"
              name="name"
              placeholder="Optional"
              hint="A snapshot keeps the sandbox's memory, processes and disk."
            />
          </DialogButton>
        )
      }
    >
      <Problem error={error} />
      {rows && isComplete ? <FamilyTrees sandboxes={rows} around={[{ id }]} /> : !error && <Spinner />}
    </Section>
  );
}
