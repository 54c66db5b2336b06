import { type ReactNode, useEffect, useMemo } from "react";

import { AccessContext, accessTo } from "../api/access";
import { isReachable, path } from "../api/client";
import type { Session } from "../api/types";
import { Link, navigate, usePathParts } from "../lib/router";
import { useStore } from "../lib/store";
import { visible } from "../lib/text";
import { Dialog, FailureToast } from "../ui/actions";
import { Empty, Page, Spinner } from "../ui/basics";
import { ProjectFrame } from "./ProjectFrame";
import { signedIn, signIn } from "./session";
import { SignInScreen } from "./SignInScreen";

function SignedIn({ session }: { session: Session }): ReactNode {
  const [project, view] = usePathParts();
  const access = useMemo(() => (project === undefined ? null : accessTo(project, session)), [project, session]);
  const start = path`/console/${project ?? session.roles[0]?.project ?? ""}/sandboxes`;
  useEffect(() => {
    if (view === undefined) navigate(start, "replace");
  }, [view, start]);
  if (view === undefined) return null;
  if (access === null) {
    return (
      <main>
        <Page title="No access">
          <Empty title="You have no role in this project">
            Ask the operator for one, or go to <Link href="/console/">your own project</Link>.
          </Empty>
        </Page>
      </main>
    );
  }
  return (
    <AccessContext value={access}>
      <ProjectFrame key={`${session.id} ${project}`} session={session} />
    </AccessContext>
  );
}

export function App(): ReactNode {
  const state = useStore(signedIn);
  const isAway = !useStore(isReachable);
  return (
    <>
      {isAway && (
        <p className="offline" role="alert">
          <strong>The daemon does not answer.</strong> What you see may be out of date, and the console keeps trying. If
          the daemon is back and this stays, run <code>airlock console</code> for a new link.
        </p>
      )}
      {state === undefined ? (
        <Spinner />
      ) : state.session ? (
        <SignedIn session={state.session} />
      ) : (
        <SignInScreen error={state.error} />
      )}
      {state?.session && state.link && (
        <Dialog
          title="Sign in with this link?"
          verb="Use the link"
          onSubmit={() => signIn({ link: state.link }).then(() => navigate("/console/"))}
          onClose={() => signedIn.set({ session: signedIn.get()?.session })}
        >
          <p>You are signed in as {visible(state.session.actor)} already. Use the link only if you made it yourself.</p>
        </Dialog>
      )}
      <FailureToast />
    </>
  );
}
