"""Holds `converged` to the exact pooled optimum, on seeded hard problems with a shared penalty."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from hard_problems import Case, draw, least_loss
from harness import print_table, run


def solve(case: Case, seed: int, flags: list[str]) -> dict[str, Any]:
    rng = np.random.default_rng([seed, 1])
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("train.npy", "validation.npy")]
        for file, rows, labels in zip(files, case.rows, case.labels, strict=True):
            np.save(file, np.c_[rows, labels])
        return run(
            *("--train", files[0], "--validation", files[1], "--loss", case.loss),
            *([] if "--penalty" in flags else ["--penalty", "shared"]),
            *("--scale", "standard" if case.is_scaled else "none"),
            *("--topology", rng.choice(["ring", "path", "star"]), "--agents", rng.integers(2, 9)),
            *("--precision", rng.choice(["f32", "f64"]), *flags),
        )


def is_right(loss: float, least: float) -> bool:
    return loss <= 1.01 * least or (least < 0.01 and loss <= least + 0.001)


def main(seeds: range, widest: int, flags: list[str]) -> None:
    counts: Counter[tuple[str, str, bool]] = Counter()
    rounds: dict[str, list[int]] = {}
    for seed in seeds:
        case = draw(seed, widest)
        summary, least = solve(case, seed, flags), least_loss(case)
        method, status, loss = (summary[key] for key in ("method", "status", "validation_loss"))
        counts[method, status, is_right(loss, least)] += 1
        rounds.setdefault(method, []).append(summary["rounds"])
        if status != "converged" or not is_right(loss, least):
            print(f"seed {seed}, {case.kind}, {case.loss}: {method} {status}, {loss} for {least}")
    print_table(["method", "status", "right", "runs"], [[*key, n] for key, n in counts.items()])
    spans = ([method, median(own), max(own)] for method, own in rounds.items())
    print_table(["method", "median rounds", "most"], spans)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `bilevel run`.")
    parser.add_argument("--problems", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--widest", type=int, default=400, help="the most features of wide rows")
    known, others = parser.parse_known_args()
    main(range(known.first, known.first + known.problems), known.widest, others)
