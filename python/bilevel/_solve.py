"""`solve` and `compare`: from keywords to the command's settings, and from its results back."""

import json
import os
import signal
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _native, _rows
from ._errors import BilevelWarning, DivergedError, InputError, printable
from ._oracle import Oracle
from ._problem import Problem
from ._result import Comparison, Result

ROLES = ("train", "validation", "test")


def solve(problem: Problem | str | None = None, **settings: Any) -> Result:
    """Solves one problem with one solver, as `bilevel run` does.

    Args:
        problem: A problem of your own, or the name of a built-in one: "regularization" by default.
        settings: The flags of `bilevel run`, with underscores: `solver="adasdbo"`, `rounds=500`,
            `set={"gamma": 0.5}`, `out="folder"`, `resume="folder"`. Beside paths, `train`,
            `validation` and `test` take `(X, labels)` or a data frame, or a list with one of those
            for each agent.

    Ctrl-C ends the run with a warning, and the result so far has the status "interrupted".

    Raises:
        InputError: For a setting, data or a problem that cannot be used.
        DivergedError: If a number stops being finite. It holds the result up to there.
    """
    oracle, request = prepare(problem, settings)
    warn(oracle.curvature if oracle else [])
    with interruptible() as stop:
        solved = _native.solve(request, stop)
    result, notes = conclude(solved, problem, oracle)
    warn(notes)
    return result


def conclude(
    solved: _native.Solved, problem: Any = None, oracle: Oracle | None = None
) -> tuple[Result, list[str]]:
    """The result, and what to warn of."""
    result = Result(solved, problem if oracle else None)
    notes = list(result.summary["warnings"])
    if result.status == "diverged":
        raise _divergence(result, solved, oracle)
    if result.status == "interrupted":
        notes.append(f"interrupted after {result.summary['rounds']} rounds")
    elif oracle:
        notes += oracle.review(result.summary, solved.x(), solved.y())
    result.summary["warnings"] = (oracle.curvature if oracle else []) + notes
    return result, notes


def compare(problem: Problem | str | None = None, **settings: Any) -> Comparison:
    """Runs every combination of solvers, settings, seeds and graphs, as `bilevel compare` does.

    It takes what `solve` takes, with lists where runs are to differ: `solver=["auto", "sldbo"]`,
    `step=[0.1, 1]`, `seed=range(3)`, `set={"adasdbo": {"gamma": [0.5, 1]}}`.

    Ctrl-C ends it with a warning, and with the runs that have finished.
    """
    oracle, request = prepare(problem, settings)
    warn(oracle.curvature if oracle else [])
    with interruptible() as stop:
        text, report = _native.compare(request, stop)
    facts = json.loads(text)
    comparison, notes = Comparison(facts, report), facts["warnings"]
    if not comparison.is_complete:
        notes.append("interrupted, so some runs are missing")
    warn(notes)
    return comparison


def check_derivatives(problem: Problem) -> None:
    """Compares each gradient and product with finite differences, near the start and on all rows.

    Raises:
        InputError: Naming the first derivative that is wrong, and its agent.
    """
    if problem._epsilon > np.finfo(np.float64).eps:
        raise InputError("finite differences need x and y in float64")
    _native.check_derivatives(Oracle(problem))


def prepare(problem: Any, settings: dict[str, Any]) -> tuple[Oracle | None, _native.Request]:
    if not isinstance(problem, Problem | str | None):
        raise InputError(f"problem must be a name or a bilevel.Problem: got {problem!r}")
    oracle = Oracle(problem) if isinstance(problem, Problem) else None
    settings = settings | {"problem": None if oracle else problem}
    tables = [_tables(role, settings) for role in ROLES]
    return oracle, _native.Request(_plain(settings), oracle, tables)


def _tables(role: str, settings: dict[str, Any]) -> list[_native.Arrays]:
    """Takes the role's rows out of the settings, unless they are in files."""
    given = settings.get(role)
    each = given if isinstance(given, list) else [given]
    if given is None or all(isinstance(item, str | os.PathLike) for item in each):
        return []
    del settings[role]

    def table(name: str, rows: Any) -> _native.Arrays:
        if isinstance(rows, _native.Arrays):
            return rows
        if isinstance(rows, tuple) and len(rows) == 2:
            return _rows.table(name, *rows)
        if _rows.is_frame(rows) or isinstance(rows, np.ndarray):
            return _rows.table(name, rows)
        raise InputError(f"{name} must be (X, labels) or a data frame: got {type(rows).__name__}")

    return [table(f"{role}[{at}]" if each is given else role, rows) for at, rows in enumerate(each)]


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


@contextmanager
def interruptible() -> Iterator[_native.Stop]:
    """Lets Ctrl-C stop the run between iterations. A second one raises at once."""
    stop = _native.Stop()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield stop
        return

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signal.signal(signal.SIGINT, handle)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _divergence(result: Result, solved: _native.Solved, oracle: Oracle | None) -> DivergedError:
    place = result.summary["divergence"]
    causes = [f"{place['variable']} of agent {place['agent']} is not finite"]
    if oracle:
        causes = [oracle.fault or causes[0]]
        with np.errstate(all="ignore"):
            causes += oracle.curvature or oracle.negative_curvature(solved.x(), solved.y())
    error = DivergedError(f"the run diverged in round {place['round']}: {'; '.join(causes)}")
    error.result = result
    return error


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(printable(note), BilevelWarning, stacklevel=3)
