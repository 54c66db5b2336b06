import { type ReactNode, useState } from "react";

import { formatCount } from "../lib/format";
import { visible } from "../lib/text";

interface Props<Row> {
  label: string;
  rows: Row[];
  keyOf: (row: Row, index: number) => string | number;
  /** By heading. A column that is false is left out. */
  columns: Record<string, ((row: Row) => ReactNode) | false>;
  actions?: ((row: Row) => ReactNode) | false;
  empty?: ReactNode;
  /** How many rows are drawn at first, so that a long list costs no more than a short one. */
  first?: number;
}

/** On a phone, each row becomes a card. */
export function Table<Row>({ label, rows, keyOf, columns, actions, empty, first = 100 }: Props<Row>): ReactNode {
  const [shown, setShown] = useState(first);
  if (rows.length === 0) return empty;
  const cells = Object.entries(columns).flatMap(([heading, cell]) => (cell ? [{ heading, cell }] : []));
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {cells.map(({ heading }) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
            {actions && (
              <th scope="col">
                <span className="unseen">Actions</span>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row, index) => (
            <tr key={keyOf(row, index)}>
              {cells.map(({ heading, cell }) => {
                const content = cell(row);
                return (
                  <td key={heading} data-heading={heading}>
                    <div>{typeof content === "string" ? visible(content) : content}</div>
                  </td>
                );
              })}
              {actions && (
                <td className="row-actions">
                  <div className="actions">{actions(row)}</div>
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <button type="button" className="more" onClick={() => setShown(shown + 100)}>
          Show more ({formatCount(rows.length - shown)} left)
        </button>
      )}
    </div>
  );
}
