"""Measures the additive model's time and memory at ten times the rows, and at ten times the sites."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import print_table, run

COLUMNS, BLOCK = 20, 10_000
# Each has a loss, its rows and its sites. The second of a pair has ten times of either or both.
PAIRS = [
    [("squared", 100_000, 1), ("squared", 1_000_000, 1)],
    [("logistic", 100_000, 1), ("logistic", 1_000_000, 1)],
    [("poisson", 100_000, 10), ("poisson", 1_000_000, 10)],
    [("cox", 100_000, 1), ("cox", 1_000_000, 1)],
    [("logistic", 20_000, 100), ("logistic", 200_000, 1_000)],
]


def write(path: Path, loss: str, rows: int, sites: int) -> None:
    """Four curves, four lines, one product and site intercepts. It never holds many rows."""
    rng = np.random.default_rng(0)
    levels = rng.normal(0, 0.3, sites) * (sites > 1)
    with path.open("w") as file:
        print(*(f"x{at}" for at in range(COLUMNS)), "site", "time", "label", sep=",", file=file)
        for _ in range(rows // BLOCK):
            X, site = rng.normal(size=(BLOCK, COLUMNS)), np.arange(BLOCK) % sites
            z = (
                (np.sin(2 * X[:, :4]) + X[:, 4:8] / 2).sum(1) / 2
                + np.tanh(X[:, 0] * X[:, 8]) / 2
                + levels[site]
            )
            time = rng.exponential(np.exp(-z))
            label = {
                "squared": z + rng.normal(size=BLOCK),
                "logistic": z > rng.logistic(size=BLOCK),
                "poisson": rng.poisson(np.exp(z)),
                "cox": time < 1,
            }[loss]
            np.savetxt(file, np.c_[X, site, time.clip(0, 1), label], "%.5g", ",")


def costs(loss: str, rows: int, sites: int) -> list[float]:
    with TemporaryDirectory() as folder:
        write(file := Path(folder) / "rows.csv", loss, rows, sites)
        flags = [
            "--time" if loss == "cox" else "--ignore",
            "time",
            "--site" if sites > 1 else "--ignore",
            "site",
        ]
        summary = run("--problem", "additive", "--train", file, "--loss", loss, *flags)
    if summary["status"] != "converged":
        raise SystemExit(f"{loss} on {rows} rows ended as {summary['status']}")
    return [summary["sums"], summary["seconds"], summary["peak_megabytes"]]


if __name__ == "__main__":
    table = []
    for small, large in PAIRS:
        less, more = costs(*small), costs(*large)
        print(less, more, file=sys.stderr)
        sizes = [f"{one:,} and {other:,}" for one, other in zip(small[1:], large[1:], strict=True)]
        table.append(
            [
                small[0],
                *sizes,
                *(f"{one:.3g} and {other:.3g}" for one, other in zip(less, more, strict=True)),
            ]
        )
    print_table(["loss", "rows", "sites", "sums", "seconds", "peak MB"], table)
