"""From keywords to the command's settings, and to what a run gets from memory."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native, _rows
from ._errors import InputError
from ._labels import Labels
from ._oracle import Oracle
from ._problem import Problem
from ._solver import Solver, Stepper

ROLES = ("train", "validation", "test")


class Request:
    """With `is_alone`, this process has all agents, and no file of a federation adds settings."""

    def __init__(self, problem: Any, settings: dict[str, Any], is_alone: bool = True) -> None:
        if not isinstance(problem, Problem | str | None):
            raise InputError(f"problem must be a name or a bilevel.Problem: got {problem!r}")
        self.problem = problem if isinstance(problem, Problem) else None
        is_convex = settings.get("solver") not in ("nonconvex", ["nonconvex"])
        self.oracle = Oracle(self.problem, is_alone, is_convex) if self.problem else None
        self._settings: dict[str, Any] = settings | {"problem": None if self.oracle else problem}
        self._knows_label = is_alone and not any(map(settings.get, ("config", "resume")))

        given = [self._take(role) for role in ROLES]
        labels = [self._labels_of(rows)[1] for each in given for rows in each.values()]
        self.labels = Labels((own for own in labels if own is not None), self._listed("missing"))
        tables = [[self._table(*named) for named in each.items()] for each in given]
        solvers = self._take_solvers()
        self.native = _native.Request(_plain(self._settings), self.oracle, tables, solvers)

    def _listed(self, *keys: str) -> set[str]:
        """The words of these settings, each of which is a list or has commas."""
        given = (self._settings[key] for key in keys if self._settings.get(key) is not None)
        items = [str(item) for value in given for item in np.ravel(value)]
        return {word.strip() for item in items for word in (item, *item.split(","))}

    def _take(self, role: str) -> dict[str, Any]:
        """Takes the role's rows out of the settings, unless they are in files."""
        given = self._settings.get(role)
        each = given if isinstance(given, list) else [given]
        if given is None or all(isinstance(item, str | os.PathLike) for item in each):
            return {}
        del self._settings[role]
        return {f"{role}[{at}]" if each is given else role: rows for at, rows in enumerate(each)}

    def _labels_of(self, rows: Any) -> tuple[str | None, Any]:
        """The labels, and their name if they are among the columns."""
        label = self._settings.get("label")
        if isinstance(rows, tuple) and len(rows) == 2:
            return None, rows[1]
        named = _rows.named_columns(rows)
        if label is None and named and self._knows_label:
            return named[-1]
        return next((found for found in named if found[0] == label), (None, None))

    def _table(self, name: str, rows: Any) -> _native.Arrays:
        if isinstance(rows, _native.Arrays):
            return rows
        is_pair = isinstance(rows, tuple) and len(rows) == 2
        if not (is_pair or _rows.is_frame(rows) or isinstance(rows, np.ndarray)):
            found = type(rows).__name__
            raise InputError(f"{name} must be (X, labels) or a data frame: got {found}")
        features, labels = rows if is_pair else (rows, None)
        names = [title for title, _ in _rows.named_columns(features)]
        # What is not read as a feature, or only as categories, may hold dates.
        listed = self._listed("ignore", "categorical", "site", "group")
        dated = [
            title
            for at, title in enumerate(names, 1)
            if {title, str(at)} & listed or not self._knows_label
        ]
        label_name = self._labels_of(rows)[0]
        return _rows.table(
            name, features, labels, dated=dated, spelling=self.labels, label_name=label_name
        )

    def _take_solvers(self) -> list[Stepper]:
        """Puts their names in the places of the user's own solvers."""
        given = self._settings.get("solver")
        is_list = isinstance(given, list | tuple)
        each: Any = given if is_list else [given]
        if classes := [item for item in each if isinstance(item, type)]:
            raise InputError(f"solver takes an instance, such as {classes[0].__name__}()")
        own = {id(item): Stepper(item) for item in each if isinstance(item, Solver)}
        if len({stepper.name for stepper in own.values()}) < len(own):
            raise InputError(f"two solvers have one name: {[o.name for o in own.values()]}")
        names = [own[id(item)].name if id(item) in own else item for item in each]
        self._settings["solver"] = names if is_list else names[0]
        return list(own.values())


def _plain(value: Any) -> Any:
    """A setting as TOML would hold it."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value
