// The rule that would lift a refusal, and the button that adds it.
import { type ReactNode, useCallback, useLayoutEffect, useMemo, useRef } from "react";

import { useAccess } from "../../api/access";
import { hasCode, path } from "../../api/client";
import { useLoad } from "../../api/hooks";
import type { AuditRecord, ExplainPolicy, Explanation } from "../../api/types";
import { ActionButton } from "../../ui/actions";
import { CodeList, Problem } from "../../ui/basics";
import { questionsAbout } from "./traffic";

const SETTLING_MS = 600;

/** A guest's traffic moves the rows, so a click just after this button has moved may have been meant for another. */
function AllowButton({ id, rules }: { id: string; rules: string[] }): ReactNode {
  const { api } = useAccess();
  const element = useRef<HTMLSpanElement>(null);
  const place = useRef({ top: -1, since: 0 });
  useLayoutEffect(() => {
    const top = element.current?.offsetTop ?? 0;
    if (top !== place.current.top) place.current = { top, since: Date.now() };
  });
  const allow = async (): Promise<void> => {
    if (Date.now() - place.current.since < SETTLING_MS)
      throw new Error("The list had just moved, so nothing was allowed. Check the rule, and try again.");
    await api.send("PATCH", path`/v1/sandboxes/${id}/policy`, { allow: rules });
  };
  return (
    <span ref={element}>
      <ActionButton className="primary small" onClick={allow}>
        Allow
      </ActionButton>
    </span>
  );
}

/** The daemon works the rule out anew. A record's own text comes from a gateway, which a guest may have taken over. */
export function Remedy({ id, record }: { id: string; record: AuditRecord }): ReactNode {
  const { api, can } = useAccess();
  const questions = useMemo(() => JSON.stringify(questionsAbout(record)), [record]);
  const explain = useCallback(
    (signal: AbortSignal) =>
      Promise.all(
        (JSON.parse(questions) as ExplainPolicy[]).map((question) =>
          api.send<Explanation>("POST", path`/v1/sandboxes/${id}/policy/explain`, question, signal),
        ),
      ),
    [api, id, questions],
  );
  const { data, error } = useLoad(explain);
  if (error && !hasCode(error, "invalid_request")) return <Problem error={error} />;
  if (data === undefined)
    return <span className="muted">{error ? "No rule could allow this." : "Looking for a rule…"}</span>;
  const refused = data.filter((each) => each.verdict === "deny");
  if (refused.length === 0)
    return (
      <span className="muted">
        {data.some((each) => each.verdict === "ask")
          ? "The rules have this wait for an approval."
          : "The rules allow this now."}
      </span>
    );
  const rules = refused.flatMap((each) => each.narrowest_rule ?? []);
  if (rules.length < refused.length) return <span className="muted">No rule for just this would allow it.</span>;
  return (
    <>
      <CodeList items={rules} />
      {can("use") && <AllowButton id={id} rules={rules} />}
    </>
  );
}
