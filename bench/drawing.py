"""Draws each result as a bar, scaled so that its target lies on one line."""

from html import escape

from figures import Report

WIDTH, ROW, TOP = 860, 22, 54
BARS_AT, TARGET_LENGTH, LONGEST = 330, 170, 340
MET, MISSED = "#2a7f62", "#c2452d"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw_row(y: int, label: str, result: Report) -> list[str]:
    bound = "at_least" if "at_least" in result else "at_most"
    length = max(1, min(LONGEST, TARGET_LENGTH * result["value"] / result[bound]))
    colour, remark = (MET, "") if result["met"] else (MISSED, ": missed")
    return [
        text(BARS_AT - 8, y + 12, label.replace("_", " "), "end"),
        f'<rect x="{BARS_AT}" y="{y}" width="{length:.0f}" height="{ROW - 6}" fill="{colour}"/>',
        text(
            BARS_AT + max(length, TARGET_LENGTH) + 8,
            y + 12,
            f"{result['value']:.3g} ({bound.replace('_', ' ')} {result[bound]}{remark})",
        ),
    ]


def draw(results: Report) -> str:
    rows = [
        (f"{part}: {name}", result)
        for part, report in results["parts"].items()
        for name, result in report["targets"].items()
        if "at_least" in result or "at_most" in result
    ]
    bottom, line = TOP + ROW * len(rows), BARS_AT + TARGET_LENGTH
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 8}" font-family="sans-serif" '
            'font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            text(
                8,
                20,
                f"Airlock beside its baselines: {results['engine']}, {results['cores']} cores of {results['cpu']}",
            ),
            text(line, TOP - 10, "target", "middle"),
            *(shape for number, row in enumerate(rows) for shape in draw_row(TOP + ROW * number, *row)),
            f'<path d="M{line} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
            "</svg>\n",
        ]
    )
