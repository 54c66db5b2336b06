// Who is signed in, and what they may do in the project that is shown. The daemon enforces all of it, and the
// console only leaves out what would be refused.
import { createContext, useContext } from "react";

import { Api } from "./client";
import type { ProjectRole, Session } from "./types";

export type Role = ProjectRole["role"];
export const ROLES: Role[] = ["read", "use", "admin", "operator"];

export interface Access {
  api: Api;
  project: string;
  role: Role;
  canApprove: boolean;
  can: (least: Role) => boolean;
  /** The URL of one of the project's views, such as "/sandboxes". */
  href: (view: string) => string;
}

export function accessTo(project: string, session: Session): Access | null {
  const held = session.roles.find((each) => each.role === "operator" || each.project === project);
  if (held === undefined) return null;
  return {
    api: new Api(project),
    project,
    role: held.role,
    canApprove: held.can_approve,
    can: (least) => ROLES.indexOf(held.role) >= ROLES.indexOf(least),
    href: (view) => `/console/${encodeURIComponent(project)}${view}`,
  };
}

export const AccessContext = createContext<Access | null>(null);

export function useAccess(): Access {
  const access = useContext(AccessContext);
  if (access === null) throw new Error("useAccess() needs a project's view around it");
  return access;
}
