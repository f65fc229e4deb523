"""A solver of your own, and what it may ask of the problem and the network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from ._errors import InputError
from ._tree import Floats

VARIABLES = ("x", "y", "v")


class Solver(ABC):
    """A solver of your own. Give an instance as `solver=` to `solve`, `compare` or `node`.

    Attributes:
        name: Its name in results and figures: small letters, digits and hyphens.
        settings: Its numbers and their defaults, which `set=` changes. A comparison's `step=` sets
            `step`, `gamma`, `step_x`, `step_y` and `step_v`.
    """

    __module__ = "bilevel"
    name: str
    settings: Mapping[str, float] = MappingProxyType({})

    @abstractmethod
    def step(self, state: dict[str, Floats], agents: "Agents", *_: Any, **settings: Any) -> None:
        """One iteration, which changes `state`. The settings come as keywords.

        The state starts with "x", "y" and "v", and keeps whatever else is put there. Each entry has
        a row for each agent of this process. Keep nothing in `self`: checkpoints hold only the state.
        """


class Agents:
    """The problem and the network, for one step. Every call is counted.

    Arrays have a row for each agent of this process. Shorter rows of a private x end in zeros.

    Attributes:
        count: How many agents there are in all processes.
    """

    __module__ = "bilevel"

    def __init__(
        self, bridge: Any, rows: Mapping[str, list[Floats]], private: list[str], count: int
    ) -> None:
        self._bridge, self._private, self.count = bridge, private, count
        self._lengths = {name: [len(row) for row in rows[name]] for name in VARIABLES}

    def directions(self, x: Floats, y: Floats, v: Floats) -> tuple[Floats, Floats, Floats]:
        """gx, gy and gv at each agent's own point, on a fresh batch."""
        names = ["outer_gradient_x", "mixed_product", "inner_gradient", "hessian_product"]
        by_x, Jv, gy, Hv, by_y = self.terms(x, y, v, *names, "outer_gradient_y")
        return by_x - Jv, gy, Hv - by_y

    def terms(self, x: Floats, y: Floats, v: Floats, *names: str) -> list[Floats]:
        """Any of `inner_loss`, `inner_gradient`, `hessian_product`, `mixed_product`, `outer_loss`,
        `outer_gradient_x` and `outer_gradient_y`, on one fresh batch."""
        point = [self._rows(*named) for named in zip(VARIABLES, (x, y, v), strict=True)]
        return [_padded(rows) for rows in self._bridge.terms(point, names)]

    def mix(self, arrays: Mapping[str, Floats]) -> dict[str, Floats]:
        """One round: each agent's rows become the weighted mean of its own and its neighbours'.

        If x is private, then "x" and every name that ends in "_x" come back unsent. So it is for
        "y", "v", "_y" and "_v" with a private y.
        """
        if not isinstance(arrays, Mapping):
            raise InputError(f"mix takes a dict of names and arrays: got {type(arrays).__name__}")
        sent = [name for name in arrays if name.rpartition("_")[2] not in self._private]
        mixed = self._bridge.mix([(name, self._rows(name, arrays[name])) for name in sent])
        return dict(arrays) | dict(zip(sent, map(_padded, mixed), strict=True))

    def sum(self, array: Floats) -> Floats:
        """The exact sum of all agents' rows, in the rounds that it takes to cross the graph."""
        total: Floats = self._bridge.sum(self._rows("a sum", array))
        return total

    def _rows(self, name: str, array: Any) -> list[Floats]:
        matrix, lengths = np.asarray(array), self._lengths.get(name)
        hosted = len(self._lengths["x"])
        if not (
            matrix.dtype.kind in "biuf"
            and matrix.ndim == 2
            and len(matrix) == hosted
            and (lengths is None or matrix.shape[1] == max(lengths))
        ):
            raise InputError(
                f"{name} must be numbers of the shape ({hosted}, {max(lengths) if lengths else 'any'})"
                f", with a row for each agent: got {matrix.dtype} of the shape {matrix.shape}"
            )
        ends = lengths or [matrix.shape[1]] * hosted
        return [row[:end] for row, end in zip(matrix.astype(np.float64), ends, strict=True)]


class Stepper:
    """A user's solver, with the attributes and the method that are read from Rust."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self.name = solver, getattr(solver, "name", None)
        if not isinstance(self.name, str):
            raise InputError(f"the solver {type(solver).__name__} needs a name: got {self.name!r}")
        try:
            self.settings = {key: float(value) for key, value in solver.settings.items()}
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"the settings of {self.name} must be a dict of numbers: got {solver.settings!r}"
            ) from None

    def step(
        self,
        rows: dict[str, list[Floats]],
        settings: dict[str, float],
        private: list[str],
        count: int,
        bridge: Any,
    ) -> dict[str, list[Floats]]:
        agents = Agents(bridge, rows, private, count)
        state = {name: _padded(own) for name, own in rows.items()}
        defaults = self._solver.settings
        settings = {key: _like(defaults[key], value) for key, value in settings.items()}
        # The run itself notices numbers that are not finite, and says where they arose.
        with np.errstate(all="ignore"):
            returned: Any = self._solver.step(state, agents, **settings)
        if returned is not None and returned is not state:
            raise InputError(f"the step of {self.name} must change its state, and return nothing")
        return {name: agents._rows(name, state.get(name)) for name in (*VARIABLES, *state)}


def _like(default: float, value: float) -> float:
    """A setting with a whole default stays whole, so that it can count."""
    return int(value) if isinstance(default, int) and value.is_integer() else value


def _padded(rows: Sequence[Floats]) -> Floats:
    matrix = np.zeros((len(rows), max(map(len, rows))))
    for place, row in zip(matrix, rows, strict=True):
        place[: len(row)] = row
    return matrix
