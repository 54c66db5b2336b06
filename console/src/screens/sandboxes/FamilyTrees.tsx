import { type ReactNode, useMemo, useState } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { Snapshot } from "../../api/types";
import { Link } from "../../lib/router";
import { nameOf } from "../../lib/text";
import { RemoveButton } from "../../ui/actions";
import { Await, Badge, Empty, When } from "../../ui/basics";
import { CreateButton } from "./CreateButton";
import { familiesOf, firstMembers, type Member, rootOf } from "./family";
import { RollBackButton } from "./LifecycleButtons";
import type { SandboxRow } from "./useSandboxes";

const MEMBERS_AT_ONCE = 200;

function MemberCard({ member, isMarked }: { member: Member; isMarked: boolean }): ReactNode {
  const { href, can } = useAccess();
  const { id, sandbox, snapshot, parent } = member;
  if (sandbox) {
    return (
      <div className={isMarked ? "member marked" : "member"}>
        <Link className="name" href={href(path`/sandboxes/${id}`)}>
          {nameOf(sandbox)}
        </Link>
        <span>
          <Badge>{sandbox.state}</Badge>{" "}
          <span className="muted">
            {sandbox.parent === null || parent?.snapshot ? "made" : "forked"} <When time={sandbox.created_at} />
          </span>
        </span>
      </div>
    );
  }
  if (!snapshot)
    return (
      <div className="member gone">
        {id} <span>No longer there</span>
      </div>
    );
  return (
    <div className="member snapshot">
      <strong>{nameOf(snapshot)}</strong>
      <span className="muted">
        Snapshot, taken <When time={snapshot.created_at} />
      </span>
      {can("use") && (
        <div className="actions">
          {parent?.sandbox && <RollBackButton sandbox={parent.sandbox} snapshot={snapshot} />}
          <CreateButton snapshot={id} />
          <RemoveButton subject={`the snapshot ${nameOf(snapshot)}`} target={path`/v1/snapshots/${id}`}>
            No sandbox can be made from it or rolled back to it any more. Those that were made from it go on.
          </RemoveButton>
        </div>
      )}
    </div>
  );
}

function Branches({
  members,
  shown,
  marked,
}: {
  members: Member[];
  shown: Set<Member>;
  marked: Set<string>;
}): ReactNode {
  const drawn = members.filter((member) => shown.has(member));
  return (
    drawn.length > 0 && (
      <ul>
        {drawn.map((member) => (
          <li key={member.id}>
            <MemberCard member={member} isMarked={marked.has(member.id)} />
            <Branches members={member.children} shown={shown} marked={marked} />
          </li>
        ))}
      </ul>
    )
  );
}

interface Props {
  sandboxes: SandboxRow[];
  /** Only the families of these are drawn, and these are marked in them. Null draws all families. */
  around: { id: string }[] | null;
}

function Trees({ sandboxes, around, snapshots }: Props & { snapshots: Snapshot[] }): ReactNode {
  const [most, setMost] = useState(MEMBERS_AT_ONCE);
  const members = useMemo(() => familiesOf(sandboxes, snapshots), [sandboxes, snapshots]);
  const wanted = around?.flatMap(({ id }) => members.get(id) ?? []) ?? [...members.values()].reverse();
  const roots = [...new Set(wanted.map(rootOf))].filter((root) => root.children.length > 0 || root.snapshot);
  if (roots.length === 0) {
    return (
      <Empty title="No forks or snapshots" command={`airlock fork ${around?.[0]?.id ?? "SANDBOX"}`}>
        A fork is a running copy of a sandbox, and a snapshot is a moment that it can return to.
      </Empty>
    );
  }
  const shown = firstMembers(roots, most);
  return (
    <>
      <div className="card family" role="region" aria-label="Forks and snapshots" tabIndex={0}>
        <Branches members={roots} shown={shown} marked={new Set(around?.map(({ id }) => id))} />
      </div>
      {shown.size === most && (
        <button type="button" onClick={() => setMost(most + MEMBERS_AT_ONCE)}>
          Show more
        </button>
      )}
    </>
  );
}

export function FamilyTrees(props: Props): ReactNode {
  return (
    <Await loaded={useList<Snapshot>("/v1/snapshots", 5000)}>
      {(snapshots) => <Trees {...props} snapshots={snapshots} />}
    </Await>
  );
}
