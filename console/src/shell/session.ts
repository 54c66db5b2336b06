// Signing in and out.
import { Api, hasCode, sessionRefusal, sessionToken, TOKEN_KEY } from "../api/client";
import { isPassing, sleep } from "../api/hooks";
import type { NewSession, OpenIdAttempt, Session, SignIn } from "../api/types";
import { navigate } from "../lib/router";
import { Store } from "../lib/store";

const ATTEMPT_KEY = "airlock-openid";
const api = new Api();

/** Undefined until it is known. With no session, `error` may say why there is none. `link` has been opened while
 * there was a session, and waits for the user's consent, since someone else may have sent it. */
export const signedIn = new Store<{ session?: Session; error?: unknown; link?: string | null } | undefined>(undefined);

function endSession(error?: unknown): void {
  sessionToken.clear();
  signedIn.set({ error });
}

sessionRefusal.subscribe(() => sessionRefusal.get() !== null && endSession(sessionRefusal.get()));
// Another tab has signed in or out.
addEventListener("storage", (event) => event.key === TOKEN_KEY && void resumeSession());

export async function signIn(proof: SignIn): Promise<void> {
  const { token, ...session } = await api.send<NewSession>("POST", "/v1/session", proof);
  sessionToken.set(token);
  sessionRefusal.set(null);
  signedIn.set({ session });
}

export async function signOut(): Promise<void> {
  await api.send("DELETE", "/v1/session");
  endSession();
}

export async function goToProvider(): Promise<void> {
  const attempt = await api.send<OpenIdAttempt>("POST", "/v1/sign-in/openid");
  // The provider sends the browser back to console_url, and only that origin could read what is stored here.
  const home = new URL(new URL(attempt.url).searchParams.get("redirect_uri") ?? "").origin;
  if (home !== location.origin) return location.assign(home + location.pathname + location.search);
  sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify({ ...attempt, url: location.href }));
  location.assign(attempt.url);
}

/** What a link or the OpenID provider has put into the URL. This takes it out of the browser's history. */
function takeProofFromUrl(): SignIn | null {
  const link = new URLSearchParams(location.hash.slice(1)).get("link");
  if (link !== null) {
    navigate(location.pathname + location.search, "replace");
    return { link };
  }
  const reply = new URLSearchParams(location.search);
  if (location.pathname !== "/console/" || !reply.has("state")) return null;
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT_KEY) ?? "null") as OpenIdAttempt | null;
  sessionStorage.removeItem(ATTEMPT_KEY);
  navigate(attempt?.url ?? "/console/", "replace");
  if (attempt?.state !== reply.get("state")) throw new Error("That sign-in was not begun in this tab. Sign in again.");
  const code = reply.get("code");
  if (code === null)
    throw new Error(`The provider has refused the sign-in: ${reply.get("error_description") ?? reply.get("error")}`);
  return { openid: { code, verifier: attempt.verifier } };
}

async function currentSession(): Promise<Session | undefined> {
  for (; sessionToken.get() !== null; await sleep(1000)) {
    try {
      return await api.send<Session>("GET", "/v1/session");
    } catch (error) {
      if (hasCode(error, "unauthorized")) break;
      if (!isPassing(error)) throw error;
    }
  }
  return undefined;
}

export async function resumeSession(): Promise<void> {
  try {
    const proof = takeProofFromUrl();
    const session = await currentSession();
    if (proof !== null && session === undefined) await signIn(proof);
    else signedIn.set({ session, link: proof?.link, error: sessionRefusal.get() });
  } catch (error) {
    signedIn.set({ error });
  }
}
