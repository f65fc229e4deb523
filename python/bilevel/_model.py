"""A learned linear or additive model."""

import json
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _rows
from ._errors import BilevelWarning, InputError, printable
from ._tree import Floats


class Model:
    """It is kept as the bytes of `model.safetensors`, so a pickle carries that format's version."""

    def __init__(self, file: bytes) -> None:
        self._file, self._native = file, _native.Model(file)
        facts = json.loads(self._native.json())
        self.features: list[str] = facts["features"]
        self.scaling: dict[str, list[float]] | None = facts["scaling"]
        self._names: list[str] | None = facts["class_names"]
        # A file may have its label among the columns, but in an array that would go unnoticed.
        table = facts["table"] or {"layout": "sparse"}
        self._width = table.get("width", len(self.features) + 1) - 1
        self._is_named = table["layout"] == "named"
        self._targets = np.array(facts["classes"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._file,)

    @property
    def classes(self) -> NDArray[Any]:
        if self._names is not None:
            return np.array(self._names)
        is_whole = np.all(self._targets % 1 == 0) and np.all(np.abs(self._targets) < 2**53)
        return self._targets.astype(np.int64) if is_whole else self._targets

    def apply(
        self, rows: Any, classes: NDArray[Any] | None = None, site: str | None = None
    ) -> tuple[NDArray[Any], Floats]:
        """Each row's prediction, among any given names of the classes, and its probability for each."""
        if not self._is_named and np.ndim(rows) == 2 and np.shape(rows)[1] != self._width:
            raise InputError(
                f"X has {np.shape(rows)[1]} columns, but the model takes {self._width}"
            )
        # The model knows which columns it reads, and refuses words where it needs numbers.
        table = _rows.table("X", rows, dated=dict(_rows.named_columns(rows)))
        predictions, probabilities, notices = self._native.predict(table, site)
        for notice in notices:
            warnings.warn(printable(notice), BilevelWarning, stacklevel=3)
        if len(self._targets) == 0:
            return predictions, probabilities
        names = self.classes if classes is None else classes
        return names[np.searchsorted(self._targets, predictions)], probabilities.reshape(
            -1, len(self._targets)
        )
