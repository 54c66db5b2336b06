import { Store } from "../lib/store";

const THEME_KEY = "airlock-theme";

/** "light", "dark", or "system" for the one that the user's desktop has. */
export const theme = new Store(localStorage.getItem(THEME_KEY) ?? "system");

export function applyTheme(): void {
  document.documentElement.dataset.theme = theme.get();
}

export function chooseTheme(name: string): void {
  localStorage.setItem(THEME_KEY, name);
  theme.set(name);
  applyTheme();
}
