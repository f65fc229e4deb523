"""What masks cost, and whether they change a model: five sites on loopback, and one process."""

import argparse
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from harness import Contender, print_table, run
from sites import on_sites

SITES, REPEATS = 5, 7
NO_MINIMUMS = ["--min-rows=1", "--min-count=1", "--allow=small-totals,site-totals"]


def write_tables(folder: Path, rows: int, columns: int) -> list[Path]:
    """A file for each site, with two classes and columns from 1e-9 to 1e12 in size."""
    rng = np.random.default_rng(0)
    weights, sizes = rng.normal(size=columns) / columns**0.5, np.logspace(-9, 12, columns)
    paths = [folder / f"{rows}-{columns}-{site}.csv" for site in range(SITES)]
    for path in paths:
        values = rng.normal(size=(rows, columns))
        labels = 2 * values @ weights > rng.logistic(size=rows)
        header = ",".join([*(f"c{at}" for at in range(columns)), "label"])
        table = np.column_stack([values * sizes, labels])
        np.savetxt(path, table, "%.6g", ",", header=header, comments="")
    return paths


def compare(name: str, unmasked: Contender, masked: Contender) -> list[str]:
    turns = [(unmasked(), masked()) for _ in range(REPEATS)]
    (before, after), cells = turns[0], [name]
    for key in ("seconds", "solve_seconds"):
        cells.append(f"{median(turn[0][key] for turn in turns):.2f}")
        cells.append(f"{median(turn[1][key] / turn[0][key] for turn in turns):.2f}")
    change = abs(after["validation_loss"] / before["validation_loss"] - 1)
    return [*cells, f"{after['bytes_sent'] / before['bytes_sent']:.2f}", f"{change:.0e}"]


def measure(name: str, settings: dict[str, object], files: list[Path]) -> list[list[str]]:
    # Mixing under masks is that of a complete graph.
    alike = settings | ({} if settings["solver"] == "newton" else {"topology": "complete"})
    own = [[*NO_MINIMUMS, f"--train={file}"] for file in files] or [NO_MINIMUMS] * SITES

    def alone(given: dict[str, object], *more: str) -> Contender:
        flags = [f"--{key}={value}" for key, value in given.items()]
        return partial(run, *flags, *more, *(["--train", *files] if files else []))

    def apart(given: dict[str, object], masks: str) -> Contender:
        return partial(on_sites, given, SITES, 0, f"format_version = 2\nmasks = {masks}", own)

    return [
        compare(f"{name}, sites", apart(alike, "false"), apart(settings, "true")),
        compare(
            f"{name}, one process", alone(alike), alone(settings, "--secure-sums", *NO_MINIMUMS)
        ),
    ]


def main() -> None:
    rows = []
    with TemporaryDirectory() as folder:
        for count, columns in [(200, 20), (10_000, 30), (2_000, 300)]:
            files = write_tables(Path(folder), count, columns)
            rows += measure(f"newton, {SITES * count:,} x {columns}", {"solver": "newton"}, files)
    rows += measure("newton, digits", {"solver": "newton"}, [])
    rows += measure("adasdbo, digits", {"solver": "adasdbo", "rounds": 1000}, [])
    print_table(["case", "job, s", "masked", "solving, s", "masked", "bytes", "loss off by"], rows)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
