"""Simulates studies of four sites, for how often 95% intervals hold the truth, and for what noise scores."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import bilevel
import numpy as np
import pandas as pd
from harness import print_table
from scipy.special import expit, ndtr
from scipy.stats import poisson

SITES = 4
EFFECTS = {"age": 0.03, "dose": -0.3, "ward=b": 0.0, "ward=c": 0.5}
SPANS = {"poisson": {"exposure": "span"}, "cox": {"time": "span"}}


def study(loss: str, people: int, visits: int, seed: int) -> pd.DataFrame:
    """A copula ties a person's labels together, so that each row by itself still follows the model."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), visits)
    age, ward = rng.normal(60, 10, people)[person], rng.choice(list("abc"), people)[person]
    dose, rows = rng.normal(size=len(person)), len(person)
    noise = np.sqrt(0.6) * rng.normal(size=people)[person] + np.sqrt(0.4) * rng.normal(size=rows)
    z = np.c_[age - 60, dose, ward == "b", ward == "c"] @ list(EFFECTS.values())
    frame = pd.DataFrame({"site": person % SITES, "person": person, "age": age, "dose": dose})
    frame["ward"], quantile = ward, ndtr(noise)
    if loss == "cox":
        times = -np.log(quantile) * np.exp(-z) * (1 + frame.site)
        ends = rng.uniform(0, 8, rows)
        return frame.assign(span=np.minimum(times, ends), label=1 * (times < ends))
    if loss == "poisson":
        frame["span"] = rng.uniform(0.5, 2, rows)
        return frame.assign(label=poisson.ppf(quantile, frame.span * np.exp(z)))
    return frame.assign(label=z + noise if loss == "squared" else 1 * (quantile < expit(z - 0.5)))


def solve(frame: pd.DataFrame, loss: str, **settings: Any) -> bilevel.Result:
    settings |= SPANS.get(loss, {})
    return bilevel.solve(train=frame, site="site", loss=loss, no_alone=True, threads=1, **settings)


def coverage(studies: int) -> Iterator[list[str]]:
    truth = np.array(list(EFFECTS.values()))
    for loss in ("squared", "logistic", "poisson", "cox"):
        for people, visits, key in [(600, 1, "ignore"), (300, 4, "group"), (300, 4, "ignore")]:
            covered = np.zeros(len(truth))
            for seed in range(studies):
                frame = study(loss, people, visits, seed)
                effects = solve(frame, loss, penalty="none", **{key: "person"}).effects
                covered += (effects["low"][-4:] < truth) & (truth < effects["high"][-4:])
            rows = f"{people} x {visits}" + (", `--group`" if key == "group" else "")
            yield [loss, rows, *(f"{count / studies:.1%}" for count in covered)]


def noise(studies: int) -> Iterator[list[str]]:
    kinds: dict[str, dict[str, Any]] = {
        "plain": {"penalty": "none"},
        "default": {},
        "additive": {"problem": "additive"},
        "plain, masked": {"penalty": "none", "secure_sums": True},
    }
    for name, settings in kinds.items():
        areas = []
        for seed in range(studies):
            labels = 1 * (np.random.default_rng([seed, 1]).random(600) < 0.3)
            frame = study("logistic", 600, 1, seed).assign(label=labels)
            result = solve(frame, "logistic", ignore="person", folds=5, seed=seed, **settings)
            areas.append(result.summary["performance"]["folds"]["auc"])
        table = pd.DataFrame(areas)
        holds = (table.low < 0.5) & (table.high > 0.5) | table.low.isna()
        yield [
            name,
            f"{table.estimate.mean():.4f}",
            f"{table.estimate.sem():.4f}",
            f"{holds.mean():.1%}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1_000)
    count = parser.parse_args().studies
    warnings.simplefilter("ignore", bilevel.BilevelWarning)
    print_table(["loss", "people x rows", *EFFECTS], coverage(count))
    print_table(["model", "mean AUC", "its standard error", "intervals with 0.5"], noise(count))
