"""`solve`, `compare` and `node`: from a request to its results and warnings."""

import json
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _native, _ranks
from ._errors import BilevelWarning, DivergedError, InputError, printable
from ._oracle import Oracle
from ._problem import Problem
from ._request import Request
from ._result import Comparison, Result

Callback = Callable[[dict[str, Any]], Any]
Path = str | os.PathLike[str]


def solve(
    problem: Problem | str | None = None, *, callback: Callback | None = None, **settings: Any
) -> Result:
    """Solves one problem with one solver, as `bilevel run` does.

    Args:
        problem: A problem of your own, or the name of a built-in one: "regularization" by default.
        callback: Gets each row of the history as a dict, and stops the run by returning true.
        settings: The flags of `bilevel run`, with underscores: `solver="adasdbo"`, `rounds=500`,
            `set={"gamma": 0.5}`, `out="folder"`, `resume="folder"`. Beside paths, `train`,
            `validation` and `test` take `(X, labels)` or a data frame, or a list with one of those
            for each agent. `solver` also takes a `Solver` of your own. With `engine="mpi"`, a
            problem of your own holds only this rank's agents.

    Ctrl-C ends the run with a warning, and the result so far has the status "interrupted".

    Raises:
        InputError: For a setting, data or a problem that cannot be used.
        DivergedError: If a number stops being finite. It holds the result up to there.
    """
    with _ranks.joined(settings):
        request = Request(problem, settings, is_alone=settings.get("engine") != "mpi")
        warn(request.oracle.curvature if request.oracle else [])
        solved, has_stopped = _run(request, callback, None)
    result, notes = conclude(solved, request, has_stopped)
    warn(notes)
    return result


def node(
    problem: Problem | str | None = None,
    *,
    federation: Path,
    name: str,
    key: Path | None = None,
    listen: str | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Takes part in a federation as one site, as `bilevel node` does.

    Args:
        problem: As for `solve`. One of your own holds a single agent: this site.
        federation: The file that all sites share.
        name: This site's name in that file.
        key: Its key: `NAME.key` by default.
        listen: Where to listen, if not on its address in that file.
        callback: As for `solve`.
        settings: As for `solve`. `out` is `name` by default, and a run that is there goes on.

    Raises:
        BilevelError: If another site fails, naming it.
    """
    request = Request(problem, settings | {"out": settings.get("out") or name}, is_alone=False)
    if request.problem and len(request.problem._agents) != 1:
        found = len(request.problem._agents)
        raise InputError(f"a site's problem holds only its own agent: got data for {found}")
    site = (federation, name, key, listen), request.problem and request.problem._data_hash()
    solved, has_stopped = _run(request, callback, site)
    result, notes = conclude(solved, request, has_stopped)
    warn(notes)
    return result


def _run(request: Request, callback: Callback | None, site: Any) -> tuple[_native.Solved, bool]:
    """The run, and whether the callback has asked for its end."""
    has_stopped = False

    def watch(record: str) -> bool:
        nonlocal has_stopped
        has_stopped |= bool(callback and callback(json.loads(record)))
        return has_stopped

    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function: got {callback!r}")
    with interruptible() as stop:
        solved = _native.solve(request.native, stop, watch if callback else None, site)
    return solved, has_stopped


def conclude(
    solved: _native.Solved, request: Request, has_stopped: bool = False
) -> tuple[Result, list[str]]:
    """The result, and what to warn of."""
    result, oracle = Result(solved, request.problem, request.labels), request.oracle
    notes = list(result.summary["warnings"])
    if result.status == "diverged":
        raise _divergence(result, solved, oracle)
    if result.status == "interrupted":
        notes += [] if has_stopped else [f"interrupted after {result.summary['rounds']} rounds"]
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
    if "callback" in settings:
        raise InputError("only solve and node take a callback")
    request = Request(problem, settings)
    warn(request.oracle.curvature if request.oracle else [])
    with interruptible() as stop:
        text, report = _native.compare(request.native, stop)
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
    _native.check_derivatives(Oracle(problem, needs_convexity=False))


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
