import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useList } from "../../api/hooks";
import type { Project, Quota } from "../../api/types";
import { formatCount, formatMib } from "../../lib/format";
import { Link, navigate } from "../../lib/router";
import { DialogButton, RemoveButton } from "../../ui/actions";
import { Await, Page } from "../../ui/basics";
import { type Form, Input } from "../../ui/forms";
import { Table } from "../../ui/Table";

export const QUOTAS: { field: keyof Quota; title: string; isSize?: boolean }[] = [
  { field: "sandboxes", title: "Sandboxes" },
  { field: "cpus", title: "CPUs" },
  { field: "memory_mib", title: "Memory", isSize: true },
  { field: "disk_mib", title: "Disk", isSize: true },
];

function QuotaFields({ quota }: { quota?: Quota }): ReactNode {
  return (
    <div className="field-row">
      {QUOTAS.map(({ field, title, isSize }) => (
        <Input
          key={field}
          label={isSize ? `${title} (MiB)` : title}
          name={field}
          type="number"
          min={0}
          placeholder="No limit"
          defaultValue={quota?.[field] ?? ""}
        />
      ))}
    </div>
  );
}

function quotaIn(form: Form): Partial<Quota> {
  return Object.fromEntries(QUOTAS.map(({ field }) => [field, form.number(field)]));
}

export function QuotaButton({ project: { name, quota } }: { project: Project }): ReactNode {
  const { api } = useAccess();
  const save = async (form: Form): Promise<void> => {
    await api.send("PATCH", path`/v1/projects/${name}`, { quota: quotaIn(form) });
  };
  return (
    <DialogButton label="Change quota" title={`The quota of ${name}`} verb="Save" onSubmit={save}>
      <QuotaFields quota={quota} />
    </DialogButton>
  );
}

export function ProjectsScreen(): ReactNode {
  const { api, project: current } = useAccess();
  const projects = useList<Project>("/v1/projects", 5000);
  const create = async (form: Form): Promise<void> => {
    await api.send("POST", "/v1/projects", { name: form.text("name"), quota: quotaIn(form) });
  };
  const quotaColumns = QUOTAS.map(({ field, title, isSize }) => {
    const format = isSize ? formatMib : formatCount;
    const cell = ({ usage, quota }: Project): string =>
      format(usage[field]) + (quota[field] === null ? "" : ` of ${format(quota[field])}`);
    return [title, cell] as const;
  });
  return (
    <Page
      title="Projects"
      actions={
        <DialogButton label="New project" className="primary" title="New project" verb="Create" onSubmit={create}>
          <Input
            label="Name"
            name="name"
            required
            hint="A project has its own sandboxes, secrets, templates and keys."
          />
          <QuotaFields />
        </DialogButton>
      }
    >
      <Await loaded={projects}>
        {(rows) => (
          <Table
            label="Projects"
            rows={rows}
            keyOf={(project) => project.name}
            columns={{
              Name: ({ name }) => (
                <Link className="name" href={path`/console/${name}/sandboxes`}>
                  {name}
                </Link>
              ),
              ...Object.fromEntries(quotaColumns),
            }}
            actions={(project) => (
              <>
                <QuotaButton project={project} />
                {project.name !== "default" && (
                  <RemoveButton
                    subject={`the project ${project.name}`}
                    target={path`/v1/projects/${project.name}`}
                    onRemoved={() => project.name === current && navigate("/console/default/projects")}
                  >
                    Only a project that has nothing left can be removed. Its usage records go with it.
                  </RemoveButton>
                )}
              </>
            )}
          />
        )}
      </Await>
    </Page>
  );
}
