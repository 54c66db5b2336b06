import csv
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation


@dataclass(frozen=True)
class Entry:
    category: str
    amount: Decimal


def read_entries(lines: Iterable[str]) -> list[Entry]:
    entries = []
    for number, row in enumerate(csv.DictReader(lines), start=2):
        try:
            entries.append(Entry(row["category"], Decimal(row["amount"])))
        except InvalidOperation:
            raise ValueError(f"line {number}: {row['amount']!r} is not an amount") from None
    return entries
