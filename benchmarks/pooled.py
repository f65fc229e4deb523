"""Scores and times the whole job on three real data sets, beside scikit-learn on pooled rows."""

import argparse
import gzip
import random
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from harness import print_table, run, run_peer

SPLITS, TEST_SHARE = 5, 0.25
Results = tuple[dict[str, Any], dict[str, Any]]


def split(lines: list[str], seed: int) -> tuple[str, str]:
    shuffled, count = random.Random(seed).sample(lines, len(lines)), round(TEST_SHARE * len(lines))
    return "".join(shuffled[count:]), "".join(shuffled[:count])


def saved(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def heart(data: Path, scratch: Path, seed: int) -> Results:
    files = sorted(data.glob("heart-disease/processed.*.data"))
    trains, tests = zip(*(split(f.read_text().splitlines(True), seed) for f in files), strict=True)
    sites = [saved(scratch / file.name, text) for file, text in zip(files, trains, strict=True)]
    pooled, test = saved(scratch / "all", "".join(trains)), saved(scratch / "test", "".join(tests))
    ours = run("--train", *sites, "--test", test, "--merge", "1=2,3,4", "--seed", seed)
    return ours, run_peer("in_sklearn", "heart", pooled, test)


def school(data: Path, scratch: Path, seed: int) -> Results:
    lines = gzip.decompress((data / "school/school.csv.gz").read_bytes()).decode().splitlines(True)
    train, test = map(saved, (scratch / "train", scratch / "test"), split(lines, seed))
    ours = run("--train", train, "--test", test, "--site", 1, "--label", 2, "--seed", seed)
    return ours, run_peer("in_sklearn", "school", train, test)


def reuters(data: Path, _: Path, seed: int) -> Results:
    train, test = data / "reuters/reuters.gz", data / "reuters/reuters.t.gz"
    ours = run("--train", train, "--test", test, "--seed", seed)
    return ours, run_peer("in_sklearn", "reuters", train, test)


def compare(job: Callable[[Path, Path, int], Results], data: Path) -> list[str]:
    with TemporaryDirectory() as scratch:
        ours, theirs = zip(*(job(data, Path(scratch), seed) for seed in range(SPLITS)), strict=True)
    scores = [run.get("test_rmse") or 100 * run["test_accuracy"] for run in ours]
    unit = 1 if "test_rmse" in ours[0] else 100
    seconds = [mean(run["seconds"] for run in side) for side in (ours, theirs)]
    return [
        job.__name__,
        f"{mean(scores):.3f} ({min(scores):.2f} to {max(scores):.2f})",
        f"{unit * mean(run['score'] for run in theirs):.3f}",
        *(f"{value:.2f}" for value in (*seconds, seconds[0] / seconds[1])),
        f"{max(run['peak_megabytes'] for run in ours):.0f}",
        " ".join(f"{run['status']}@{run['rounds']}" for run in ours),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with heart-disease, school and reuters")
    folder = parser.parse_args().data.resolve()
    print_table(
        ["data", "score", "theirs", "seconds", "theirs", "ratio", "peak MB", "ends"],
        (compare(job, folder) for job in (heart, school, reuters)),
    )
