"""Seeded problems that are hard for a solver, and their least validation loss on the pooled rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert
from scipy.special import log_softmax, softmax

Array = NDArray[np.float64]

KINDS = ["wide", "tall", "collinear", "separable", "imbalanced", "offset", "unscaled", "sparse"]
LOSSES = ["squared", "logistic", "softmax"]
# The natural logarithms of the penalties that the reference tries, about the features' squares.
ABOVE, BELOW, SPACING = 12.0, 20.0, 0.25


@dataclass
class Case:
    kind: str
    loss: str
    is_scaled: bool
    rows: list[Array]
    labels: list[Array]


def draw(seed: int, widest: int) -> Case:
    """Training and validation rows. Every kind meets every loss within 24 seeds."""
    rng = np.random.default_rng(seed)
    kind, loss = KINDS[seed % 8], LOSSES[seed // 8 % 3]
    count, width = int(rng.integers(100, 600)), int(rng.integers(2, 25))
    if kind == "wide":
        count, width = int(rng.integers(50, 120)), int(rng.integers(120, widest))
    elif kind == "tall":
        count = int(rng.integers(1000, 4000))
    elif kind == "sparse":
        width = int(rng.integers(30, 200))
    causes = rng.normal(size=(count, width))
    if kind == "sparse":
        causes *= rng.random(causes.shape) < rng.uniform(0.02, 0.15)

    weights = rng.normal(size=(width, int(rng.integers(3, 6)) if loss == "softmax" else 2))
    signal = causes @ (weights * (rng.random((width, 1)) < 0.7))
    signal *= 10 ** rng.uniform(-0.7, 0.7) / max(signal.std(), 1e-9)
    if kind == "imbalanced":
        signal[:, 0] += rng.uniform(2, 4) * max(signal.std(), 1)
    noise = 1e-3 if kind == "separable" else 1.0
    if loss == "squared":
        errors = rng.standard_t(3 if kind == "imbalanced" else 50, count)
        labels = (signal[:, 1] + noise * errors) * 10 ** rng.uniform(-1, 3)
    else:
        labels = (signal + noise * rng.gumbel(size=signal.shape)).argmax(axis=1).astype(float)
        labels[: 2 * signal.shape[1]] = np.arange(2 * signal.shape[1]) % signal.shape[1]

    table = causes.copy()
    if kind == "collinear":
        twins = int(rng.integers(1, width))
        table[:, 1 : 1 + twins] = (
            causes[:, :1] + 10 ** rng.uniform(-3, -1) * causes[:, 1 : 1 + twins]
        )
        table = np.c_[table, table[:, -1]]
    elif kind == "offset":
        table += 10 ** rng.uniform(0, 5, width)
    elif kind == "unscaled":
        table *= 10 ** rng.uniform(-3, 3, width)
    is_scaled = kind not in ("offset", "unscaled", "sparse") and bool(rng.integers(2))
    cut = [int(count * rng.uniform(0.6, 0.8))]
    return Case(kind, loss, is_scaled, np.split(table, cut), np.split(labels, cut))


def least_loss(case: Case) -> float:
    """The least of Phi over a fine grid of shared penalties, each solved by Newton's method."""
    return min(phi for _, phi in path(case))


def path(case: Case) -> list[tuple[float, float]]:
    mean, deviation = case.rows[0].mean(axis=0), case.rows[0].std(axis=0)
    unit = np.where(deviation > 0, deviation, 1) if case.is_scaled else 1
    train, validation = ((rows - mean) / unit for rows in case.rows)
    squares = train.var(axis=0)[train.var(axis=0) > 0]
    if train.shape[1] > len(train):
        # The answer lies in the span of the rows.
        span = np.linalg.svd(train, full_matrices=False)[2][:-1].T
        train, validation = train @ span, validation @ span
    train, validation = (np.c_[rows, np.ones(len(rows))] for rows in (train, validation))
    classes = int(case.labels[0].max()) + 1
    bases = {"squared": np.ones((1, 1)), "logistic": np.array([[0.0, 1.0]])}
    basis = bases[case.loss] if case.loss in bases else helmert(classes)

    def loss(rows: Array, labels: Array, weights: Array) -> float:
        outputs = rows @ weights @ basis
        if case.loss == "squared":
            return float(np.mean((outputs[:, 0] - labels) ** 2) / 2)
        return float(-log_softmax(outputs, axis=1)[np.arange(len(rows)), labels.astype(int)].mean())

    def derivatives(weights: Array) -> tuple[Array, Array]:
        outputs, count = train @ weights @ basis, len(train)
        if case.loss == "squared":
            return train.T @ (outputs - case.labels[0][:, None]) / count, train.T @ train / count
        p = softmax(outputs, axis=1)
        errors, mixed = p - np.eye(classes)[case.labels[0].astype(int)], p @ basis.T
        spread = np.einsum("rc,jc,kc->rjk", p, basis, basis) - mixed[:, :, None] * mixed[:, None]
        blocks = [[(train.T * w) @ train for w in row] for row in spread.transpose(1, 2, 0)]
        return train.T @ errors @ basis.T / count, np.block(blocks) / count

    weights, found = np.zeros((train.shape[1], len(basis))), []
    for x in np.arange(np.log(squares.max()) + ABOVE, np.log(squares.min()) - BELOW, -SPACING):
        ridge = np.r_[np.full(len(weights) - 1, np.exp(x)), 0.0][:, None]

        def inner(weights: Array, ridge: Array = ridge) -> float:
            return loss(train, case.labels[0], weights) + float((ridge * weights**2).sum()) / 2

        for _ in range(100):
            gradient, hessian = derivatives(weights)
            gradient = (gradient + ridge * weights).ravel(order="F")
            hessian += np.diag(np.tile(ridge[:, 0], len(basis)))
            step, before = -np.linalg.solve(hessian, gradient), inner(weights)
            gain, step = -gradient @ step, step.reshape(weights.shape, order="F")
            while inner(weights + step) > before * (1 + 1e-9):
                step /= 2
            weights = weights + step
            if gain <= 1e-6 * before:
                break
        found.append((float(x), loss(validation, case.labels[1], weights)))
    return found
