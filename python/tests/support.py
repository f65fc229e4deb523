"""The command's cases with known answers, written as two losses in each framework."""

import json
from pathlib import Path

import bilevel
import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.datasets import load_svmlight_files

jax.config.update("jax_enable_x64", True)

ROOT = Path(__file__).parents[2]
CASES = ROOT / "crates/bilevel-cli/tests/cases"
FRAMEWORKS = {"jax": (jnp, jax.nn.logsumexp), "torch": (torch, torch.logsumexp)}


def build(framework, **arguments):
    return getattr(bilevel, framework).Problem(**arguments)


def quadratic(framework, path, **changes):
    agents = json.loads(path.read_text())["agents"]
    data = [{key: np.array(own, float) for key, own in agent.items()} for agent in agents]

    def inner(x, y, own):
        return y @ own["A"] @ y / 2 - y @ (own["B"] @ x + own["b"])

    def outer(x, y, own):
        return (
            own["s"] * ((y - own["c"]) ** 2).sum() + own["rho"] * ((x - own["d"]) ** 2).sum()
        ) / 2

    x, y = (np.zeros_like(data[0][key]) for key in "dc")
    return build(
        framework,
        outer=outer,
        inner=inner,
        x=x,
        y=y,
        train=data,
        validation=data,
        rows=False,
        **changes,
    )


def linear(framework, loss):
    xp, logsumexp = FRAMEWORKS[framework]
    files = [
        CASES / f"steps/{loss}/{role}-{at}.svm"
        for role in ("train", "validation")
        for at in range(5)
    ]
    read = load_svmlight_files(files, zero_based=False)
    classes, features = np.unique(np.concatenate(read[1::2])), read[0].shape[1]
    outputs = len(classes) if loss == "softmax" else 1

    def encoded(labels):
        if loss == "softmax":
            return 1.0 * (labels[:, None] == classes)
        return (labels if loss == "squared" else np.where(labels == classes[1], 1.0, -1.0))[:, None]

    def side(parts):
        # With the weight n / N on each row, the agents' mean is the loss of the pooled rows.
        weight = 5 / sum(len(labels) for _, labels in parts)
        return [
            (own.toarray(), encoded(labels), np.full(len(labels), weight)) for own, labels in parts
        ]

    def outer(x, y, rows):
        a, b, weights = rows
        z = a @ y.T
        if loss == "softmax":
            return weights @ (logsumexp(z, 1) - (z * b).sum(1))
        return weights @ ((z - b) ** 2 / 2 if loss == "squared" else xp.log1p(xp.exp(-b * z)))[:, 0]

    def inner(x, y, rows):
        k = 2 / (outputs * features) if loss == "softmax" else 1
        return outer(x, y, rows) + k / 2 * (xp.exp(x) * y**2).sum()

    parts = list(zip(read[::2], read[1::2], strict=True))
    start = {"x": np.zeros(features), "y": np.zeros((outputs, features))}
    return build(
        framework,
        outer=outer,
        inner=inner,
        train=side(parts[:5]),
        validation=side(parts[5:]),
        **start,
    )


def relative_error(got, expected):
    return np.linalg.norm(np.ravel(got) - np.ravel(expected)) / np.linalg.norm(expected)


def regression(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(rows, 3))
    return a, a @ [1.0, -2.0, 0.0] + rng.normal(size=rows)


def error(x, y, rows):
    return ((rows[0] @ y - rows[1]) ** 2).mean() / 2


def ridge(framework, **changes):
    def inner(x, y, rows):
        return error(x, y, rows) + FRAMEWORKS[framework][0].exp(x) @ y**2 / 2

    return build(framework, **{"outer": error, "inner": inner} | ridge_data() | changes)


def ridge_data():
    train, validation = ([regression(seed=first + at) for at in range(3)] for first in (0, 3))
    return {"x": np.zeros(3), "y": np.zeros(3), "train": train, "validation": validation}


class Ridge:
    def inner(self, x, y, rows):
        loss, _, by_y = self.outer(x, y, rows)
        return loss + np.exp(x) @ y**2 / 2, by_y + np.exp(x) * y

    def outer(self, x, y, rows):
        a, b = rows
        return error(x, y, rows), np.zeros(3), a.T @ (a @ y - b) / len(b)

    def products(self, x, y, v, rows):
        return np.exp(x) * y * v, rows[0].T @ (rows[0] @ v) / len(rows[0]) + np.exp(x) * v
