"""Arrays, data frames and sparse matrices as the tables that the built-in problems read."""

from collections.abc import Container
from typing import Any

import numpy as np

from . import _native
from ._cells import column, unmasked
from ._errors import InputError
from ._labels import Labels
from ._tree import Floats

LABEL = "label"


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "dtypes")


def is_sparse(rows: Any) -> bool:
    return hasattr(rows, "tocsr")


def named_columns(rows: Any) -> list[tuple[str, Any]]:
    """Those of a frame or of NumPy's records, and none of anything else."""
    if is_frame(rows):
        by_position = getattr(rows, "iloc", rows)
        return [(str(name), by_position[:, at]) for at, name in enumerate(rows.columns)]
    names = rows.dtype.names if isinstance(rows, np.ndarray) and rows.ndim == 1 else None
    return [(name, rows[name]) for name in names or ()]


def table(
    name: str,
    features: Any,
    labels: Any = None,
    *,
    as_is: bool = False,
    weights: Floats | None = None,
    dated: Container[str] = (),
    spelling: Labels | None = None,
    label_name: str | None = None,
) -> _native.Arrays:
    """The features, with any labels as the last column.

    With `as_is`, a column of text is categories even if a file's would be in doubt. The columns in
    `dated` may hold dates. `spelling` makes the column of the labels, or that of `label_name`.
    """
    columns, sparse, names = [], None, None
    if (named := named_columns(features)) or is_frame(features):
        names = [title for title, _ in named]
        columns = [
            spelling.column(title, cells)
            if spelling and title == label_name
            else column(title, cells, takes_dates=title in dated)
            for title, cells in named
        ]
        block = np.empty((len(features), 0))
    elif is_sparse(features):
        matrix = features.tocsr()
        _check_matrix(name, matrix)
        bounds, indices = (array.astype(np.int64) for array in (matrix.indptr, matrix.indices))
        sparse = matrix.shape[1], bounds, indices, matrix.data.astype(np.float64)
        block = np.empty((matrix.shape[0], 0))
    else:
        block = np.asarray(unmasked(features))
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
        labels = labels if np.ndim(labels) == 1 else np.ravel(labels)
        columns.append((spelling.column if spelling else column)(label, labels))
    values = np.column_stack([block, *(made.values for made in columns)]) if columns else block
    texts = {at: made for at, made in enumerate(columns, block.shape[1]) if made.words is not None}
    return _native.Arrays(
        name,
        [made.name for made in columns] if names and not _are_positions(features) else None,
        np.asarray(values, np.float64),
        {at: made.words or [] for at, made in texts.items()},
        [at for at, made in texts.items() if made.is_categorical or (as_is and made.has_text)],
        sparse,
        ([at for at, made in texts.items() if made.is_verbatim], weights),
    )


def _are_positions(rows: Any) -> bool:
    return is_frame(rows) and list(rows.columns) == list(range(len(rows.columns)))


def _check_matrix(name: str, matrix: Any) -> None:
    if matrix.ndim != 2 or matrix.dtype.kind in "cmMV":
        found = f"{matrix.dtype} of shape {matrix.shape}"
        raise InputError(f"{name} must be a matrix of real numbers or text, but is {found}")
