import unittest
from decimal import Decimal
from pathlib import Path

from ledger.entries import Entry, read_entries
from ledger.report import totals

SAMPLE = Path(__file__).with_name("expenses.csv").read_text().splitlines()


class LedgerTest(unittest.TestCase):
    def test_reads_every_row(self) -> None:
        assert len(read_entries(SAMPLE)) == 3

    def test_amounts_are_exact(self) -> None:
        assert read_entries(SAMPLE)[1] == Entry("travel", Decimal("80.10"))

    def test_a_bad_amount_names_its_line(self) -> None:
        with self.assertRaisesRegex(ValueError, "line 5"):  # noqa: PT027
            read_entries([*SAMPLE, "food,lots"])

    def test_totals_come_largest_first(self) -> None:
        assert totals(read_entries(SAMPLE)) == [("travel", Decimal("80.10")), ("books", Decimal("19.70"))]

    def test_no_entries_give_no_totals(self) -> None:
        assert totals([]) == []
