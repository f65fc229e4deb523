"""Scores and times the whole job with default settings, beside scikit-learn on the pooled rows.

The folder has `digits/digits.csv.gz`; `ijcnn1` and `reuters`, each with `NAME.gz` and `NAME.t.gz`; `mnist`;
and `tables`, as for `additive.py`.
"""

import argparse
import gzip
import json
import os
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from harness import print_table, run, run_peer

REPEATS, ENOUGH_SECONDS, CORES = 5, 3, os.cpu_count() or 1
# The peer's processes, and the threads of each.
SPREADS = [(1, 1), (1, CORES), (CORES, 1)]


@dataclass
class Job:
    name: str
    kind: str
    files: list[Path]
    # Those of the peer that are worth a try.
    solvers: list[str]
    flags: tuple[str, ...] = ()

    def ours(self, *more: str) -> dict[str, Any]:
        keys = ["--data"] if self.kind == "images" else ["--train", "--test"]
        flags = [word for pair in zip(keys, self.files, strict=True) for word in pair]
        runs: list[dict[str, Any]] = []
        while len(runs) < REPEATS and sum(own["seconds"] for own in runs) < ENOUGH_SECONDS:
            runs.append(run(*flags, *self.flags, *more))
        return min(runs, key=lambda own: own["seconds"])

    def theirs(self) -> dict[str, Any]:
        # A slow job gains most from a process for each core.
        spreads = SPREADS[-1:] if self.kind == "images" else SPREADS
        runs = [
            run_peer("in_sklearn", self.kind, solver, *spread, *self.files) | {"solver": solver}
            for solver in self.solvers
            for spread in spreads
        ]
        return min(runs, key=lambda own: own["seconds"])


def digits(data: Path, scratch: Path) -> list[Path]:
    """A quarter of the rows is for testing."""
    lines = gzip.decompress((data / "digits/digits.csv.gz").read_bytes()).decode().splitlines(True)
    random.Random(0).shuffle(lines)
    header, count = "".join(f"pixel{at}," for at in range(64)) + "label\n", len(lines) // 4
    files = [scratch / "train.csv", scratch / "test.csv"]
    for file, rows in zip(files, [lines[count:], lines[:count]], strict=True):
        file.write_text(header + "".join(rows))
    return files


def jobs(data: Path, scratch: Path) -> Iterator[Job]:
    for name, case in json.loads((data / "tables/expected.json").read_text()).items():
        files = [data / "tables" / name / f"{role}.csv.gz" for role in ("train", "test")]
        solvers = {"squared": ["ridge"], "logistic": ["lbfgs", "newton-cholesky"]}.get(case["loss"])
        if solvers:
            yield Job(name, "tables", files, solvers, tuple(case["flags"]))
    yield Job("digits", "tables", digits(data, scratch), ["lbfgs", "newton-cg"])
    for name, other in [("ijcnn1", "newton-cholesky"), ("reuters", "newton-cg")]:
        files = [data / name / f"{name}{end}" for end in (".gz", ".t.gz")]
        yield Job(name, "sparse", files, ["lbfgs", other])
    yield Job("mnist", "images", [data / "mnist"], ["lbfgs"])


def scores(result: dict[str, Any]) -> str:
    if result.get("test_rmse"):
        return f"{result['test_rmse']:.4g}"
    return f"{result['test_loss']:.3f}, {result['test_accuracy']:.1%}"


def main(data: Path, names: list[str]) -> None:
    table, ratios = [], []
    with TemporaryDirectory() as scratch:
        for job in (job for job in jobs(data, Path(scratch)) if job.name in names or not names):
            ours, theirs = job.ours(), job.theirs()
            joint = job.ours("--no-alone") if "--site" in job.flags else ours
            ratios.append([theirs["seconds"] / own["seconds"] for own in (ours, joint)])
            row = [job.name, ours["agents"], ours["status"], scores(ours), scores(theirs)]
            row += [f"{own['seconds']:.3g}" for own in (ours, theirs)] + [theirs["solver"]]
            table.append([*row, *(f"{ratio:.1f}" for ratio in ratios[-1])])
            print(*table[-1], file=sys.stderr)
    header = ["data", "agents", "status", "score", "theirs", "seconds", "theirs", "their solver"]
    print_table([*header, "times as fast", "with `--no-alone`"], table)
    print("Geometric means:", *(f"{geometric_mean(own):.1f}" for own in zip(*ratios, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help="the sets to run, if not all")
    arguments = parser.parse_args()
    main(arguments.data.resolve(), arguments.names)
