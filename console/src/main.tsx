import { createRoot } from "react-dom/client";

import { App } from "./shell/App";
import { applyTheme } from "./shell/theme";
import { resumeSession } from "./shell/session";

applyTheme();
void resumeSession();
// Pasting a sign-in link into an open console changes only the fragment, and loads nothing.
addEventListener("hashchange", () => void resumeSession());
createRoot(document.getElementById("root") ?? document.body).render(<App />);
