import { type ReactNode, useCallback, useState } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { sleep, useFollow } from "../../api/hooks";
import type { SandboxDetail, Stats } from "../../api/types";
import { countOf, formatBytes, formatCount, formatDuration, formatMib, MIB, totalTokens } from "../../lib/format";
import { Link } from "../../lib/router";
import { Block, Code, CodeList, Facts, Labels, Problem, Section, When } from "../../ui/basics";
import { Chart } from "../../ui/Chart";
import { Table } from "../../ui/Table";

const SAMPLE_MS = 2000;
const CHART_POINTS = 60;

function Charts({ sandbox }: { sandbox: SandboxDetail }): ReactNode {
  const { api } = useAccess();
  const { id } = sandbox;
  const [samples, setSamples] = useState<Stats[]>([]);
  const measure = useCallback(
    async (signal: AbortSignal) => {
      for (let wait = SAMPLE_MS / 4; ; wait = SAMPLE_MS) {
        const sample = await api.get<Stats>(path`/v1/sandboxes/${id}/stats`, signal);
        setSamples((old) => [...old.slice(-CHART_POINTS), sample]);
        await sleep(wait);
      }
    },
    [api, id],
  );
  const error = useFollow(measure);

  const levels = (level: (sample: Stats) => number): number[] => samples.slice(-CHART_POINTS).map(level);
  // A counter starts again when its guest does, and so can fall.
  const rates = (counter: "cpu_ms" | "sent_bytes" | "received_bytes"): number[] =>
    samples.slice(1).map((sample, index) => {
      const before = samples[index] ?? sample;
      return (
        (1000 * Math.max(sample[counter] - before[counter], 0)) /
        Math.max(Date.parse(sample.time) - Date.parse(before.time), 1)
      );
    });
  const budget = sandbox.tokens.budget;
  return (
    <>
      <Problem error={error ?? samples.at(-1)?.error} />
      <div className="cards">
        <Chart
          title="CPU"
          series={[{ values: rates("cpu_ms") }]}
          limit={1000 * sandbox.cpus}
          format={(ms) => `${Math.round(ms / 10)}%`}
        />
        <Chart
          title="Memory"
          series={[{ values: levels((each) => each.memory_bytes) }]}
          limit={sandbox.memory_mib * MIB}
          format={formatBytes}
        />
        <Chart
          title="Disk"
          series={[{ values: levels((each) => each.disk_bytes) }]}
          limit={sandbox.disk_mib * MIB}
          format={formatBytes}
        />
        <Chart
          title="Network"
          series={[
            { name: "in", values: rates("received_bytes") },
            { name: "out", values: rates("sent_bytes") },
          ]}
          format={(bytes) => `${formatBytes(bytes)}/s`}
        />
        <Chart
          title={budget ? "Token budget" : "Tokens"}
          series={[{ values: levels(({ tokens }) => tokens.budget?.spent ?? totalTokens(tokens.by_model)) }]}
          limit={budget?.limit}
          format={formatCount}
        />
      </div>
    </>
  );
}

export function OverviewTab({ sandbox }: { sandbox: SandboxDetail }): ReactNode {
  const { href } = useAccess();
  const { lifetime, death, parent } = sandbox;
  const models = Object.entries(sandbox.tokens.by_model);
  return (
    <>
      <Problem error={sandbox.damage} />
      <Problem
        error={sandbox.pause_reason && "The sandbox was paused because the host's disk is full. Free some room there."}
      />
      <Problem error={death && `The sandbox has died: ${death.cause}`} />
      {death ? (
        <Block label="The guest's last words">{death.console.join("\n") || "The guest printed nothing."}</Block>
      ) : (
        <Charts sandbox={sandbox} />
      )}
      <Section title="Details">
        <div className="card">
          <Facts
            facts={{
              Id: <Code>{sandbox.id}</Code>,
              Template: sandbox.template,
              Parent: parent && <Link href={href(path`/sandboxes/${parent}`)}>{parent}</Link>,
              Created: <When time={sandbox.created_at} />,
              Size: `${countOf(sandbox.cpus, "CPU")}, ${formatMib(sandbox.memory_mib)} of memory, ${formatMib(sandbox.disk_mib)} of disk`,
              Engine: <span title={sandbox.engine_version}>{sandbox.engine}</span>,
              Host: sandbox.host,
              "When idle":
                lifetime.idle_timeout_ms > 0 && `${lifetime.on_idle} after ${formatDuration(lifetime.idle_timeout_ms)}`,
              Deadline: lifetime.deadline && (
                <>
                  {lifetime.on_deadline} <When time={lifetime.deadline} />
                </>
              ),
              Labels: Object.keys(sandbox.labels).length > 0 && <Labels labels={sandbox.labels} />,
              Allowed: <CodeList items={sandbox.allow} none="Nothing" />,
              "Asks first": sandbox.ask.length > 0 && <CodeList items={sandbox.ask} />,
              Secrets: <CodeList items={sandbox.secrets.map((secret) => secret.name)} />,
              Volumes: (
                <CodeList
                  items={sandbox.volumes.map((each) => `${each.name}:${each.path}${each.read_only ? ":ro" : ""}`)}
                />
              ),
            }}
          />
        </div>
      </Section>
      {models.length > 0 && (
        <Section title="Tokens by model">
          <Table
            label="Tokens by model"
            rows={models}
            keyOf={([model]) => model}
            columns={{
              Model: ([model]) => model,
              Input: ([, count]) => formatCount(count.input),
              Output: ([, count]) => formatCount(count.output),
            }}
          />
        </Section>
      )}
    </>
  );
}
