import type { ReactNode } from "react";

interface Props {
  title: string;
  /** The values of each series are oldest first. */
  series: { name?: string; values: number[] }[];
  /** The top of the scale. Without one, the scale follows the values. */
  limit?: number;
  format: (value: number) => string;
}

export function Chart({ title, series, limit, format }: Props): ReactNode {
  const top = Math.max(limit ?? 0, ...series.flatMap((each) => each.values), 1);
  // The values spread over the whole width, however few there are yet.
  const pointsOf = (values: number[]): string =>
    (values.length === 1 ? [...values, ...values] : values)
      .map((value, index, all) => `${(100 * index) / (all.length - 1)},${39 - (38 * value) / top}`)
      .join(" ");
  return (
    <figure className="card chart">
      <figcaption>
        <span className="muted">{title}</span>
        <span>
          {series.map(({ name, values }, index) => (
            <span key={index} className={name && `legend series-${index}`}>
              <strong>{format(values.at(-1) ?? 0)}</strong> {name && <span className="muted">{name} </span>}
            </span>
          ))}
          {limit !== undefined && <span className="muted">of {format(limit)}</span>}
        </span>
      </figcaption>
      <svg viewBox="0 0 100 40" preserveAspectRatio="none" aria-hidden="true">
        <path className="grid" d="M0 1H100M0 20H100M0 39H100" />
        {series.map(({ values }, index) => (
          <g key={index} className={`series-${index}`}>
            <polygon points={`0,39 ${pointsOf(values)} 100,39`} />
            <polyline points={pointsOf(values)} />
          </g>
        ))}
      </svg>
    </figure>
  );
}
