"""Timings, and the ratios between them."""

import contextlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any


def summary(samples: list[float]) -> dict[str, float]:
    """With fewer than 100 samples, the p99 is the largest."""
    p99 = sorted(samples)[math.ceil(len(samples) * 0.99) - 1]
    return {"median": round(statistics.median(samples), 1), "p99": round(p99, 1), "samples": len(samples)}


class Samples:
    def __init__(self) -> None:
        self._ms: defaultdict[str, list[float]] = defaultdict(list)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._ms[name].append((time.perf_counter() - start) * 1000)

    def report(self, **targets: tuple[str, str, float]) -> dict[str, Any]:
        """Each target names a timing, its baseline, and the most that the ratio of their medians may be."""
        ratios = {}
        for name, (timing, baseline, most) in targets.items():
            ratio = statistics.median(self._ms[timing]) / statistics.median(self._ms[baseline])
            ratios[name] = {"ratio": round(ratio, 3), "target": round(most, 3), "met": ratio <= most}
        timings = {f"{name}_ms": summary(samples) for name, samples in self._ms.items()}
        return timings | ratios | {"met": all(each["met"] for each in ratios.values())}
