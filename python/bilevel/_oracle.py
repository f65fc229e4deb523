"""One run's calls to a user's problem, and the diagnosis of a run that went wrong."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import InputError
from ._problem import FUNCTIONS, Problem, Query, Rows, Wanted
from ._tree import Floats

SCORES = [
    "test_loss",
    "test_accuracy",
    "test_balanced_accuracy",
    "test_auc",
    "test_rmse",
    "test_r2",
]
# Lanczos finds the ends of a spectrum first, and a clearly negative one within this many products.
CURVATURE_PRODUCTS = 30


class Oracle:
    """What the solver's thread asks for. Its attributes and methods are read from Rust."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.start_x, self.start_y = problem._start_x, problem._start_y
        self.low, self.high = problem._bounds
        self.private_x, self.epsilon = problem._private_x, problem._epsilon
        self.rows = [(agent.train.rows, agent.validation.rows) for agent in problem._agents]
        self.has_score = problem._score is not None
        self.fault: str | None = None

        everything = Wanted(*[True] * len(Wanted._fields))
        self._on_all_rows(self.start_x, self.start_y, np.ones_like(self.start_y), everything)
        if self.fault:
            raise InputError(f"{self.fault} at the starting point")
        self.curvature = self.negative_curvature()

    def evaluate(
        self,
        point: tuple[list[Floats], list[Floats], list[Floats]],
        wanted: Sequence[bool],
        train: Sequence[Rows | None],
        validation: Sequence[Rows | None],
    ) -> dict[str, Floats]:
        """Each term, for one agent after another."""
        terms = self._problem._evaluate(Query(*point, Wanted(*wanted), train, validation))
        joined = {name: np.hstack(own, dtype=np.float64) for name, own in terms.items()}
        for name in FUNCTIONS:
            if name in joined and not np.isfinite(joined[name]).all():
                agent = next(at for at, own in enumerate(terms[name]) if not np.isfinite(own).all())
                self.fault = self.fault or f"{FUNCTIONS[name]} of agent {agent} is not finite"
        # Solvers step by gradients alone, and would not notice a loss that is not a number.
        for loss, gradient in ("inner_loss", "inner_gradient"), ("outer_loss", "outer_gradient_y"):
            if gradient in joined:
                joined[gradient].reshape(len(self.rows), -1)[np.isnan(joined[loss])] = np.nan
        return joined

    def score(self, x: Floats, y: Floats) -> str:
        assert self._problem._score is not None
        scores = self._problem._score(*self._problem._answer(x, y))
        if not hasattr(scores, "keys") or not scores.keys() <= set(SCORES):
            raise InputError(f"score must give a dict with keys among {SCORES}: got {scores!r}")
        numbers = {name: float(own) for name, own in scores.items()}
        return json.dumps({name: own for name, own in numbers.items() if np.isfinite(own)})

    def _on_all_rows(
        self, x: list[Floats], y: Floats, v: Floats, wanted: Wanted
    ) -> dict[str, Floats]:
        all_rows = [None] * len(x)
        return self.evaluate((x, [y] * len(x), [v] * len(x)), wanted, all_rows, all_rows)

    def negative_curvature(self, x: Floats | None = None, y: Floats | None = None) -> list[str]:
        """A note if the agents' mean H has a negative eigenvalue there, or else at the start."""
        point = self.start_x if x is None else self._problem._each_x(x)
        place, y = ("starts", self.start_y) if y is None else ("ends", y)
        basis: list[Floats] = []
        products: list[Floats] = []
        vector = np.random.default_rng(0).standard_normal(len(y))
        for _ in range(min(CURVATURE_PRODUCTS, len(y))):
            size = np.linalg.norm(vector)
            for earlier in basis * 2:
                vector = vector - (earlier @ vector) * earlier
            if not np.linalg.norm(vector) > self.epsilon * size:
                break
            basis.append(vector / np.linalg.norm(vector))
            terms = self._on_all_rows(point, y, basis[-1], Wanted(inner=True, products=True))
            vector = terms["hessian_product"].reshape(len(point), -1).mean(axis=0)
            products.append(vector)
        projection: Any = np.array(basis) @ np.array(products).T
        if not np.isfinite(projection).all():
            return []
        values = np.linalg.eigvalsh(projection)
        if values[0] >= -np.sqrt(self.epsilon) * np.abs(values).max():
            return []
        note = (
            f"the inner loss has negative curvature where the run {place} ({values[0]:.3g} along one "
            "direction of y), but solvers need it strongly convex in y; a larger ridge may mend that"
        )
        return [note]
