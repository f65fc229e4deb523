"""What problems of all frameworks share: their arguments, and their side of a solver's calls."""

import hashlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._tree import Floats, Layout, Rebuild, join

Rows = NDArray[np.uint32]
Loss = Callable[[Any, Any, Any], Any]

FUNCTIONS = {
    "inner_loss": "the inner loss",
    "inner_gradient": "the inner loss's gradient by y",
    "hessian_product": "the inner loss's product H v",
    "mixed_product": "the inner loss's product J v",
    "diagonal": "the diagonal of H",
    "outer_loss": "the outer loss",
    "outer_gradient_x": "the outer loss's gradient by x",
    "outer_gradient_y": "the outer loss's gradient by y",
}


class Wanted(NamedTuple):
    """The groups of terms that a call asks for. Products come with the inner terms."""

    inner: bool = False
    products: bool = False
    diagonal: bool = False
    outer_loss: bool = False
    outer_gradients: bool = False


class Query(NamedTuple):
    """One row of each for each agent. No rows stands for all of an agent's."""

    x: Sequence[Floats]
    y: Sequence[Floats]
    v: Sequence[Floats]
    wanted: Wanted
    train: Sequence[Rows | None]
    validation: Sequence[Rows | None]


@dataclass
class Data:
    """An agent's data for one of its losses."""

    leaves: list[Any]
    rebuild: Rebuild
    rows: int

    def batch(self, rows: Any) -> Any:
        return self.rebuild(self.leaves if rows is None else [leaf[rows] for leaf in self.leaves])


@dataclass
class Agent:
    x: Layout
    y: Layout
    train: Data
    validation: Data


class Problem(ABC):
    """A problem of your own. Build one by `bilevel.torch`, `bilevel.jax` or `bilevel.numpy`.

    It minimizes the agents' mean outer loss over x, where y minimizes their mean inner loss.

    Args:
        x: Where the outer variable starts: an array, or any nesting of dicts, lists and tuples of
            arrays. With `private_x`, a list with one for each agent.
        y: Where the inner variable starts. With `private_y`, it may be a list with each agent's.
        train: A list with each agent's data for the inner loss: arrays, nested in any way.
        validation: The same for the outer loss.
        rows: Whether the first axis of every array is the rows, of which a loss gets a mini-batch.
            If false, it gets an agent's data whole.
        private_x: Whether each agent has an x of its own, which is never sent.
        private_y: Whether each agent has a y of its own, which minimizes its own inner loss alone
            and is never sent. All have one size, and x is then shared.
        bounds: The least and the most for x: each None, a number, or nested as x is. Only the
            solver `auto` keeps to them.
        score: A function of the agents' mean x and y that gives a dict of numbers for the
            history, such as `test_accuracy`, or under names of your own.
    """

    __module__ = "bilevel"

    def __init__(
        self,
        x: Any,
        y: Any,
        train: Sequence[Any],
        validation: Sequence[Any],
        rows: bool,
        private_x: bool,
        bounds: tuple[Any, Any] | None,
        score: Callable[[Any, Any], Mapping[str, float]] | None,
        private_y: bool = False,
    ) -> None:
        lists = {"train": train, "validation": validation} | ({"x": x} if private_x else {})
        lists |= {"y": y} if private_y and isinstance(y, list) else {}
        for name, given in lists.items():
            if not isinstance(given, list) or not given or len(given) != len(train):
                found = f"{len(given)} entries" if isinstance(given, list) else type(given).__name__
                raise InputError(
                    f"{name} must be a list with an entry for each agent of train: got {found}"
                )

        def variables(name: str, tree: Any) -> list[tuple[Layout, Floats]]:
            starts = [self._variable(name, own) for own in lists.get(name, [tree])]
            return starts * (len(train) // len(starts))

        each_x, each_y = variables("x", x), variables("y", y)
        if len(sizes := {len(start) for _, start in each_y}) > 1:
            raise InputError(f"every agent's y must have one size: got {sorted(sizes)}")
        self._start_x, self._start_y = ([start for _, start in each] for each in (each_x, each_y))
        self._agents = [
            Agent(
                each_x[agent][0],
                each_y[agent][0],
                *(self._data(name, lists[name], agent, rows) for name in ("train", "validation")),
            )
            for agent in range(len(train))
        ]
        self._private_x, self._private_y, self._score = private_x, private_y, score
        low, high = bounds or (None, None)
        self._bounds = [self._bound(low, -np.inf), self._bound(high, np.inf)]
        self._dtypes = {dtype for layout, _ in each_x + each_y for dtype in layout.dtypes}
        self._epsilon = max(map(self._epsilon_of, self._dtypes))

    @abstractmethod
    def _flatten(self, tree: Any) -> tuple[list[Any], Rebuild]:
        """The leaves as the framework's arrays."""

    @abstractmethod
    def _to_numpy(self, leaf: Any) -> NDArray[Any]: ...

    @abstractmethod
    def _floating(self, leaf: Any) -> Any:
        """The leaf, with a type that can be differentiated."""

    @abstractmethod
    def _epsilon_of(self, dtype: Any) -> float: ...

    @abstractmethod
    def _shaped(self, layout: Layout, vector: Floats) -> Any:
        """A vector as the user's own x or y."""

    @abstractmethod
    def _evaluate(self, query: Query) -> dict[str, Sequence[Any]]:
        """For each of the wanted `FUNCTIONS`, a number or a vector for each agent."""

    def _variable(self, name: str, tree: Any) -> tuple[Layout, Floats]:
        leaves, rebuild = self._flatten(tree)
        leaves = [self._floating(leaf) for leaf in leaves]
        shapes, dtypes = tuple(tuple(leaf.shape) for leaf in leaves), tuple(o.dtype for o in leaves)
        layout = Layout(shapes, dtypes, rebuild)
        if sum(layout.sizes) == 0:
            raise InputError(f"{name} holds no numbers")
        return layout, join([self._to_numpy(leaf) for leaf in leaves])

    def _data(self, name: str, all_data: Sequence[Any], agent: int, has_rows: bool) -> Data:
        leaves, rebuild = self._flatten(all_data[agent])
        lengths = {tuple(leaf.shape[:1]) for leaf in leaves} if has_rows else set()
        if len(lengths) > 1 or lengths & {(), (0,)}:
            raise InputError(
                f"the arrays in {name} of agent {agent} need the same number of rows, and at least "
                f"one, but have the shapes {[tuple(leaf.shape) for leaf in leaves]}; "
                "pass rows=False if they are not rows"
            )
        return Data(leaves, rebuild, lengths.pop()[0] if lengths else 0)

    def _bound(self, bound: Any, default: float) -> list[Floats]:
        def of(agent: int, given: Any) -> Floats:
            shapes = self._agents[agent].x.shapes
            if given is None or np.isscalar(given):
                return np.full(
                    len(self._start_x[agent]), default if given is None else given, float
                )
            leaves = [self._to_numpy(leaf) for leaf in self._flatten(given)[0]]
            try:
                return join([np.broadcast_to(*pair) for pair in zip(leaves, shapes, strict=True)])
            except ValueError:
                found = [leaf.shape for leaf in leaves]
                raise InputError(f"bounds have the shapes {found}, but x has {shapes}") from None

        is_each = self._private_x and isinstance(bound, list) and len(bound) == len(self._agents)
        return [of(at, bound[at] if is_each else bound) for at in range(len(self._agents))]

    def _answer(self, x: Floats, y: Floats) -> tuple[Any, Any]:
        """A run's x and y in the user's own shapes."""
        return self._whole("x", self._each_x(x)), self._whole("y", self._each_y(y))

    def _whole(self, name: str, parts: list[Floats]) -> Any:
        layouts = (getattr(agent, name) for agent in self._agents)
        each = map(self._shaped, layouts, parts)
        return list(each) if getattr(self, f"_private_{name}") else next(each)

    def _each_x(self, x: Floats) -> list[Floats]:
        return _each(x, self._start_x, self._private_x)

    def _each_y(self, y: Floats) -> list[Floats]:
        return _each(y, self._start_y, self._private_y)

    def _data_hash(self) -> str:
        """By this a site notices that it was restarted with other data."""
        digest = hashlib.sha256()
        for agent in self._agents:
            for leaf in agent.train.leaves + agent.validation.leaves:
                digest.update(self._bytes_of(leaf))
        return digest.hexdigest()

    def _bytes_of(self, leaf: Any) -> bytes:
        return self._to_numpy(leaf).tobytes()


def _each(joined: Floats, starts: list[Floats], is_private: bool) -> list[Floats]:
    if not is_private:
        return [joined] * len(starts)
    return np.split(joined, np.cumsum([len(start) for start in starts])[:-1])


class TwoLosses(Problem):
    """A problem whose derivatives a framework takes from its two losses."""

    def __init__(
        self,
        *,
        outer: Loss,
        inner: Loss,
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
        self._losses = {"inner": inner, "outer": outer}
        self._begin(y)
        super().__init__(x, y, train, validation, rows, private_x, bounds, score, private_y)
        has_each_y = private_y and isinstance(y, list)
        groups = defaultdict(list)
        for at, agent in enumerate(self._agents):
            trees = x[at] if private_x else x, y[at] if has_each_y else y, train[at], validation[at]
            sides = agent.train.leaves, agent.validation.leaves
            arrays = [[(tuple(leaf.shape), leaf.dtype) for leaf in side] for side in sides]
            layouts = [(layout.shapes, layout.dtypes) for layout in (agent.x, agent.y)]
            groups[repr((layouts, arrays)), self._nesting(trees)].append(at)
        self._prepare(list(groups.values()))

    def _begin(self, y: Any) -> None:
        """Sees the user's own starting y before anything is flattened."""

    @abstractmethod
    def _nesting(self, tree: Any) -> Hashable:
        """All of a tree but its leaves."""

    @abstractmethod
    def _prepare(self, groups: list[list[int]]) -> None:
        """Sets up the calls. A group's agents are alike, and can so be served as one batch."""


def by_agent(groups: Mapping[tuple[int, ...], Mapping[str, Any]]) -> dict[str, Sequence[Any]]:
    """From each group's terms, with a row for each of its agents, to all agents' in order."""
    rows: dict[str, dict[int, Any]] = defaultdict(dict)
    for group, terms in groups.items():
        for name, values in terms.items():
            rows[name].update(zip(group, values, strict=True))
    return {name: [cells[at] for at in range(len(cells))] for name, cells in rows.items()}


def check_scalar(loss: Any, name: str, agent: int) -> None:
    shape = getattr(loss, "shape", None)
    if shape != () and not isinstance(loss, int | float):
        found = type(loss).__name__ if shape is None else f"the shape {tuple(shape)}"
        raise InputError(f"the {name} loss of agent {agent} must be a scalar, but gave {found}")
