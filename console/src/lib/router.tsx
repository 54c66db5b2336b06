// Every view has a URL below /console/, and the URL is all that says which view is shown.
import type { ComponentProps, MouseEvent, ReactNode } from "react";

import { Store, useStore } from "./store";

const current = new Store(new URL(location.href));
addEventListener("popstate", () => current.set(new URL(location.href)));

export function navigate(href: string, how: "push" | "replace" = "push"): void {
  history[`${how}State`](null, "", href);
  current.set(new URL(location.href));
}

/** The parts of the path after /console/. */
export function usePathParts(): string[] {
  const parts = useStore(current).pathname.split("/").slice(2).filter(Boolean);
  // URLSearchParams unescapes what it can, where decodeURIComponent() would throw.
  return parts.map((part) => new URLSearchParams(`=${part.replace(/[+&]/g, encodeURIComponent)}`).get("") ?? "");
}

/** A parameter of the URL's query. Setting it adds nothing to the browser's history. */
export function useParameter(name: string, usual = ""): [string, (value: string) => void] {
  const set = (value: string): void => {
    const url = new URL(location.href);
    if (value === usual) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
    navigate(url.href, "replace");
  };
  return [useStore(current).searchParams.get(name) ?? usual, set];
}

export function Link({ href, ...rest }: ComponentProps<"a"> & { href: string }): ReactNode {
  const onClick = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(href);
    scrollTo(0, 0);
  };
  return <a {...rest} href={href} onClick={onClick} />;
}
