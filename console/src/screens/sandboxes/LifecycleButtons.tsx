import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import type { ForkResults, Snapshot } from "../../api/types";
import { Link } from "../../lib/router";
import { nameOf } from "../../lib/text";
import { ActionButton, DialogButton, RemoveButton } from "../../ui/actions";
import { Problem } from "../../ui/basics";
import { type Form, Input } from "../../ui/forms";
import type { SandboxRow } from "./useSandboxes";

function ForkButton({ sandbox }: { sandbox: SandboxRow }): ReactNode {
  const { api, href } = useAccess();
  const fork = async (form: Form): Promise<ReactNode> => {
    const { items } = await api.send<ForkResults>("POST", path`/v1/sandboxes/${sandbox.id}/fork`, {
      count: form.number("count"),
    });
    return items.map(({ sandbox: child, error }, index) =>
      child === null ? (
        <Problem key={index} error={error?.message} />
      ) : (
        <p key={index}>
          <Link href={href(path`/sandboxes/${child.id}`)}>{nameOf(child)}</Link> is running.
        </p>
      ),
    );
  };
  return (
    <DialogButton label="Fork" title={`Fork ${nameOf(sandbox)}`} verb="Fork" onSubmit={fork}>
      <Input
        label="Copies"
        name="count"
        type="number"
        min={1}
        defaultValue={1}
        required
        hint="Each copy has the sandbox's memory, processes, files and rules."
      />
    </DialogButton>
  );
}

export function LifecycleButtons({ sandbox, onRemoved }: { sandbox: SandboxRow; onRemoved?: () => void }): ReactNode {
  const { api } = useAccess();
  const target = path`/v1/sandboxes/${sandbox.id}`;
  const { state } = sandbox;
  const isAsleep = state === "paused" || state === "suspended";
  const isAlive = isAsleep || state === "running";
  return (
    <>
      {isAlive && (
        <ActionButton onClick={() => api.send("POST", `${target}/${isAsleep ? "resume" : "pause"}`)}>
          {isAsleep ? "Resume" : "Pause"}
        </ActionButton>
      )}
      {isAlive && state !== "suspended" && (
        <ActionButton onClick={() => api.send("POST", `${target}/suspend`)}>Suspend</ActionButton>
      )}
      {state === "dead" && (
        <ActionButton onClick={() => api.send("POST", `${target}/resume`, { cold: true })}>
          Boot from its disk
        </ActionButton>
      )}
      {isAlive && <ForkButton sandbox={sandbox} />}
      <RemoveButton subject={`the sandbox ${nameOf(sandbox)}`} target={target} onRemoved={onRemoved}>
        Its processes and files are lost for good. Its volumes, its audit log and the snapshots that you took stay.
      </RemoveButton>
    </>
  );
}

export function RollBackButton({ sandbox, snapshot }: { sandbox: SandboxRow; snapshot: Snapshot }): ReactNode {
  const { api } = useAccess();
  return (
    <DialogButton
      label="Roll back"
      title={`Roll ${nameOf(sandbox)} back to ${nameOf(snapshot)}?`}
      verb="Roll back"
      destroys
      onSubmit={() =>
        api.send("POST", path`/v1/sandboxes/${sandbox.id}/rollback`, { snapshot: snapshot.id }).then(() => null)
      }
    >
      <p>
        All that the sandbox has done since {new Date(snapshot.created_at).toLocaleString()} is lost. Its volumes stay
        as they are.
      </p>
    </DialogButton>
  );
}
