"""One run's calls to a user's problem, and the diagnosis of a run that went wrong."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._errors import InputError
from ._problem import FUNCTIONS, Problem, Query, Rows, Wanted
from ._tree import Floats

# The history, a summary and a comparison have these columns already.
TAKEN_NAMES = """
    rounds iterations bytes_sent rows_read solve_seconds validation_loss consensus_error x_moved phi
    hypergradient_norm run solver seed topology status divergence step batch schedule drop weights
    format_version bilevel_version problem agents rho method certificate resumed_from warnings engine
""".split()  # noqa: SIM905
# Lanczos finds the ends of a spectrum first, and a clearly negative one within this many products.
CURVATURE_PRODUCTS = 30
# The solvers' usual batch, so that JAX compiles for no other size.
BATCH = 1_000


class Oracle:
    """What the solver's thread asks for. Its attributes and methods are read from Rust."""

    def __init__(
        self, problem: Problem, is_alone: bool = True, needs_convexity: bool = True
    ) -> None:
        self._problem = problem
        self.start_x, self.start_y = problem._start_x, problem._start_y
        self.low, self.high = problem._bounds
        self.private, self.epsilon = (problem._private_x, problem._private_y), problem._epsilon
        self.rows = [(agent.train.rows, agent.validation.rows) for agent in problem._agents]
        self.has_score = problem._score is not None
        self.fault: str | None = None
        # One process of several cannot see the agents' mean H. It checks the start only once it is
        # in touch with the others, so that they hear of a failure.
        self._is_checked = False
        self._checks_curvature = is_alone and needs_convexity
        if is_alone:
            self._check_start()
        self.curvature = self.negative_curvature()

    def _check_start(self) -> None:
        self._is_checked = True
        everything, all_rows = Wanted(*[True] * len(Wanted._fields)), [None] * len(self.rows)
        point = self.start_x, self.start_y, [np.ones_like(row) for row in self.start_y]
        first, again = (self.evaluate(point, everything, all_rows, all_rows) for _ in range(2))
        if self.fault:
            raise InputError(f"{self.fault} at the starting point")
        for name in ("inner_loss", "outer_loss"):
            if not np.allclose(first[name], again[name], rtol=np.sqrt(self.epsilon), atol=0):
                raise InputError(
                    f"{FUNCTIONS[name]} gave two values at one point, so it has no gradient to "
                    "follow; put a module with dropout in eval() mode"
                )

    def evaluate(
        self,
        point: tuple[list[Floats], list[Floats], list[Floats]],
        wanted: Sequence[bool],
        train: Sequence[Rows | None],
        validation: Sequence[Rows | None],
    ) -> dict[str, Floats]:
        """Each term, for one agent after another."""
        if not self._is_checked:
            self._check_start()
        terms = self._problem._evaluate(Query(*point, Wanted(*wanted), train, validation))
        joined = {name: np.hstack(each, dtype=np.float64) for name, each in terms.items()}
        for name in FUNCTIONS:
            if name in joined and not np.isfinite(joined[name]).all():
                agent = next(
                    at for at, term in enumerate(terms[name]) if not np.isfinite(term).all()
                )
                self.fault = self.fault or f"{FUNCTIONS[name]} of agent {agent} is not finite"
        # Solvers step by gradients alone, and would not notice a loss that is not a number.
        for loss, gradient in ("inner_loss", "inner_gradient"), ("outer_loss", "outer_gradient_y"):
            if gradient in joined:
                joined[gradient].reshape(len(self.rows), -1)[np.isnan(joined[loss])] = np.nan
        return joined

    def score(self, x: Floats, y: Floats) -> str:
        assert self._problem._score is not None
        scores = self._problem._score(*self._problem._answer(x, y))
        try:
            numbers = {str.__str__(name): float(score) for name, score in scores.items()}
        except (AttributeError, TypeError, ValueError, RuntimeError):
            raise InputError(
                f"score must give a dict of names and numbers: got {scores!r}"
            ) from None
        if taken := [name for name in numbers if name in TAKEN_NAMES or not name.strip()]:
            raise InputError(f"score cannot use the name {taken[0]!r}, which the results have")
        return json.dumps({name: score for name, score in numbers.items() if np.isfinite(score)})

    def review(self, summary: dict[str, Any], x: Floats, y: Floats) -> list[str]:
        """What to say of a run that has ended in order."""
        notes = [] if self.curvature else self.negative_curvature(x, y)
        if summary["status"] != "budget" and summary["x_moved"] == 0:
            notes.append(
                "x never moved; unless it began at its best, see that the inner loss depends on x "
                "and the outer on y, through their arguments and with no .item() or .detach()"
            )
        each = zip(self.low, self._problem._each_x(x), self.high, strict=True)
        if "method" not in summary and any(
            ((entries < low) | (entries > high)).any() for low, entries, high in each
        ):
            notes.append("x has left its bounds, to which only auto and its methods keep")
        return notes

    def negative_curvature(self, x: Floats | None = None, y: Floats | None = None) -> list[str]:
        """A note if the agents' mean H has a negative eigenvalue there, or else at the start."""
        if not self._checks_curvature:
            return []
        problem, place = self._problem, "starts" if y is None else "ends"
        point = self.start_x if x is None else problem._each_x(x)
        each_y = self.start_y if y is None else problem._each_y(y)
        all_rows: list[Rows | None] = [None] * len(point)
        size = sum(map(len, each_y)) if problem._private_y else len(each_y[0])

        def product(v: Floats, rows: list[Rows | None]) -> Floats:
            at, wanted = (point, each_y, problem._each_y(v)), Wanted(True, products=True)
            each = self.evaluate(at, wanted, rows, all_rows)["hessian_product"]
            return np.asarray(each.reshape(-1, size).mean(axis=0))

        # A batch is enough to search with, and all rows then confirm what it finds.
        batch = [_spread(rows) for rows, _ in self.rows]
        direction = _most_negative(lambda v: product(v, batch), size, self.epsilon)
        if direction is None or not (curvature := direction @ product(direction, all_rows)) < 0:
            return []
        note = (
            f"the inner loss has negative curvature where the run {place} ({curvature:.3g} along "
            "one direction of y), so no answer can be certified; "
        )
        if problem._private_y:
            return [f"{note}a private y needs it strongly convex, and a ridge may make it so"]
        return [f'{note}solver="nonconvex" is made for that, and auto takes it where it meets it']


def _spread(rows: int) -> Rows | None:
    return np.linspace(0, rows - 1, BATCH, dtype=np.uint32) if rows > BATCH else None


def _most_negative(product: Callable[[Floats], Floats], size: int, epsilon: float) -> Floats | None:
    """By Lanczos, the unit vector of least curvature, if that is negative beyond rounding."""
    basis: list[Floats] = []
    products: list[Floats] = []
    vector = np.random.default_rng(0).standard_normal(size)
    for _ in range(min(CURVATURE_PRODUCTS, size)):
        length = np.linalg.norm(vector)
        # The second pass removes what rounding leaves of the first.
        for earlier in basis * 2:
            vector = vector - (earlier @ vector) * earlier
        if not np.linalg.norm(vector) > epsilon * length:
            break
        basis.append(vector / np.linalg.norm(vector))
        products.append(vector := product(basis[-1]))
    projection = np.array(basis) @ np.array(products).T
    if not np.isfinite(projection).all():
        return None
    values, vectors = np.linalg.eigh(projection)
    is_negative = values[0] < -np.sqrt(epsilon) * np.abs(values).max()
    return vectors[:, 0] @ np.array(basis) if is_negative else None
