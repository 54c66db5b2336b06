// Which sandbox was forked from which, and which snapshots lie between them.
import type { Snapshot } from "../../api/types";
import type { SandboxRow } from "./useSandboxes";

/** With neither a sandbox nor a snapshot, it is one that has been removed but still has descendants. */
export interface Member {
  id: string;
  sandbox?: SandboxRow;
  snapshot?: Snapshot;
  parent?: Member;
  children: Member[];
}

export function rootOf(member: Member): Member {
  let root = member;
  while (root.parent) root = root.parent;
  return root;
}

/** All members by id. */
export function familiesOf(sandboxes: SandboxRow[], snapshots: Snapshot[]): Map<string, Member> {
  const members = new Map<string, Member>();
  const member = (id: string): Member => members.get(id) ?? (members.set(id, { id, children: [] }).get(id) as Member);
  const join = (child: Member, parentId: string | null): void => {
    // Rollbacks can make two sandboxes come from each other's snapshots, which would close a circle.
    if (parentId === null || parentId === child.id || rootOf(member(parentId)) === child) return;
    child.parent = member(parentId);
    child.parent.children.push(child);
  };
  for (const snapshot of snapshots) join(Object.assign(member(snapshot.id), { snapshot }), snapshot.sandbox);
  for (const sandbox of sandboxes.toReversed()) {
    // The parent of a sandbox that was made from a snapshot is that snapshot's sandbox.
    const source = members.get(sandbox.snapshot ?? "")?.snapshot;
    join(
      Object.assign(member(sandbox.id), { sandbox }),
      source?.sandbox === sandbox.parent ? source.id : sandbox.parent,
    );
  }
  return members;
}

/** The first `most` members of these families, each after its parent. */
export function firstMembers(roots: Member[], most: number): Set<Member> {
  const shown = new Set<Member>();
  const waiting = roots.toReversed();
  for (let next = waiting.pop(); next && shown.size < most; next = waiting.pop()) {
    shown.add(next);
    waiting.push(...next.children.slice(0, most).reverse());
  }
  return shown;
}
