"""Labels that were given in Python, on their way to a model's classes and back."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._cells import Column, column, is_missing, number, text

LARGEST_EXACT_INTEGER = 2**53


class Labels:
    """The labels of all of a run's tables, which must be spelled alike in each.

    `markers` are the words that the user has declared missing.
    """

    def __init__(self, each: Iterable[Any], markers: Container[str]) -> None:
        arrays = [np.ravel(labels) for labels in each]
        self.are_numbers = all(map(_is_exact, arrays))
        self.dtype = np.result_type(*arrays) if arrays and self.are_numbers else None
        cells = () if self.are_numbers else (cell for own in arrays for cell in own.tolist())
        present = dict.fromkeys(cell for cell in cells if not is_missing(cell) and cell != "")
        originals = [cell for cell in present if text("label", cell).strip() not in markers]
        words = [text("label", cell) for cell in originals]
        keys = [_as_in_a_file(word) for word in words]
        # Mostly numbers are read as in a file, since they may be amounts with a marker for gaps.
        numbers = sum(isinstance(key, float) for key in keys)
        self._is_verbatim = len(set(keys)) < len(keys) or 2 * numbers <= len(keys)
        if len(set(words)) < len(words):
            words = list(map(repr, originals))
        self._words = dict(zip(originals, words, strict=True))
        self.originals = dict(zip(words if self._is_verbatim else keys, originals, strict=True))

    def column(self, name: str, labels: Any) -> Column:
        if self.are_numbers or not self._is_verbatim:
            return column(name, labels, takes_dates=True)
        codes = {cell: code for code, cell in enumerate(self._words)}
        values = [
            np.nan if is_missing(cell) else codes.get(cell, np.nan)
            for cell in np.ravel(labels).tolist()
        ]
        return Column(name, np.array(values, float), list(self._words.values()), is_verbatim=True)


def restored(classes: NDArray[Any], originals: dict[Any, Any], dtype: Any) -> NDArray[Any]:
    """A model's classes as the labels that they came from. One that `merge` has named stays."""
    if dtype is not None and classes.dtype.kind in "iuf":
        typed = classes.astype(dtype)
        return typed if np.array_equal(typed, classes) else classes
    labels = [
        originals.get(name, originals.get(_as_in_a_file(str(name)), name))
        for name in classes.tolist()
    ]
    return np.array(labels, None if len({type(label) for label in labels}) == 1 else object)


def _is_exact(labels: NDArray[Any]) -> bool:
    if labels.dtype.kind in "iu":
        return max(int(labels.max(initial=0)), -int(labels.min(initial=0))) <= LARGEST_EXACT_INTEGER
    return labels.dtype.kind not in "OUST"


def _as_in_a_file(word: str) -> float | str:
    value = number(word)
    return value if value is not None and np.isfinite(value) else word.strip()
