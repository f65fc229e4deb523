"""The Python package: a built-in run's time, and an adapter's memory as the rounds go by."""

import json
import resource
import sys
import time
from typing import Any

import bilevel
import numpy as np


def built_in(folder: str, rounds: str) -> dict[str, float]:
    start = time.perf_counter()
    bilevel.solve(data=folder, solver="adasdbo", rounds=int(rounds))
    return {"seconds": time.perf_counter() - start}


def memory(framework: str) -> dict[str, list[float]]:
    """The peak in MB after each 1,000 rounds."""
    rng, peaks = np.random.default_rng(0), []

    def outer(x: Any, y: Any, rows: Any) -> Any:
        return ((rows[0] @ y - rows[1]) ** 2).mean()

    def inner(x: Any, y: Any, rows: Any) -> Any:
        return outer(x, y, rows) + 2**x @ y**2

    def note_peak(x: Any, y: Any) -> dict[str, float]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peaks.append(peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
        return {}

    data = [(rng.normal(size=(100, 200)), rng.normal(size=100)) for _ in range(6)]
    start = {"x": np.zeros(200), "y": np.zeros(200)}
    problem = getattr(bilevel, framework).Problem(
        outer=outer, inner=inner, train=data[:3], validation=data[3:], score=note_peak, **start
    )
    bilevel.solve(problem, solver="adasdbo", batch=20, score_every=1_000)
    return {"peaks": peaks}


if __name__ == "__main__":
    print(json.dumps(built_in(*sys.argv[2:]) if sys.argv[1] == "built-in" else memory(sys.argv[2])))
