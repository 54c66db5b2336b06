"""Adds up a CSV file in a sandbox with no network, and brings back a chart. It needs the code-interpreter template.

Usage: eval "$(airlock env e2b)"; python3 chart.py ../project/tests/expenses.csv chart.png
"""

import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Sandbox

# A model would write this.
ANALYSIS = """
import pandas as pd
totals = pd.read_csv("expenses.csv").groupby("category", as_index=False)["amount"].sum()
totals.plot.bar(x="category", y="amount", title="Expenses")
totals
"""


def main() -> None:
    table, picture = map(Path, sys.argv[1:])
    with Sandbox.create(allow_internet_access=False) as sandbox:
        sandbox.files.write("expenses.csv", table.read_bytes())
        execution = sandbox.run_code(ANALYSIS)
    if execution.error:
        sys.exit(execution.error.traceback)
    print(execution.text)
    picture.write_bytes(base64.b64decode(next(result.png for result in execution.results if result.png)))


if __name__ == "__main__":
    main()
