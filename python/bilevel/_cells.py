"""One column of an array or a frame, as numbers or as words."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._errors import InputError
from ._tree import Floats

# How pandas, Polars and Arrow begin the names of their types of categories.
CATEGORIES = ("categor", "enum", "dictionary")
TIMES = datetime.date | datetime.time | datetime.timedelta


@dataclass
class Column:
    name: str
    values: Floats
    """Numbers, or indices into `words`. NaN is missing."""
    words: list[str] | None = None
    is_categorical: bool = False
    is_verbatim: bool = False

    @property
    def has_text(self) -> bool:
        return any(number(word) is None for word in self.words or ())


def unmasked(values: Any) -> Any:
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def column(name: str, cells: Any, *, takes_dates: bool = False) -> Column:
    """With `takes_dates`, dates and times become words. Otherwise they are refused."""
    is_categorical = str(getattr(cells, "dtype", "")).lower().startswith(CATEGORIES)
    values = np.asarray(unmasked(cells))
    if values.dtype.kind in ("cV" if takes_dates else "cmMV"):
        raise InputError(f"column {name!r} holds {values.dtype}; turn it into real numbers or text")
    if values.dtype.kind in "biuf" and not is_categorical:
        return Column(name, values.astype(np.float64))

    codes: dict[str, int] = {}
    coded = np.full(len(values), np.nan)
    for row, cell in enumerate(values.tolist()):
        if is_missing(cell):
            continue
        if isinstance(cell, TIMES) and not (takes_dates or is_categorical):
            raise InputError(f"column {name!r} holds {cell!r}; turn it into real numbers or text")
        coded[row] = codes.setdefault(text(name, cell), len(codes))
    return Column(name, coded, list(codes), is_categorical)


def is_missing(cell: Any) -> bool:
    """None, NaN and NaT are, and so is pandas' NA, which cannot say whether it equals itself."""
    try:
        return cell is None or bool(cell != cell)  # noqa: PLR0124
    except TypeError:
        return True


def number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def text(column: str, cell: Any) -> str:
    if isinstance(cell, str | bytes):
        return cell.decode() if isinstance(cell, bytes) else cell
    try:
        return repr(float(cell)) if float(cell) == cell or not isinstance(cell, int) else str(cell)
    except TypeError as error:
        if isinstance(cell, dict | list | set | tuple):
            raise TypeError(f"column {column!r} holds {cell!r}: {error}") from None
        return str(cell)
