// A command's terminal. The guest keeps the command and its output, so a reload only has to read that again.
import { FitAddon } from "@xterm/addon-fit";
import { Terminal as Emulator } from "@xterm/xterm";
import { type ReactNode, useCallback, useEffect, useRef, useState } from "react";

import { useAccess } from "../../api/access";
import { type Api, path } from "../../api/client";
import { useFollow } from "../../api/hooks";
import { Problem } from "../../ui/basics";
import { OutputReader } from "./output";

const OSC_HYPERLINK = 8;
// The emulator loops as often as one of these sequences says, which could be two billion times.
const COUNTED_SEQUENCES = ["S", "T", "L", "M", "I", "Z", "b"];
const LARGEST_COUNT = 1000;
// It lets the page draw only between two writes.
const BYTES_IN_A_WRITE = 1024;
// A guest can have the emulator answer it, and need not read the answers.
const MOST_UNSENT_CHARACTERS = 2 ** 22;

class Connection {
  readonly emulator = new Emulator({
    fontSize: 14,
    fontFamily: "ui-monospace, Menlo, Consolas, monospace",
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: { background: "#0d1417" },
  });
  readonly #fit = new FitAddon();
  readonly #target: string;
  readonly #reader: OutputReader;
  // Only once old output is drawn. That may ask the terminal questions, whose answers must not reach today's prompt.
  #isAttached = false;
  #unsent = "";
  #isSending = false;

  constructor(
    readonly api: Api,
    id: string,
    command: string,
    readonly onError: (error: unknown) => void,
  ) {
    this.#target = path`/v1/sandboxes/${id}/commands/${command}`;
    this.#reader = new OutputReader(api, id, command);
    this.emulator.loadAddon(this.#fit);
    // A guest's link could show one address and open another.
    this.emulator.parser.registerOscHandler(OSC_HYPERLINK, () => true);
    for (const final of COUNTED_SEQUENCES)
      this.emulator.parser.registerCsiHandler(
        { final },
        ([count]) => Number(count) * (final === "b" ? this.#lastCellLength() : 1) > LARGEST_COUNT,
      );
    this.emulator.onData((text) => void this.#type(text));
    this.emulator.onResize(() => this.#tellSize());
  }

  fit(): void {
    this.#fit.fit();
  }

  // A cell can hold any number of combining marks.
  #lastCellLength(): number {
    const { active } = this.emulator.buffer;
    const line = active.getLine(active.baseY + active.cursorY);
    return Math.max(1, ...[1, 2].map((back) => line?.getCell(active.cursorX - back)?.getChars().length ?? 0));
  }

  #draw(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length; at += BYTES_IN_A_WRITE)
      this.emulator.write(bytes.subarray(at, at + BYTES_IN_A_WRITE));
    return new Promise((resolve) => this.emulator.write(new Uint8Array([]), resolve));
  }

  #tellSize(): void {
    const { rows, cols } = this.emulator;
    if (this.#isAttached) this.api.send("POST", `${this.#target}/resize`, { rows, cols }).catch(this.onError);
  }

  // One request at a time, so that keys arrive in their order.
  async #type(text: string): Promise<void> {
    if (!this.#isAttached || this.#unsent.length > MOST_UNSENT_CHARACTERS) return;
    this.#unsent += text;
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#unsent !== "" && this.#isAttached) {
      const body = this.#unsent;
      this.#unsent = "";
      await this.api.request("POST", `${this.#target}/stdin`, { body }).catch(this.onError);
    }
    this.#unsent = "";
    this.#isSending = false;
  }

  async follow(signal: AbortSignal, onStatus: (status: string) => void): Promise<void> {
    let lastStatus = "Connecting again. What you type now is not sent.";
    try {
      for await (const piece of this.#reader.read(signal)) {
        if (piece.type === "bytes") {
          await this.#draw(piece.bytes);
        } else if (piece.type === "current") {
          this.#isAttached = true;
          this.onError(undefined);
          this.#tellSize();
          onStatus("Connected. F6 takes the keyboard out of the terminal.");
        } else {
          lastStatus = `The command has ended, with status ${piece.code}.`;
        }
      }
    } finally {
      this.#isAttached = false;
      onStatus(lastStatus);
    }
  }
}

export default function Terminal({ id, command }: { id: string; command: string }): ReactNode {
  const { api } = useAccess();
  const [status, setStatus] = useState("Connecting…");
  const [inputError, setInputError] = useState<unknown>();
  const [connection] = useState(() => new Connection(api, id, command, setInputError));
  const screen = useRef<HTMLDivElement>(null);
  const statusLine = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    if (screen.current === null) return;
    const { emulator } = connection;
    emulator.open(screen.current);
    emulator.attachCustomKeyEventHandler((event) => {
      if (event.key !== "F6") return true;
      event.preventDefault();
      statusLine.current?.focus();
      return false;
    });
    connection.fit();
    emulator.focus();
    const observer = new ResizeObserver(() => connection.fit());
    observer.observe(screen.current);
    return () => {
      observer.disconnect();
      emulator.dispose();
    };
  }, [connection]);
  const error = useFollow(useCallback((signal: AbortSignal) => connection.follow(signal, setStatus), [connection]));
  return (
    <>
      <Problem error={error ?? (status.startsWith("Connected") && inputError)} />
      <div className="terminal-frame">
        <div ref={screen} />
      </div>
      <p ref={statusLine} className="muted" role="status" tabIndex={-1}>
        {!error && status}
      </p>
    </>
  );
}
