import type { ReactNode } from "react";

import { useAccess } from "../../api/access";
import { hasCode, type Page as ListPage, path } from "../../api/client";
import { useGet } from "../../api/hooks";
import type { Daemon, Drained, Host } from "../../api/types";
import { countOf, formatMib } from "../../lib/format";
import { ActionButton, DialogButton } from "../../ui/actions";
import { Await, Badge, Code, Empty, Facts, Page, Problem, When } from "../../ui/basics";
import { Table } from "../../ui/Table";

function SingleHost(): ReactNode {
  return (
    <>
      <Await loaded={useGet<Daemon>("/v1/daemon")}>
        {(daemon) => (
          <div className="card">
            <Facts
              facts={{
                Version: daemon.version,
                Engine: `${daemon.engine} ${daemon.engine_version}`,
                Isolation: daemon.isolation === "hardware" ? "Hardware (KVM)" : "A jail around an emulated CPU",
                "API address": daemon.url ?? "Only the Unix socket",
              }}
            />
          </div>
        )}
      </Await>
      <Empty title="This is a single host" command="airlock cluster --help">
        Hosts that share a database and a bucket form a cluster, and can then be drained from here.
      </Empty>
    </>
  );
}

function HostButtons({ host }: { host: Host }): ReactNode {
  const { api } = useAccess();
  const drain = async (): Promise<ReactNode> => {
    const { moved, suspended, left } = await api.send<Drained>("POST", path`/v1/hosts/${host.id}/drain`);
    return (
      <>
        <p>
          {countOf(moved.length, "sandbox", "sandboxes")} moved to other hosts, and {suspended.length} will wake on
          their next use.
        </p>
        {left.map(({ id, reason }) => (
          <Problem key={id} error={`${id} is still there: ${reason}`} />
        ))}
      </>
    );
  };
  return (
    <>
      {host.state === "draining" && (
        <ActionButton onClick={() => api.send("POST", path`/v1/hosts/${host.id}/undrain`)}>Undrain</ActionButton>
      )}
      {(host.state === "ready" || host.state === "draining") && (
        <DialogButton label="Drain" title={`Drain the host ${host.name}?`} verb="Drain" onSubmit={drain}>
          <p>Its sandboxes move to the other hosts, and it gets no new ones until you undrain it.</p>
        </DialogButton>
      )}
    </>
  );
}

export function HostsScreen(): ReactNode {
  const hosts = useGet<ListPage<Host>>("/v1/hosts", 3000);
  return (
    <Page title="Hosts">
      {hasCode(hosts.error, "wrong_state") || hosts.data?.items.length === 0 ? (
        <SingleHost />
      ) : (
        <Await loaded={hosts}>
          {({ items }) => (
            <Table
              label="Hosts"
              rows={items}
              keyOf={(host) => host.id}
              columns={{
                Name: (host) => <span className="name">{host.name}</span>,
                State: (host) => <Badge>{host.state}</Badge>,
                Address: (host) => <Code>{host.address}</Code>,
                Sandboxes: (host) => `${host.sandboxes} of ${host.max_running}`,
                "Free memory": (host) => formatMib(host.available_memory_mib),
                Runs: (host) => `${host.version}, ${host.engine}`,
                "Last seen": (host) => <When time={host.last_seen_at} />,
              }}
              actions={(host) => <HostButtons host={host} />}
            />
          )}
        </Await>
      )}
    </Page>
  );
}
