"""Measures loading, a round and predicting at 100,000 and 1,000,000 rows."""

import random
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import measure, print_table, round_milliseconds, run

SIZES, DISTINCT_ROWS, REPEATS = (100_000, 1_000_000), 10_000, 3


def table_row(rng: random.Random) -> str:
    """20 numbers with a gap in every hundred, and columns of 4 and of 12 categories."""
    values = [rng.gauss(0, 1) for _ in range(20)]
    cells = [f"{value:.4f}" if rng.random() > 0.01 else "" for value in values]
    label = "yes" if sum(values) > rng.gauss(0, 2) else "no"
    return ",".join([*cells, rng.choice("abcd"), rng.choice("efghijklmnop"), label])


def sparse_row(rng: random.Random) -> str:
    """20 non-zeros among 10,000 features."""
    columns = sorted(rng.sample(range(1, 10_001), 20))
    return " ".join([str(sum(columns) % 2), *(f"{index}:{rng.random():.4f}" for index in columns)])


def costs(row: Callable[[random.Random], str], rows: int, scratch: Path) -> list[float]:
    rng, file, model = random.Random(0), scratch / "rows", scratch / "model"
    block = "".join(row(rng) + "\n" for _ in range(DISTINCT_ROWS))
    with file.open("w") as output:
        output.writelines([block] * (rows // DISTINCT_ROWS))
    common = ("--train", file, "--solver", "adasdbo", "--batch", "full", "--penalty", "shared")

    def turn() -> list[float]:
        loading = run(*common, "--rounds", 0)
        solving = run(*common, "--rounds", 30, "--score-every", 30, "--out", model, "--overwrite")
        _, predicting = measure("predict", model, file)
        return [
            *(loading["seconds"], round_milliseconds(solving), solving["peak_megabytes"]),
            *(predicting["seconds"], predicting["peak_megabytes"]),
        ]

    return [min(times) for times in zip(*(turn() for _ in range(REPEATS)), strict=True)]


if __name__ == "__main__":
    table = []
    for name, make_row in (("CSV", table_row), ("LIBSVM", sparse_row)):
        with TemporaryDirectory() as folder:
            small, large = (costs(make_row, size, Path(folder)) for size in SIZES)
        ratios = [more / less for less, more in zip(small, large, strict=True)]
        for size, values in zip((*SIZES, "ratio"), (small, large, ratios), strict=True):
            table.append([name, size, *(f"{value:.3g}" for value in values)])
    print_table(["file", "rows", "load, s", "round, ms", "MB", "predict, s", "its MB"], table)
