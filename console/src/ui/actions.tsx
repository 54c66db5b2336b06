// Buttons and dialogs that change something, and show why if that fails.
import { type ReactNode, type SyntheticEvent, useId, useState } from "react";

import { useAccess } from "../api/access";
import { messageOf } from "../api/client";
import { noteChange } from "../api/hooks";
import { Store, useStore } from "../lib/store";
import { visible, visibleLines } from "../lib/text";
import { Problem } from "./basics";
import { Form } from "./forms";

/** The latest failure of a button that has no place of its own to show one. */
const lastFailure = new Store<string | null>(null);

export function showFailure(error: unknown): void {
  lastFailure.set(messageOf(error));
}

export function FailureToast(): ReactNode {
  const message = useStore(lastFailure);
  return (
    message !== null && (
      <div className="toast notice bad" role="alert">
        <span>{visibleLines(message)}</span>
        <button type="button" className="small" onClick={() => lastFailure.set(null)}>
          Dismiss
        </button>
      </div>
    )
  );
}

export interface Action {
  isBusy: boolean;
  error: unknown;
  run: (work: () => Promise<unknown>) => void;
}

/** Runs one piece of work at a time, and then has the screen read again. */
export function useAction(): Action {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<unknown>();
  const run = (work: () => Promise<unknown>): void => {
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    void work()
      .catch(setError)
      .finally(() => {
        setBusy(false);
        noteChange();
      });
  };
  return { isBusy, error, run };
}

/** A form's onSubmit, which keeps the browser from leaving the page. */
export function submitting(handle: (form: Form) => void): (event: SyntheticEvent<HTMLFormElement>) => void {
  return (event) => {
    event.preventDefault();
    handle(new Form(event.currentTarget));
  };
}

interface ActionButtonProps {
  className?: string;
  onClick: () => Promise<unknown>;
  children: ReactNode;
}

export function ActionButton({ className, onClick, children }: ActionButtonProps): ReactNode {
  const { isBusy, run } = useAction();
  const click = (): void => {
    lastFailure.set(null);
    run(() => onClick().catch(showFailure));
  };
  // A button that is `disabled` would lose the keyboard's focus.
  return (
    <button type="button" className={className} aria-busy={isBusy} aria-disabled={isBusy} onClick={click}>
      {children}
    </button>
  );
}

interface DialogProps {
  title: string;
  /** The text of the button that submits. */
  verb: string;
  destroys?: boolean;
  /** For a result that is shown only once. Other dialogs can be closed while their work goes on. */
  mustFinish?: boolean;
  /** The dialog closes, unless this returns something to show. */
  onSubmit: (form: Form) => Promise<ReactNode | void>;
  children?: ReactNode;
}

function showModal(dialog: HTMLDialogElement | null): void {
  dialog?.showModal();
}

export function Dialog({
  title,
  verb,
  destroys,
  mustFinish,
  onSubmit,
  onClose,
  children,
}: DialogProps & { onClose: () => void }): ReactNode {
  const { isBusy, error, run } = useAction();
  const [result, setResult] = useState<ReactNode>();
  const id = useId();
  // Closing the element, in place of just dropping it, returns the focus to where it was.
  const close = (): void => (document.getElementById(id) as HTMLDialogElement | null)?.close();
  const submit = async (form: Form): Promise<void> => {
    const shown = await onSubmit(form).catch((failure: unknown) => {
      const wasCancelled = failure instanceof DOMException && failure.name === "AbortError";
      if (document.getElementById(id) === null && !wasCancelled) showFailure(failure);
      throw failure;
    });
    if (shown) setResult(shown);
    else close();
  };
  return (
    <dialog
      id={id}
      ref={showModal}
      aria-labelledby={`${id}-title`}
      onClose={onClose}
      onCancel={(event) => mustFinish && isBusy && event.preventDefault()}
    >
      <form onSubmit={submitting((form) => run(() => submit(form)))}>
        <h2 id={`${id}-title`}>{visible(title)}</h2>
        {result ?? children}
        <Problem error={error} />
        <div className="actions">
          <button type="button" disabled={mustFinish && isBusy} onClick={close}>
            {result || isBusy ? "Close" : "Cancel"}
          </button>
          {!result && (
            <button className={destroys ? "danger" : "primary"} aria-busy={isBusy} aria-disabled={isBusy}>
              {verb}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

export function DialogButton({
  label,
  className,
  ...dialog
}: DialogProps & { label: string; className?: string }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" className={className} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && <Dialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

interface RemoveProps {
  /** Such as "the volume data". */
  subject: string;
  target: string;
  verb?: string;
  onRemoved?: () => void;
  /** Says what will be lost. */
  children: string;
}

export function RemoveButton({ subject, target, verb = "Remove", onRemoved, children }: RemoveProps): ReactNode {
  const { api } = useAccess();
  return (
    <DialogButton
      label={verb}
      className="risky"
      title={`${verb} ${subject}?`}
      verb={verb}
      destroys
      onSubmit={() => api.send("DELETE", target).then(onRemoved)}
    >
      <p>{children}</p>
    </DialogButton>
  );
}
