"""Curves on matplotlib's axes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Columns = dict[str, NDArray[Any]]

DEFAULT_SCORES = (
    "test_accuracy",
    "test_rmse",
    "test_deviance",
    "test_concordance",
    "validation_loss",
)
FALLING_TO_ZERO = ("hypergradient_norm", "consensus_error")
# Positive scores that span this factor get a logarithmic axis too.
WIDE_RANGE = 100
# Nine dashes against matplotlib's ten colours, so that lines differ in grey too.
DASHES = [(), (4, 1.5), (1, 1.5), (5, 1.5, 1, 1.5), (2, 2), (8, 2), (4, 1, 1, 1, 1, 1), (1, 4), (6, 1.5, 2.5, 1.5)]  # fmt: skip


def curves(
    history: Columns, labels: Sequence[str], score: str | None, against: str, ax: Any
) -> Any:
    """A line for the runs that are alike in their labels. `history` has `run` and `status` too."""
    score = score or next((name for name in DEFAULT_SCORES if name in history), "")
    numbers = [name for name, cells in history.items() if cells.dtype.kind in "iuf"]
    for name in score, against:
        if name not in numbers:
            raise InputError(f"the history has no numbers named {name!r}, but {numbers}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]

    is_logarithmic = against != "rows_read"
    is_shown = np.isfinite(history[score]) & (history[against] > (0 if is_logarithmic else -1))
    dashes = cycle(np.roll(np.array(DASHES, object), -len(ax.get_legend_handles_labels()[1])))
    for label, runs in _variants(history, labels).items():
        diverged = [run for run in runs if history["status"][run[0]] == "diverged"]
        shown = [rows for run in runs if len(rows := run[is_shown[run]])]
        along = np.unique(np.concatenate([[], *(history[against][rows] for rows in shown)]))
        along = along[along <= min((history[against][run[-1]] for run in diverged), default=np.inf)]
        # A run that has stopped keeps its last score.
        each = [np.interp(along, history[against][rows], history[score][rows]) for rows in shown]
        mean = np.mean(each, axis=0) if each else along
        name = label.replace("$", r"\$") + (" (diverged)" if diverged else "")
        [line] = ax.plot(along, mean, label=name, dashes=next(dashes))
        colour = line.get_color()
        if len(each) > 1:
            ax.fill_between(along, np.min(each, 0), np.max(each, 0), color=colour, alpha=0.2, lw=0)
        if diverged:
            ax.plot(along[-1:], mean[-1:], "x", color=colour)

    values = history[score][is_shown]
    is_wide = len(values) and values.max() > WIDE_RANGE * values.min() > 0
    ax.set_xscale("log" if is_logarithmic and is_shown.any() else "linear")
    if is_wide or (score in FALLING_TO_ZERO and (values > 0).any()):
        ax.set_yscale("log")
    ax.set_xlabel(against.replace("_", " "), parse_math=False)
    ax.set_ylabel(score.replace("_", " "), parse_math=False)
    ax.legend(handlelength=3)
    return ax


def _variants(history: Columns, labels: Sequence[str]) -> dict[str, list[NDArray[np.intp]]]:
    """Each variant's name, and the rows of each of its runs."""
    varying = [key for key in labels if key != "solver" and len(set(map(str, history[key]))) > 1]
    variants = defaultdict(list)
    for run in dict.fromkeys(history["run"]):
        rows = np.flatnonzero(history["run"] == run)
        cells = {key: history[key][rows[0]] for key in varying}
        parts = (
            f"{key}={cell:g}" if isinstance(cell, float) else f"{key}={cell}"
            for key, cell in cells.items()
            if str(cell) not in ("nan", "None")
        )
        variants[" ".join([history["solver"][rows[0]], *parts])].append(rows)
    return variants
