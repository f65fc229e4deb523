"""What `solve` and `compare` give back."""

import html
import json
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _pickle
from ._errors import InputError
from ._labels import Labels, restored
from ._model import Model
from ._plot import Columns, curves
from ._problem import Problem
from ._tree import Floats


def _columns(rows: Iterable[dict[str, Any]]) -> Columns:
    """Rows as arrays by column. A number that is absent or not finite is NaN."""
    rows = list(rows)

    def array(values: list[Any]) -> NDArray[Any]:
        if any(isinstance(value, str | dict) for value in values):
            return np.array(values, object)
        return np.array([np.nan if value is None else value for value in values])

    names = dict.fromkeys(name for row in rows for name in row)
    return {name: array([row.get(name) for row in rows]) for name in names}


def _framed(report: str) -> str:
    """The frame keeps the report's style apart from the notebook's."""
    style = "width: 100%; height: 48rem; border: 0"
    return f'<iframe sandbox style="{style}" srcdoc="{html.escape(report)}"></iframe>'


class Result:
    """Where a run ended. In a notebook it shows its report.

    Attributes:
        x: The outer variable, in your own shapes. A private one is a list with each agent's.
        y: The inner variable, in your own shapes. For a linear model, a row for each output.
        status: "converged", "stalled", "budget", "interrupted" or "diverged".
        summary: What the command saves as `summary.json`.
        history: The scores along the way, as columns for `pandas.DataFrame`.
    """

    __module__ = "bilevel"
    # The labels that a linear model's classes came from, if they were given in Python.
    _classes: NDArray[Any] | None = None

    def __init__(
        self, solved: _native.Solved, problem: Problem | None, labels: Labels | None = None
    ) -> None:
        facts, self._solved = json.loads(solved.json()), solved
        self.summary: dict[str, Any] = facts["summary"]
        self.status: str = self.summary["status"]
        self.history: Columns = _columns(facts["history"])
        self.x: Any = solved.x()
        self.y: Any = solved.y().reshape(facts["y_shape"])
        if problem:
            self.x, self.y = problem._answer(self.x, self.y)
        elif self.summary["problem"] == "cleaning":
            self.x = np.split(self.x, np.cumsum(self.site_scores["train_rows"])[:-1])
        if (
            labels
            and self.summary.get("classes")
            and (labels.originals or labels.dtype is not None)
        ):
            self._classes = restored(self._linear().classes, labels.originals, labels.dtype)

    def plot(self, score: str | None = None, against: str = "rounds", ax: Any = None) -> Any:
        """Draws one column of the history against another on matplotlib's axes, and returns those."""
        labels = {"run": 0, "solver": self.summary["solver"], "status": self.status}
        columns = _columns([labels] * len(self.history["rounds"])) | self.history
        return curves(columns, [], score, against, ax)

    @cached_property
    def report(self) -> str:
        """A page of HTML with the run's figures."""
        return self._solved.report()

    @cached_property
    def site_scores(self) -> Columns:
        """For a model of rows, its scores on each agent's own rows."""
        return self._table("site_scores")

    @cached_property
    def feature_weights(self) -> Columns:
        """For a linear model, each feature's name, penalty and weights."""
        return self._table("feature_weights")

    @cached_property
    def terms(self) -> Columns:
        """For an additive model, each term's penalty and degrees of freedom."""
        return self._table("terms")

    @cached_property
    def curves(self) -> Columns:
        """For an additive model, each column's effect at some of its values, with a 95% band."""
        return self._table("curves")

    @cached_property
    def site_effects(self) -> Columns:
        """For an additive model, what each site adds to the intercept and to the slopes."""
        return self._table("site_effects")

    @cached_property
    def effects(self) -> Columns:
        """For a model of a table, each term's effect in its own units, with a 95% interval."""
        return self._table("effects")

    @cached_property
    def performance(self) -> Columns:
        """The scores on test rows and in `folds`, over all rows and at each site."""
        return self._table("performance")

    @cached_property
    def worth(self) -> Columns:
        """For each site, the joint model's gain over one of its own rows alone."""
        return self._table("worth")

    @cached_property
    def calibration(self) -> Columns:
        """Held-out rows in bins, with what was predicted and observed in each."""
        return self._table("calibration")

    @cached_property
    def roc(self) -> Columns:
        """With two classes, the sensitivity and specificity at each threshold."""
        return self._table("roc")

    @cached_property
    def confusion(self) -> Columns:
        """The held-out rows of each class, by their likeliest class."""
        return self._table("confusion")

    def _table(self, name: str) -> Columns:
        # A pickle has all tables that its release knew.
        return _columns(json.loads(self._solved.table(name))) if self._solved else {}

    @cached_property
    def suspects(self) -> Columns:
        """For cleaning, each agent's training rows, most suspect first. `row` counts from 0."""
        return self._table("suspects")

    @cached_property
    def _model(self) -> Model | None:
        return Model(self._solved.model()) if "classes" in self.summary else None

    def _linear(self) -> Model:
        if self._model is None:
            raise InputError("only regularization, additive and cleaning give a model of rows")
        return self._model

    def _site_name(self, site: str | int | None) -> str | None:
        in_list = f"train[{site}]"
        return (
            None
            if site is None
            else in_list
            if in_list in self.site_scores.get("site", np.empty(0)).tolist()
            else str(site)
        )

    def predict(
        self, X: Any, site: str | int | None = None, threshold: float | None = None
    ) -> NDArray[Any]:
        """The label or amount for each row of an array, frame or sparse matrix.

        An additive model adds the effects of the site in each row's column of sites, or of `site`: a
        name, a training file, or a position in the list of `train`. Of two classes the second is
        answered if its probability is above `threshold`, which is 0.5 by default.
        """
        if threshold is None:
            return self._linear().apply(X, self._classes, self._site_name(site))[0]
        classes = self._linear().classes if self._classes is None else self._classes
        if len(classes) != 2:
            raise InputError("threshold needs a model of two classes")
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"threshold must be from 0 to 1: got {threshold!r}")
        return np.asarray(classes[(self.predict_proba(X, site)[:, 1] > threshold).astype(int)])

    def predict_proba(self, X: Any, site: str | int | None = None) -> Floats:
        """The probability of each of `summary["classes"]` for each row."""
        if len(self._linear().classes) == 0:
            raise InputError("a regression has no probabilities")
        return self._linear().apply(X, None, self._site_name(site))[1]

    def __getstate__(self) -> dict[str, Any]:
        tables = ("site_scores", "feature_weights", "suspects", "terms", "curves", "site_effects")
        of_study = ("effects", "performance", "worth", "calibration", "roc", "confusion")
        lazy = ("report", "_model", *tables, *of_study)
        state = vars(self) | {name: getattr(self, name) for name in lazy}
        return _pickle.stamped(state | {"_solved": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_pickle.opened(state))

    def __repr__(self) -> str:
        scores = ("test_accuracy", "test_rmse", "test_deviance", "test_concordance")
        shown = ("solver", "status", "rounds", "validation_loss", *scores)
        parts = (f"{key}={self.summary[key]!r}" for key in shown if key in self.summary)
        return f"Result({', '.join(parts)})"

    def _repr_html_(self) -> str:
        return _framed(self.report)


class Comparison:
    """The runs of `compare`. In a notebook it shows its report.

    Attributes:
        runs: How each run ended, as columns for `pandas.DataFrame`.
        history: The same for each scoring of each run.
        is_complete: False if it was interrupted, and so lacks some runs.
        report: A page of HTML with the figures.
    """

    __module__ = "bilevel"
    # The columns that tell variants apart, for a pickle that does not list them.
    _settings: tuple[str, ...] = ("topology", "step")

    def __init__(self, facts: dict[str, Any], report: str) -> None:
        summary = facts["summary"]
        self.runs: Columns = _columns(summary["runs"])
        self.history: Columns = _columns(facts["history"])
        self.is_complete: bool = len(summary["runs"]) == summary["planned_runs"]
        self.report: str = report
        self._text: str = facts["text"]
        labels = (key for run in summary["runs"] for key in takewhile("status".__ne__, run))
        self._settings = tuple(key for key in dict.fromkeys(labels) if key not in ("run", "seed"))

    def plot(self, score: str | None = None, against: str = "rounds", ax: Any = None) -> Any:
        """As `Result.plot`. A line is the mean over the seeds, and its band is their range."""
        settings = [key for key in self._settings if key in self.history]
        return curves(self.history, settings, score, against, ax)

    def __getstate__(self) -> dict[str, Any]:
        return _pickle.stamped(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_pickle.opened(state))

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return _framed(self.report)
