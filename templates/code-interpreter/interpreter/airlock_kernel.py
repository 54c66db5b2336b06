"""An IPython extension, which runs inside each Python kernel. It adds no name to the user's own."""

import contextlib
import io
import json
import os
import random
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import JSONFormatter

_displaced: dict[str, str | None] = {}


def columns_of(frame: Any) -> Any:
    """Through pandas' own JSON, which knows what to do with dates and missing values."""
    table = json.loads(frame.to_json(orient="split", date_format="iso", double_precision=15, default_handler=str))
    return {str(name): [row[index] for row in table["data"]] for index, name in enumerate(frame.columns)}


def chart_of(figure: Any) -> Any:
    from e2b_charts import chart_figure_to_dict

    return chart_figure_to_dict(figure)


def plain_json_of(value: Any) -> Any:
    return json.loads(json.dumps(value, allow_nan=False, default=lambda item: item.tolist()))


class Form(JSONFormatter):
    """Not a registration by type, since matplotlib takes all those for its figures out again."""

    def __init__(self, module: str, names: list[str], convert: Callable[[Any], Any]) -> None:
        super().__init__()
        self.module, self.names, self.convert = module, names, convert

    def __call__(self, value: Any) -> Any:
        # A form that cannot be made must not turn a good result into an error.
        with contextlib.suppress(Exception):
            if any(isinstance(value, getattr(sys.modules.get(self.module), name)) for name in self.names):
                return self.convert(value)
        return super().__call__(value) if self.module == "builtins" else None


def load_ipython_extension(shell: Any) -> None:
    # Tracebacks are read by programs.
    shell.run_line_magic("colors", "nocolor")
    shell.display_formatter.formatters.update(
        {
            "e2b/data": Form("pandas", ["DataFrame"], columns_of),
            "e2b/chart": Form("matplotlib.figure", ["Figure"], chart_of),
            "application/json": Form("builtins", ["list", "dict"], plain_json_of),
        }
    )


def warm_up() -> None:
    """What this loads is in the template's snapshot, and is shared by all of its sandboxes."""
    import matplotlib.pyplot as plt
    import pandas as pd

    frame = pd.DataFrame({"a": [1, 2]})
    frame.to_html()
    figure = frame.plot(title="a").figure
    figure.savefig(io.BytesIO(), format="png")
    chart_of(figure)
    plt.close("all")


def reseed() -> None:
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def change(variables: dict[str, str | None], for_a_while: bool) -> None:
    for name, value in variables.items():
        if for_a_while:
            _displaced[name] = os.environ.get(name)
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def change_back() -> None:
    change(_displaced, False)
    _displaced.clear()
