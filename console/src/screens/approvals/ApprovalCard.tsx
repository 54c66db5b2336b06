import { memo, type ReactNode, useState } from "react";

import { useAccess } from "../../api/access";
import { path } from "../../api/client";
import { useGet } from "../../api/hooks";
import type { Approval, RefUpdate, Sandbox } from "../../api/types";
import { Link } from "../../lib/router";
import { nameOf, visible } from "../../lib/text";
import { ActionButton, DialogButton } from "../../ui/actions";
import { Badge, Block, Code, CodeList, CopyButton, Facts, When } from "../../ui/basics";
import { Input } from "../../ui/forms";
import { Table } from "../../ui/Table";
import { formatJson } from "./formatJson";

// The daemon lists no more.
const MOST_COMMITS = 20;

function RefChange({ update }: { update: RefUpdate }): ReactNode {
  if (/^0+$/.test(update.new_id)) return <Badge>deleted</Badge>;
  const [from, to] = [update.old_id.slice(0, 10), update.new_id.slice(0, 10)];
  return /^0+$/.test(update.old_id) ? (
    <>
      <Badge like="added">new</Badge> <Code>{to}</Code>
    </>
  ) : (
    <Code>{`${from} → ${to}`}</Code>
  );
}

const Content = memo(function Content({
  approval: { refs, commits, body, body_complete },
}: {
  approval: Approval;
}): ReactNode {
  if (refs.length > 0) {
    return (
      <>
        <Table
          label="Refs"
          rows={refs}
          first={refs.length}
          keyOf={(_, index) => index}
          columns={{ Ref: (each) => <Code>{each.ref}</Code>, Change: (each) => <RefChange update={each} /> }}
        />
        <Table
          label="Commits"
          rows={commits}
          keyOf={(_, index) => index}
          columns={{
            Commit: (each) => <Code>{each.id.slice(0, 10)}</Code>,
            Subject: (each) => each.subject,
            Author: (each) => each.author,
          }}
        />
        {commits.length >= MOST_COMMITS && (
          <p className="notice warning">The push may bring more commits than these {MOST_COMMITS}.</p>
        )}
      </>
    );
  }
  return (
    <>
      {body !== "" && <Block label="The request's body">{formatJson(body) ?? body}</Block>}
      {!body_complete && <p className="notice warning">More will be sent than is shown here.</p>}
    </>
  );
});

export function ApprovalCard({ approval, isWaiting }: { approval: Approval; isWaiting: boolean }): ReactNode {
  const { api, href, canApprove } = useAccess();
  const { id, sandbox } = approval;
  const sender = useGet<Sandbox>(path`/v1/sandboxes/${sandbox}`).data;
  const [outcome, setOutcome] = useState<string>();
  const answer = async (verb: "approve" | "deny", request: object, said: string): Promise<void> => {
    await api.send("POST", path`/v1/approvals/${id}/${verb}`, request);
    setOutcome(said);
  };
  const link = href(path`/approvals/${id}`);
  const isOpen = isWaiting && outcome === undefined;
  return (
    <article className={isOpen ? "card stack approval" : "card stack approval ended"}>
      <h2>
        <Link href={link}>
          <strong>{approval.refs.length > 0 ? "git push" : visible(approval.method) || "Connect"}</strong>{" "}
          {visible(approval.refs.length > 0 ? approval.url.replace(/\/git-receive-pack$/, "") : approval.url)}
        </Link>
      </h2>
      <Facts
        facts={{
          Sandbox: <Link href={href(path`/sandboxes/${sandbox}/network`)}>{sender ? nameOf(sender) : sandbox}</Link>,
          "Held by": <Code>{approval.rule}</Code>,
          "Secrets added": <CodeList items={approval.secrets} />,
          "Times out": isOpen ? <When time={approval.expires_at} /> : "–",
        }}
      />
      <Content approval={approval} />
      {approval.headers.length > 0 && (
        <details>
          <summary>Headers ({approval.headers.length})</summary>
          <Block label="The request's headers">{approval.headers.map(visible).join("\n")}</Block>
        </details>
      )}
      <div className="actions answers">
        {!isOpen && <strong role="status">{outcome ?? "This request no longer waits."}</strong>}
        {!canApprove && <span className="muted">Your role may not answer requests. An admin can.</span>}
        {canApprove && (
          <>
            <ActionButton className="primary" onClick={() => answer("approve", {}, "Approved once.")}>
              Approve once
            </ActionButton>
            <ActionButton
              onClick={() => answer("approve", { always: true }, "Approved. The same will not wait again.")}
            >
              Approve always
            </ActionButton>
            <DialogButton
              label="Deny"
              className="risky"
              title="Deny this request"
              verb="Deny"
              destroys
              onSubmit={(form) => answer("deny", { reason: form.text("reason") ?? "" }, "Denied.")}
            >
              <Input
                label="Reason"
                name="reason"
                maxLength={500}
                placeholder="Optional"
                hint="The agent is told this, so say what it should do instead."
              />
            </DialogButton>
          </>
        )}
        <CopyButton text={location.origin + link}>Copy link</CopyButton>
      </div>
    </article>
  );
}
