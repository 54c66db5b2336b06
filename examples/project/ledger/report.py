from collections import defaultdict
from decimal import Decimal

from ledger.entries import Entry


def totals(entries: list[Entry]) -> list[tuple[str, Decimal]]:
    """By category, largest first."""
    sums: defaultdict[str, Decimal] = defaultdict(Decimal)
    for entry in entries:
        sums[entry.category] += entry.amount
    return sorted(sums.items(), key=lambda item: -item[1])
