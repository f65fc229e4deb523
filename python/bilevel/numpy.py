"""A problem whose derivatives you write yourself."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _problem
from ._errors import InputError
from ._problem import FUNCTIONS, Query, check_scalar
from ._tree import Floats, Layout, Rebuild, flatten, join

__all__ = ["Objective", "Problem"]


class Objective(Protocol):
    """The two losses of an agent with some `data`, and their derivatives.

    A derivative by x is shaped as x is, and one by y as y is. `bilevel.check_derivatives` tests
    them. An optional method `diagonal(x, y, data)` gives the diagonal of H, or anything of about
    its shape, and speeds up the default solver where the entries of y differ in scale.
    """

    def inner(self, x: Any, y: Any, data: Any, /) -> tuple[Any, Any]:
        """The inner loss, and its gradient by y."""

    def outer(self, x: Any, y: Any, data: Any, /) -> tuple[Any, Any, Any]:
        """The outer loss, and its gradients by x and by y."""

    def products(self, x: Any, y: Any, v: Any, data: Any, /) -> tuple[Any, Any]:
        """The gradients of the number v . (the inner gradient): J v by x, and H v by y."""


class Problem(_problem.Problem):
    """An `Objective` on each agent's data. `bilevel.Problem` describes the other arguments."""

    def __init__(
        self,
        objective: Objective,
        *,
        x: Any,
        y: Any,
        train: list[Any],
        validation: list[Any],
        rows: bool = True,
        private_x: bool = False,
        bounds: tuple[Any, Any] | None = None,
        score: Callable[[Any, Any], Mapping[str, float]] | None = None,
        private_y: bool = False,
    ) -> None:
        for method in ("inner", "outer", "products"):
            if not callable(getattr(objective, method, None)):
                raise InputError(f"the objective {objective!r} has no method {method}")
        self._objective = objective
        super().__init__(x, y, train, validation, rows, private_x, bounds, score, private_y)

    def _flatten(self, tree: Any) -> tuple[list[Any], Rebuild]:
        leaves, rebuild = flatten(tree)
        return [leaf if hasattr(leaf, "tocsr") else np.asarray(leaf) for leaf in leaves], rebuild

    def _to_numpy(self, leaf: Any) -> NDArray[Any]:
        return np.asarray(leaf)

    def _bytes_of(self, leaf: Any) -> bytes:
        if hasattr(leaf, "tocsr"):
            matrix = leaf.tocsr()
            return b"".join(part.tobytes() for part in (matrix.data, matrix.indices, matrix.indptr))
        # An array of objects holds their addresses, which differ from one start to the next.
        return b"" if leaf.dtype.hasobject else bytes(leaf.tobytes())

    def _floating(self, leaf: Any) -> Any:
        if leaf.dtype.kind not in "biuf":
            raise InputError(f"x and y must hold real numbers, and not {leaf.dtype}")
        return leaf if leaf.dtype.kind == "f" else leaf.astype(np.float64)

    def _epsilon_of(self, dtype: Any) -> float:
        return max(float(np.finfo(dtype).eps), float(np.finfo(np.float64).eps))

    def _shaped(self, layout: Layout, vector: Floats) -> Any:
        leaves = zip(layout.split(vector), layout.dtypes, strict=True)
        return layout.rebuild([leaf.astype(dtype) for leaf, dtype in leaves])

    def _evaluate(self, query: Query) -> dict[str, Sequence[Any]]:
        terms = defaultdict(list)
        for index in range(len(self._agents)):
            for name, value in self._terms_of(index, query).items():
                terms[name].append(self._checked(name, value, index))
        return dict(terms)

    def _terms_of(self, index: int, query: Query) -> dict[str, Any]:
        agent, wanted = self._agents[index], query.wanted
        terms: dict[str, Any] = {}

        def call(method: str, names: list[str], data: Any, *vectors: Floats) -> None:
            point = [self._shaped(agent.y, vector) for vector in (query.y[index], *vectors)]
            x = self._shaped(agent.x, query.x[index])
            values = getattr(self._objective, method)(x, *point, data)
            values = [values] if len(names) == 1 else values
            if not isinstance(values, tuple | list) or len(values) != len(names):
                expected = ", ".join(FUNCTIONS[name] for name in names)
                raise InputError(f"{method} of agent {index} must return ({expected})")
            terms.update(zip(names, values, strict=True))

        if wanted.inner or wanted.diagonal:
            batch = agent.train.batch(query.train[index])
            call("inner", ["inner_loss", "inner_gradient"], batch)
            if wanted.products:
                call("products", ["mixed_product", "hessian_product"], batch, query.v[index])
            if wanted.diagonal and hasattr(self._objective, "diagonal"):
                call("diagonal", ["diagonal"], batch)
        if wanted.outer_loss:
            batch = agent.validation.batch(query.validation[index])
            call("outer", ["outer_loss", "outer_gradient_x", "outer_gradient_y"], batch)
        return terms

    def _checked(self, name: str, value: Any, agent: int) -> Any:
        if name.endswith("_loss"):
            check_scalar(value, name.removesuffix("_loss"), agent)
            return value
        is_by_x = name in ("mixed_product", "outer_gradient_x")
        own = self._agents[agent]
        leaves, expected = flatten(value)[0], (own.x if is_by_x else own.y).shapes
        if (shapes := tuple(map(np.shape, leaves))) != expected:
            found, due = (
                " and ".join(map(str, listed)) or "of None" for listed in (shapes, expected)
            )
            raise InputError(
                f"{FUNCTIONS[name]} of agent {agent} has the shape {found}, "
                f"but {'x' if is_by_x else 'y'} has {due}"
            )
        return join(leaves)
