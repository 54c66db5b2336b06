import { type ReactNode, useState } from "react";

import { useAccess } from "../../api/access";
import { type Page as ListPage, path } from "../../api/client";
import { type Loaded, useList } from "../../api/hooks";
import type { Approval } from "../../api/types";
import { Link } from "../../lib/router";
import { Await, Empty, Page } from "../../ui/basics";
import { ApprovalCard } from "./ApprovalCard";

const MOST_CARDS = 50;

// A request that has ended keeps its place. Otherwise a guest could withdraw a harmless one just as it is being
// approved, and have the next slide under the pointer.
function Cards({ waiting, empty }: { waiting: Approval[]; empty: ReactNode }): ReactNode {
  const [shown, setShown] = useState<Approval[]>([]);
  const unseen = waiting.filter(({ id }) => !shown.some((each) => each.id === id));
  if (unseen.length > 0 && shown.length < MOST_CARDS) setShown([...shown, ...unseen].slice(0, MOST_CARDS));
  if (shown.length === 0) return empty;
  const isWaiting = ({ id }: Approval): boolean => waiting.some((each) => each.id === id);
  return (
    <>
      <div className="heading">
        <span className="muted together" role="status">
          {waiting.length} waiting{unseen.length > 0 && `, ${unseen.length} of them not shown`}
        </span>
        <div className="actions">
          <button
            type="button"
            className="small"
            disabled={shown.every(isWaiting)}
            onClick={() => setShown(shown.filter(isWaiting))}
          >
            Clear ended
          </button>
        </div>
      </div>
      {shown.map((approval) => (
        <ApprovalCard key={approval.id} approval={approval} isWaiting={isWaiting(approval)} />
      ))}
    </>
  );
}

function OneApproval({ id }: { id: string }): ReactNode {
  const { href } = useAccess();
  const gone = (
    <Empty title="This request no longer waits">
      It was answered, was withdrawn or has timed out. <Link href={href(path`/audit?search=${id}`)}>The audit log</Link>{" "}
      says which.
    </Empty>
  );
  return (
    <Await loaded={useList<Approval>("/v1/approvals", 2000)}>
      {(all) => <Cards waiting={all.filter((each) => each.id === id)} empty={gone} />}
    </Await>
  );
}

/** `latest` is the first page of the requests that wait. With an id, only that request is shown. */
export function ApprovalsScreen({ latest, id }: { latest: Loaded<ListPage<Approval>>; id?: string }): ReactNode {
  const none = (
    <Empty title="No request is waiting" command="airlock create --ask 'POST api.github.com'">
      A request that matches one of a sandbox's ask rules waits here until someone answers it.
    </Empty>
  );
  return (
    <Page title={id === undefined ? "Approvals" : "Approval"}>
      <div className="inbox">
        {id === undefined ? (
          <Await loaded={latest}>{({ items }) => <Cards waiting={items} empty={none} />}</Await>
        ) : (
          <OneApproval id={id} />
        )}
      </div>
    </Page>
  );
}
