// Fields. A form is read when it is submitted, so what is typed, such as a secret, is in no component's state.
import { type ComponentProps, type ReactNode, useId } from "react";

import { visible } from "../lib/text";

/** What has been typed into a form. Blank fields read as null. */
export class Form {
  readonly #data: FormData;

  constructor(form: HTMLFormElement) {
    this.#data = new FormData(form);
  }

  exact(name: string): string {
    const value = this.#data.get(name);
    return typeof value === "string" ? value : "";
  }

  text(name: string): string | null {
    return this.exact(name).trim() || null;
  }

  number(name: string): number | null {
    return this.text(name) === null ? null : Number(this.text(name));
  }

  lines(name: string): string[] {
    return this.exact(name)
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  }

  isChecked(name: string): boolean {
    return this.#data.has(name);
  }

  checked(name: string): string[] {
    return this.#data.getAll(name).filter((value) => typeof value === "string");
  }
}

interface Labelled {
  label: string;
  hint?: ReactNode;
}

function Field({ label, hint, children }: Labelled & { children: (attributes: object) => ReactNode }): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

// Some browsers send what they check the spelling of to their maker.
export const VERBATIM = { spellCheck: false, autoComplete: "off", autoCapitalize: "off", autoCorrect: "off" };

export function Input({ label, hint, ...rest }: Labelled & ComponentProps<"input">): ReactNode {
  return (
    <Field label={label} hint={hint}>
      {(attributes) => <input {...attributes} {...VERBATIM} {...rest} />}
    </Field>
  );
}

export function TextArea({ label, hint, ...rest }: Labelled & ComponentProps<"textarea">): ReactNode {
  return (
    <Field label={label} hint={hint}>
      {(attributes) => <textarea rows={3} {...attributes} {...VERBATIM} {...rest} />}
    </Field>
  );
}

/** An option is a value, or a value and its text. */
type Options = readonly (string | readonly [string, string])[];

export function Select({
  label,
  hint,
  options,
  ...rest
}: Labelled & ComponentProps<"select"> & { options: Options }): ReactNode {
  return (
    <Field label={label} hint={hint}>
      {(attributes) => (
        <select {...attributes} {...rest}>
          {options.map((option) => {
            const [value, text] = typeof option === "string" ? [option, option] : option;
            return (
              <option key={value} value={value}>
                {visible(text)}
              </option>
            );
          })}
        </select>
      )}
    </Field>
  );
}

export function Checkbox({ label, ...rest }: { label: string } & ComponentProps<"input">): ReactNode {
  return (
    <label className="checkbox">
      <input type="checkbox" {...rest} /> {visible(label)}
    </label>
  );
}

export const PERIODS: Options = [
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["1d", "Last day"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["all", "All time"],
];

/** The parameter `since` for one of PERIODS. */
export function sinceOf(period: string): string | null {
  return period === "all" ? null : period;
}
