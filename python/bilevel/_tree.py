"""Nested values, and their places in one flat vector."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rebuild = Callable[[Sequence[Any]], Any]
Flatten = Callable[[Any], tuple[list[Any], Rebuild]]


def flatten(tree: Any, other: Flatten | None = None) -> tuple[list[Any], Rebuild]:
    """The leaves of dicts, lists and tuples, and a function that puts others in their places.

    `other` may split up what would else be one leaf.
    """
    leaves: list[Any] = []

    def visit(node: Any) -> Callable[[Iterator[Any]], Any]:
        if node is None:
            return lambda _: None
        if isinstance(node, Mapping):
            keys = list(node)
            # Agents may list the same keys in different orders.
            parts = {key: visit(node[key]) for key in sorted(keys, key=str)}

            def mapping(new: Iterator[Any]) -> Any:
                built = {key: part(new) for key, part in parts.items()}
                return {key: built[key] for key in keys}

            return mapping
        if isinstance(node, list | tuple):
            items, make = [visit(item) for item in node], getattr(node, "_make", type(node))
            return lambda new: make([item(new) for item in items])
        found, rebuild = other(node) if other else ([node], lambda new: new[0])
        leaves.extend(found)
        return lambda new: rebuild([next(new) for _ in found])

    build = visit(tree)
    return leaves, lambda new: build(iter(new))


@dataclass(frozen=True)
class Layout:
    """Where each leaf of x or y lies in its vector."""

    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...]
    rebuild: Rebuild

    @property
    def sizes(self) -> list[int]:
        return [int(np.prod(shape)) for shape in self.shapes]

    def split(self, vector: Any) -> list[Any]:
        """The leaves, as views of a vector of any framework."""
        ends = accumulate(self.sizes)
        places = zip(ends, self.sizes, self.shapes, strict=True)
        return [vector[end - size : end].reshape(shape) for end, size, shape in places]


def join(leaves: Sequence[Any]) -> Floats:
    return np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=np.float64)
