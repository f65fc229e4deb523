"""Counts how the additive model ends on random hard tables: `additive_hard.py FIRST LAST` for those seeds.

They have 8 to 3,000 rows at up to 20 sites, under all five losses. Columns may be twins, nearly collinear,
constant within sites, skewed, rare or of any size, and effects up to a hundred times the noise.
"""

import csv
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import run
from numpy.typing import NDArray

Array = NDArray[Any]


def numbers(rng: np.random.Generator, site: Array) -> Array:
    X = rng.normal(size=(len(site), rng.integers(2, 12)))
    X += rng.choice([0, 0, 0, 0.5, 3, 100]) * rng.normal(size=(len(site), 1))
    X /= X.std(axis=0)
    if rng.random() < 0.3:
        X[:, 0] = rng.normal(size=site.max() + 1)[site]
    if rng.random() < 0.2:
        X[:, -1] = X[:, 0]
    return X


def outputs(rng: np.random.Generator, X: Array, site: Array) -> Array:
    terms = [[x, np.sin(2 * x), np.abs(x), x > 0][rng.integers(4)] for x in X.T]
    level, slope = rng.normal(size=(2, site.max() + 1))[:, site]
    columns = np.column_stack([*terms, level, slope * X[:, 0], X[:, 0] * X[:, -1]])
    weights = rng.normal(size=columns.shape[1]) * (rng.random(columns.shape[1]) < 0.5)
    return np.asarray(columns @ weights * rng.choice([0.3, 1, 1, 3, 100]))


def cells(rng: np.random.Generator, x: Array) -> Array:
    categories = np.char.add("k", (x * rng.choice([1, 4])).round().astype(int).astype(str))
    gaps = np.where(rng.random(len(x)) < 0.2, np.nan, x)
    forms = [
        1 * (x > rng.normal()),
        categories,
        np.exp(3 * x),
        x * 10.0 ** rng.integers(-9, 12),
        x.round(),
        gaps,
        x,
        x,
    ]
    return np.asarray(forms[rng.integers(len(forms))])


def outcomes(rng: np.random.Generator, loss: str, z: Array, other: Array) -> dict[str, Array]:
    rows = len(z)
    if loss == "squared":
        noise = rng.choice([0, 1e-3, 1, 1, 1]) * rng.standard_t(rng.choice([2, 30]), rows)
        return {"label": (z + noise + rng.choice([0, 0, 1e4])) * 10.0 ** rng.integers(-6, 6)}
    if loss == "poisson":
        exposure, shape = np.exp(rng.normal(size=rows)), rng.choice([1, 1e6])
        counts = rng.poisson(np.exp(z.clip(-30, 9)) * exposure * rng.gamma(shape, 1 / shape, rows))
        return {"exposure": exposure * 10.0 ** rng.integers(-2, 4), "label": counts}
    if loss == "cox":
        event = np.exp(-z.clip(-300, 300)) * rng.exponential(size=rows)
        end = np.quantile(event, rng.uniform(0.1, 1)) * rng.exponential(2, rows)
        ranks = np.minimum(event, end).argsort().argsort() / rows
        return {"time": np.ceil(ranks * rng.choice([5, 1e6])), "label": 1 * (event < end)}
    odds = np.c_[0 * z, z, other][:, : 2 if loss == "logistic" else 3]
    return {"label": np.argmax(odds + rng.gumbel(size=odds.shape), axis=1)}


def write(seed: int, path: Path) -> list[str]:
    """Returns the flags that go with the table."""
    rng = np.random.default_rng(seed)
    loss = str(rng.choice(["squared", "logistic", "softmax", "poisson", "cox"]))
    shares = rng.dirichlet(np.ones(rng.choice([1, 1, 2, 3, 5, 20])))
    site = rng.choice(len(shares), int(8 * 375 ** rng.random()), p=shares)
    X = numbers(rng, site)
    table = {f"x{at}": cells(rng, x) for at, x in enumerate(X.T)} | {"site": site}
    table |= outcomes(rng, loss, outputs(rng, X, site), outputs(rng, X, site))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    roles = [f"--{name}={name}" for name in table if not name.startswith("x")]
    return [
        "--loss",
        loss,
        *roles,
        *(f"--categorical={name}" for name, own in table.items() if own.dtype.kind == "U"),
    ]


if __name__ == "__main__":
    endings, sums = Counter[str](), []
    with TemporaryDirectory() as folder:
        for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
            flags = write(seed, file := Path(folder) / "rows.csv")
            try:
                summary = run("--problem", "additive", "--train", file, *flags)
            except subprocess.CalledProcessError as error:
                endings[f"exit status {error.returncode}"] += 1
                continue
            endings[summary["status"]] += 1
            sums.append(summary["sums"])
            if summary["status"] != "converged":
                print(
                    f"seed {seed}: {summary['status']}, {summary['loss']} on {summary['train_rows']} rows"
                )
    print(dict(endings), "sums at 50, 90 and 99%:", np.percentile(sums, [50, 90, 99]))
