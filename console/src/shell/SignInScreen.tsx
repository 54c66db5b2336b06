import { type ReactNode, useEffect } from "react";

import { Api } from "../api/client";
import { useLoad } from "../api/hooks";
import type { SignInOptions } from "../api/types";
import { submitting, useAction } from "../ui/actions";
import { Copyable, Problem } from "../ui/basics";
import { Input } from "../ui/forms";
import { goToProvider, signIn } from "./session";

function loadOptions(signal: AbortSignal): Promise<SignInOptions> {
  return new Api().get("/v1/sign-in", signal);
}

export function SignInScreen({ error }: { error: unknown }): ReactNode {
  const provider = useLoad(loadOptions).data?.openid_provider;
  const action = useAction();
  useEffect(() => {
    document.title = "Sign in · Airlock";
  }, []);
  return (
    <main className="sign-in">
      <div className="card">
        <img src="/console/-/icon.svg" alt="" width={44} height={44} />
        <h1>Sign in to Airlock</h1>
        <Problem error={action.error ?? error} />
        {provider && (
          <button type="button" className="primary" onClick={() => action.run(goToProvider)}>
            Continue with {provider}
          </button>
        )}
        <form onSubmit={submitting((form) => action.run(() => signIn({ key: form.text("key") })))}>
          <Input label="API key" name="key" type="password" placeholder="alk_…" required />
          <button className={provider ? undefined : "primary"} aria-busy={action.isBusy}>
            Sign in with the key
          </button>
        </form>
        <p className="muted">On the host itself, this command prints a link that signs you in:</p>
        <Copyable>airlock console</Copyable>
      </div>
    </main>
  );
}
