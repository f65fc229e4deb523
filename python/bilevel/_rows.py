"""Arrays, data frames and sparse matrices as the tables that the built-in problems read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InputError
from ._tree import Floats

LABEL = "label"


@dataclass
class Column:
    name: str
    values: Floats
    """Numbers, or indices into `words`. NaN is missing."""
    words: list[str] | None = None
    is_categorical: bool = False


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "dtypes")


def is_sparse(rows: Any) -> bool:
    return hasattr(rows, "tocsr")


def table(name: str, features: Any, labels: Any = None, *, as_is: bool = False) -> _native.Arrays:
    """The features, with any labels as the last column.

    With `as_is`, a column of text is categories even if a file's would be in doubt.
    """
    columns, sparse, names = [], None, None
    if is_frame(features):
        names = [str(label) for label in features.columns]
        by_position = getattr(features, "iloc", features)
        columns = [column(title, by_position[:, at]) for at, title in enumerate(names)]
        block = np.empty((len(features), 0))
    elif is_sparse(features):
        matrix = features.tocsr()
        _check_matrix(name, matrix)
        bounds, indices = (array.astype(np.int64) for array in (matrix.indptr, matrix.indices))
        sparse = matrix.shape[1], bounds, indices, matrix.data.astype(np.float64)
        block = np.empty((matrix.shape[0], 0))
    else:
        block = np.asarray(_unmasked(features))
        _check_matrix(name, block)
        if block.dtype.kind not in "biuf":
            columns = [column(str(at + 1), cells) for at, cells in enumerate(block.T)]
            block = np.empty((len(block), 0))

    if labels is not None or sparse:
        labels = np.full(len(block), np.nan) if labels is None else labels
        if np.shape(labels) not in ((len(block),), (len(block), 1)):
            raise InputError(
                f"{name} has {len(block)} rows, but labels of shape {np.shape(labels)}"
            )
        label = LABEL
        while label in (names or ()):
            label += "_"
        columns.append(column(label, labels if np.ndim(labels) == 1 else np.ravel(labels)))
    values = np.column_stack([block, *(made.values for made in columns)]) if columns else block
    texts = {at: made for at, made in enumerate(columns, block.shape[1]) if made.words is not None}
    return _native.Arrays(
        name,
        [made.name for made in columns] if names and not _are_positions(features.columns) else None,
        np.asarray(values, np.float64),
        {at: made.words or [] for at, made in texts.items()},
        [at for at, made in texts.items() if made.is_categorical or (as_is and _has_text(made))],
        sparse,
    )


def _unmasked(values: Any) -> Any:
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def _are_positions(names: Any) -> bool:
    return list(names) == list(range(len(names)))


def _has_text(made: Column) -> bool:
    return bool(made.words) and _numbers(np.array(made.words, object)) is None


def _check_matrix(name: str, matrix: Any) -> None:
    if matrix.ndim != 2 or matrix.dtype.kind in "cmMV":
        found = f"{matrix.dtype} of shape {matrix.shape}"
        raise InputError(f"{name} must be a matrix of real numbers or text, but is {found}")


def _numbers(values: NDArray[Any]) -> Floats | None:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return None


def column(name: str, cells: Any) -> Column:
    is_categorical = str(getattr(cells, "dtype", "")).lower().startswith("categor")
    values = np.asarray(_unmasked(cells))
    if values.dtype.kind in "cmMV":
        raise InputError(f"column {name!r} holds {values.dtype}; turn it into real numbers or text")
    if values.dtype.kind in "biuf" and not is_categorical:
        return Column(name, values.astype(np.float64))

    codes: dict[str, int] = {}
    is_missing = np.asarray(cells.isna()) if hasattr(cells, "isna") else np.zeros(len(values))
    coded = np.full(len(values), np.nan)
    for row, cell in enumerate(values.tolist()):
        if not is_missing[row] and cell is not None:
            coded[row] = codes.setdefault(_text(name, cell), len(codes))
    return Column(name, coded, list(codes), is_categorical)


def _text(column: str, cell: Any) -> str:
    if isinstance(cell, str | bytes):
        return cell.decode() if isinstance(cell, bytes) else cell
    try:
        return "" if np.isnan(float(cell)) else repr(float(cell))
    except TypeError as error:
        if isinstance(cell, dict | list | set | tuple):
            raise TypeError(f"column {column!r} holds {cell!r}: {error}") from None
        return str(cell)
