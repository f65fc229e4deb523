"""The two arguments of `fit` that say something of each row, and are easily mistaken: its site and
its weight."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from ._cells import column
from ._errors import InputError
from ._solve import warn
from ._tree import Floats

Fit = TypeVar("Fit", bound=Callable[..., Any])
BY_NAME = "pass weights as sample_weight="


def rows_by_site(sites: Any) -> list[tuple[Any, NDArray[np.intp]]]:
    names = column_or_1d(np.asarray(sites))
    codes = column("sites", names, takes_dates=True).values
    if np.isnan(codes).any():
        raise InputError(f"row {np.isnan(codes).argmax()} has no site")
    cells = names.tolist()
    if fractions := [cell for cell in cells if isinstance(cell, float) and not cell.is_integer()]:
        raise InputError(f"a site cannot be the fraction {fractions[0]}; {BY_NAME}")
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return [(names[rows[0]], rows) for rows in groups]


def checked_weights(given: Any, rows: int) -> Floats | None:
    if given is None:
        return None
    given = np.full(rows, given) if np.isscalar(given) else given
    weights: Floats = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"there are {rows} rows, but sample_weight has the shape {weights.shape}")
    if weights.min() < 0:
        raise InputError(f"row {weights.argmin()} has the negative weight {weights.min()}")
    if not weights.any():
        raise InputError("every sample_weight is zero")
    return weights


def warning_of_weights(fit: Fit) -> Fit:
    """Other estimators take weights third. Only numbers that count 0, 1, 2... are surely sites."""

    @functools.wraps(fit)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        fitted = fit(*arguments, **keywords)
        if len(arguments) == 4 and keywords.get("sample_weight") is None:
            third = np.asarray(arguments[3])
            names = np.unique(third) if third.dtype.kind in "iuf" else np.array([-1])
            is_counting = third.dtype.kind != "f" and np.array_equal(names, range(len(names)))
            if names[0] >= 0 and not is_counting:
                note = f"fit took its third argument for {len(names)} sites"
                warn([f"{note}; {BY_NAME}, and sites as sites="])
        return fitted

    return cast(Fit, checked)
