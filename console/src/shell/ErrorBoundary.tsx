import { Component, type ReactNode } from "react";

import { Problem } from "../ui/basics";

/** Keeps the menu on the page if a screen cannot be drawn, as when the terminal's code has failed to load. */
export class ErrorBoundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  override render(): ReactNode {
    if (this.state.error === undefined) return this.props.children;
    return (
      <>
        <h1>This page could not be shown</h1>
        <Problem error={this.state.error} />
        <button type="button" onClick={() => location.reload()}>
          Reload
        </button>
      </>
    );
  }
}
