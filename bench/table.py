"""Results as the rows of a Markdown table."""

from figures import Report

HEAD = "| Part | Measure | Airlock | Baseline | Ratio | Target |\n|---|---|---|---|---|---|"
# What a figure's name ends in, and the unit that this stands for.
UNITS = {"_ms": "ms", "_mib": "MiB", "_mb_per_s": "MB/s", "_per_s": "a second"}


def describe_figure(report: Report, name: str | None) -> str:
    if name is None:
        return ""
    figure = report["figures"][name]
    unit = next((unit for ending, unit in UNITS.items() if name.endswith(ending)), "")
    digits = 1 if figure["median"] < 100 else 0
    worst = f" ({figure['p99']:,.{digits}f})" if figure["samples"] > 1 else ""
    return f"{figure['median']:,.{digits}f} {unit}".strip() + worst


def describe_target(result: Report) -> str:
    bound = next((f"{name.replace('_', ' ')} {result[name]}" for name in ("at_most", "at_least") if name in result), "")
    return bound.capitalize() + ("" if result["met"] else ": **missed**")


def rows_of(part: str, report: Report) -> list[str]:
    """A row for each ratio, and then one for each figure that is in no ratio."""
    rows = []
    unused = dict.fromkeys(report["figures"])
    for name, result in report["targets"].items():
        compared = [result.get("figure"), result.get("baseline")]
        figures = [describe_figure(report, each) for each in compared]
        rows.append([name, *figures, f"{result['value']:.3g}", describe_target(result)])
        unused = {each: None for each in unused if each not in compared}
    rows += [[name, describe_figure(report, name), "", "", ""] for name in unused]
    return [f"| {part} | {name.replace('_', ' ')} | {' | '.join(cells)} |" for name, *cells in rows]
