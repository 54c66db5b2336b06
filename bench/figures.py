"""Samples, and the ratios between them."""

import contextlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Report = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """A bound on the ratio of two medians. Without a bound, the ratio is only reported."""

    figure: str
    baseline: str
    at_most: float | None = None
    at_least: float | None = None


def verdict(value: float, at_most: float | None = None, at_least: float | None = None) -> Report:
    if at_least is not None:
        return {"value": round(value, 4), "at_least": at_least, "met": value >= at_least}
    if at_most is not None:
        return {"value": round(value, 4), "at_most": at_most, "met": value <= at_most}
    return {"value": round(value, 4), "met": True}


class Samples:
    """Each name ends in its unit."""

    def __init__(self) -> None:
        self._values: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, name: str, value: float) -> None:
        self._values[name].append(value)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(name, (time.perf_counter() - start) * 1000)

    def median(self, name: str) -> float:
        return statistics.median(self._values[name])

    def summary(self, name: str) -> dict[str, float]:
        """The p99 is at the bad end, which for a rate is the low one. Of under 100 samples it is the worst."""
        ordered = sorted(self._values[name], reverse=name.endswith("_per_s"))
        p99 = ordered[math.ceil(len(ordered) * 0.99) - 1]
        return {"median": round(self.median(name), 2), "p99": round(p99, 2), "samples": len(ordered)}

    def report(self, **targets: Target | Report) -> Report:
        return {
            "figures": {name: self.summary(name) for name in self._values},
            "targets": {
                name: self._judge(each) if isinstance(each, Target) else each for name, each in targets.items()
            },
        }

    def _judge(self, target: Target) -> Report:
        ratio = self.median(target.figure) / self.median(target.baseline)
        return verdict(ratio, target.at_most, target.at_least) | {"figure": target.figure, "baseline": target.baseline}
