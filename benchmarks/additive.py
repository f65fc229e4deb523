"""Scores the additive model on a folder of tables, beside the default problem and R's mgcv.

Each table is a subfolder with `train.csv.gz` and `test.csv.gz`. `expected.json` gives its `loss`,
its `flags`, and any score of `pooled_boosting`. It needs `Rscript` with mgcv.
"""

import csv
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import ROOT, measure, print_table, run

SCORES = {"squared": "test_rmse", "logistic": "test_loss", "poisson": "test_deviance"}
PEERS, REPEATS = ("bam", "gam"), 2
# A peer is stopped after so many seconds, and then counts as having taken those.
PATIENCE = 15


def concordance(model: str, test: Path) -> float:
    """Over all test rows, whatever their sites, as FLamby scores it."""
    risks = np.array(measure("predict", model, test)[0].split()[1:], float)
    with gzip.open(test, "rt") as file:
        times, events = np.array(
            [[row["time"], row["label"]] for row in csv.DictReader(file)], float
        ).T
    pairs = np.less.outer(times, times) & (events[:, None] > 0)
    return float(((1 + np.sign(np.subtract.outer(risks, risks))) / 2)[pairs].mean())


def ours(folder: Path, case: dict[str, Any], problem: str) -> dict[str, Any]:
    files = ("--train", folder / "train.csv.gz", "--test", folder / "test.csv.gz")
    flags = ("--problem", problem, *files, *case["flags"], "--no-alone")
    seconds = min(run(*flags)["seconds"] for _ in range(REPEATS))
    with TemporaryDirectory() as model:
        summary = run(*flags, "--out", model)
        score = summary.get(SCORES.get(case["loss"], "")) or concordance(model, files[3])
    return summary | {"score": score, "seconds": seconds}


def mgcv(folder: Path, case: dict[str, Any], form: str) -> list[float]:
    """Its score, and its seconds. One that was stopped has no score, and one that failed neither."""
    flags = dict(zip(case["flags"][::2], case["flags"][1::2], strict=True))
    script, categorical = ROOT / "benchmarks/peers/in_mgcv.R", flags.get("--categorical", "none")
    command = ["Rscript", str(script), str(folder), form, case["loss"], categorical]
    # `bam` has threads of its own, which those of the linear algebra would get in the way of.
    environment = os.environ | ({"OPENBLAS_NUM_THREADS": "1"} if form == "bam" else {})
    try:
        output = subprocess.check_output(command, timeout=PATIENCE + 2, env=environment)
    except subprocess.CalledProcessError:
        return [0.0, 0.0]
    except subprocess.TimeoutExpired:
        return [0.0, PATIENCE]
    return [float(word) for word in output.split()[-2:]]


if __name__ == "__main__":
    tables, table, ratios = Path(sys.argv[1]), [], []
    for name, case in json.loads((tables / "expected.json").read_text()).items():
        additive, linear = (
            ours(tables / name, case, own) for own in ("additive", "regularization")
        )
        peers = [mgcv(tables / name, case, form) for form in PEERS]
        scores = [
            additive["score"],
            linear["score"],
            *(peer[0] for peer in peers),
            case.get("pooled_boosting"),
        ]
        ratios.append([peer[1] / additive["seconds"] for peer in peers])
        row = [name, case["loss"], additive["agents"], f"{additive['status']}, {additive['sums']}"]
        row += [f"{score:.4g}" if score else "" for score in scores]
        table.append(
            [
                *row,
                f"{additive['seconds']:.2f}",
                *(f"{ratio:.1f}" if ratio else "" for ratio in ratios[-1]),
            ]
        )
        print(*table[-1], file=sys.stderr)
    header = [
        "table",
        "loss",
        "agents",
        "sums",
        "additive",
        "linear",
        *PEERS,
        "boosting",
        "seconds",
    ]
    print_table([*header, *(f"`{form}` takes, times that" for form in PEERS)], table)
    print(
        "Geometric means of those:",
        *(f"{geometric_mean(filter(None, own)):.1f}" for own in zip(*ratios, strict=True)),
    )
