import { type ReactNode, useCallback, useId, useState } from "react";

import { useAccess } from "../../api/access";
import { type Api, hasCode, messageOf, path } from "../../api/client";
import { sleep, useLoad } from "../../api/hooks";
import type { Explanation, Policy, SuggestedPolicy } from "../../api/types";
import { visible } from "../../lib/text";
import { ActionButton, submitting, useAction } from "../../ui/actions";
import { Await, Badge, Code, CodeList, Facts, Problem, Section } from "../../ui/basics";
import { type Form, Input, Select, VERBATIM } from "../../ui/forms";
import { withoutCliAdvice } from "./traffic";

const FILE_NAME = "policy.toml";
const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "GIT-FETCH", "GIT-PUSH", "GIT-DELETE"];

async function readPolicy(api: Api, id: string, signal?: AbortSignal): Promise<string> {
  return (await api.request("GET", path`/v1/sandboxes/${id}/policy?format=toml`, { signal })).text();
}

async function parsePolicy(api: Api, text: string, signal?: AbortSignal): Promise<Policy> {
  const response = await api.request("POST", path`/v1/policy-files?name=${FILE_NAME}`, { body: text, signal });
  return (await response.json()) as Policy;
}

/** The daemon begins a mistake's message with the file's name and the line. */
function mistakeIn(error: unknown): { line: number; message: string } | null {
  if (!hasCode(error, "invalid_request")) return null;
  const [, line, message] = /^policy\.toml:(\d+)(?::\d+)?: (.*)/s.exec((error as Error).message) ?? [];
  return { line: Number(line ?? 0), message: message ?? messageOf(error) };
}

interface Draft {
  text: string;
  /** The saved policy from which the edits began. */
  base: string;
}

/** Edits outlast a look at another page, and a reload. */
function useDraft(id: string): [Draft | undefined, (draft?: Draft) => void] {
  const key = `airlock-policy-${id}`;
  const [draft, setDraft] = useState(
    () => (JSON.parse(sessionStorage.getItem(key) ?? "null") as Draft | null) ?? undefined,
  );
  const keep = (next?: Draft): void => {
    setDraft(next);
    if (next) sessionStorage.setItem(key, JSON.stringify(next));
    else sessionStorage.removeItem(key);
  };
  return [draft, keep];
}

function Editor({ id, saved }: { id: string; saved: string }): ReactNode {
  const { api, can } = useAccess();
  const [draft, setDraft] = useDraft(id);
  const text = draft?.text ?? saved;
  const edit = (next: string): void => setDraft({ text: next, base: draft?.base ?? saved });
  const check = useCallback(
    async (signal: AbortSignal) => {
      await sleep(300);
      return parsePolicy(api, text, signal);
    },
    [api, text],
  );
  const mistake = mistakeIn(useLoad(draft ? check : null).error);
  const action = useAction();
  const save = async (): Promise<void> => {
    const policy = await parsePolicy(api, text);
    if ((await readPolicy(api, id)) !== draft?.base)
      throw new Error(
        "The policy has changed since you began to edit it. Copy what you need, discard your edits, and make them again.",
      );
    await api.send("PUT", path`/v1/sandboxes/${id}/policy`, policy);
    setDraft(undefined);
  };
  const suggest = async (): Promise<void> =>
    edit((await api.send<SuggestedPolicy>("GET", path`/v1/sandboxes/${id}/policy/suggestion`)).toml);
  const mistakeId = useId();
  const lines = text.split("\n");
  return (
    <Section
      title="Rules"
      actions={
        can("use") &&
        (draft ? (
          <>
            <button type="button" onClick={() => setDraft(undefined)}>
              Discard
            </button>
            <button
              type="button"
              className="primary"
              disabled={mistake !== null}
              aria-busy={action.isBusy}
              onClick={() => action.run(save)}
            >
              Save
            </button>
          </>
        ) : (
          <ActionButton onClick={suggest}>Suggest from its traffic</ActionButton>
        ))
      }
    >
      {can("use") && /^host_ports\b/m.test(text) && (
        <p className="notice warning">
          A policy with <code>host_ports</code> can be saved only with <code>airlock policy set</code> on the host.
        </p>
      )}
      {draft && <Problem error={action.error} />}
      <div className="editor">
        <div className="editor-lines" aria-hidden="true">
          {lines.map((line, index) => (
            <div key={index} className={index + 1 === mistake?.line ? "mistake" : undefined}>
              {line || " "}
            </div>
          ))}
        </div>
        <textarea
          {...VERBATIM}
          aria-label="Policy"
          aria-invalid={mistake !== null}
          aria-describedby={mistakeId}
          readOnly={!can("use") || action.isBusy}
          value={text}
          onChange={(event) => edit(event.target.value)}
        />
      </div>
      <p id={mistakeId} role="status" className={mistake ? "notice bad" : "muted"}>
        {mistake
          ? visible(mistake.line > 0 ? `Line ${mistake.line}: ${mistake.message}` : mistake.message)
          : draft
            ? "These edits are not saved yet."
            : "These rules are in force."}
      </p>
    </Section>
  );
}

function Trial({ id }: { id: string }): ReactNode {
  const { api } = useAccess();
  const [question, setQuestion] = useState<{ method: string; url: string }>();
  const ask = useCallback(
    (signal: AbortSignal) => api.send<Explanation>("POST", path`/v1/sandboxes/${id}/policy/explain`, question, signal),
    [api, id, question],
  );
  const answer = useLoad(question ? ask : null);
  const submit = (form: Form): void => setQuestion({ method: form.exact("method"), url: form.exact("url") });
  return (
    <Section title="Try a URL">
      <form className="card stack" onSubmit={submitting(submit)}>
        <Input
          label="URL"
          name="url"
          className="mono"
          placeholder="https://api.github.com/user"
          required
          hint="It is tried against the saved rules, and nothing is sent."
        />
        <div className="filters">
          <Select label="Method" name="method" options={METHODS} />
          <button>Try</button>
        </div>
        <div role="status">
          {question && (
            <Await loaded={answer}>
              {({ verdict, rule, reason, secrets, narrowest_rule }) => (
                <Facts
                  facts={{
                    Verdict: <Badge>{verdict}</Badge>,
                    Rule: rule !== "" && <Code>{rule}</Code>,
                    Reason: reason !== "" && withoutCliAdvice(reason),
                    Secrets: secrets.length > 0 && <CodeList items={secrets} />,
                    "Would allow it": narrowest_rule && <Code>{narrowest_rule}</Code>,
                  }}
                />
              )}
            </Await>
          )}
        </div>
      </form>
    </Section>
  );
}

export function PolicyTab({ id }: { id: string }): ReactNode {
  const { api } = useAccess();
  const saved = useLoad(
    useCallback((signal: AbortSignal) => readPolicy(api, id, signal), [api, id]),
    3000,
  );
  return (
    <div className="columns">
      <Await loaded={saved}>{(text) => <Editor id={id} saved={text} />}</Await>
      <Trial id={id} />
    </div>
  );
}
