"""Linear models for scikit-learn, whose penalties are tuned by agents that share no rows."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from . import _native
from ._errors import BilevelError
from ._estimator import DEFAULT_AGENTS, Classifier, Estimator
from ._request import Request
from ._solve import conclude, interruptible, warn
from ._tree import Floats

PARAMETERS = """

    The agents tune the penalty on a fifth of their rows, on several such splits if the rows are
    few, and then fit the weights on all rows. X may be an array, a sparse matrix or a data frame.
    Dense features are scaled, NaN is imputed, and a frame's columns of text are categories.

    Args:
        agents: How many agents get a random part of the rows, if `fit` is given no `sites`.
        topology: Who talks to whom, as for `bilevel run`.
        penalty: "shared", "per-feature" or, by default, "shrunk": per feature, but drawn toward a
            shared one where the rows are few. "none" fits the plain model, with p-values.
        scale: "standard", "rms" or "none". By default dense rows are scaled.
        fit_intercept: Whether there is an intercept. It is not penalized.
        rounds: The budget of exchanges for each run: 10,000 by default.
        precision: "f32" or "f64", for the passes over the rows.
        device: "cpu" or, in a build with the feature, "gpu".
        threads: All cores by default. They never change a result.
        random_state: The seed of the splits.

    Attributes:
        features_: The name of each feature; a category has `column=category`.
        coef_: The weight of each feature, in its own units.
        intercept_: The intercept that goes with those.
        penalties_: Each feature's ridge penalty, on the scaled feature and the mean loss.
        effects_: For dense rows, each term's effect and interval, as columns for `pandas.DataFrame`.
        summary_: The summary of the run, with the status and scores of the last split that tuned.
"""


class _Linear(Estimator):
    def __init__(
        self,
        *,
        agents: int = DEFAULT_AGENTS,
        topology: str = "ring",
        penalty: str | None = None,
        scale: str | None = None,
        fit_intercept: bool = True,
        rounds: int | None = None,
        precision: str = "f32",
        device: str = "cpu",
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.agents, self.topology, self.penalty, self.scale = agents, topology, penalty, scale
        self.fit_intercept, self.rounds, self.precision = fit_intercept, rounds, precision
        self.device, self.threads, self.random_state = device, threads, random_state

    def _settings(self) -> dict[str, Any]:
        seed = int(check_random_state(self.random_state).randint(2**31))
        same = ("topology", "penalty", "scale", "rounds", "precision", "device", "threads")
        return {"no_intercept": not self.fit_intercept, "seed": seed, "refit": True} | {
            key: getattr(self, key) for key in same
        }

    def _learn(self, request: Request) -> None:
        with interruptible() as stop:
            try:
                solved = _native.solve(request.native, stop, None, None)
            except BilevelError:
                if stop.is_set():
                    raise KeyboardInterrupt from None
                raise
        result, notes = conclude(solved, request)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        self.summary_ = result.summary | result.summary.get("tuning", {})
        self.effects_ = result.effects
        # A site may well lack a class, and the notes know classes only by their indices.
        warn(note for note in notes if "`merge`" not in note)
        if result.status == "budget":
            advice = "allow more rounds, or scale the features"
            warnings.warn(f"the weights have not converged; {advice}", ConvergenceWarning, 4)
        self._model = result._linear()
        self.features_ = np.array(self._model.features, object)
        self.penalties_ = result.feature_weights["penalty"][: len(self.features_)]
        self._set_weights(result.y)

    def _set_weights(self, y: Floats) -> None:
        count, scaling = len(self.features_), self._model.scaling
        self.coef_ = y[:, :count] / (scaling["deviation"] if scaling else 1)
        offset = self.coef_ @ scaling["mean"] if scaling else 0
        self.intercept_ = y[:, count:].sum(axis=1) - offset


class BilevelClassifier(Classifier, _Linear):
    __doc__ = "Logistic or softmax regression with a tuned ridge penalty." + PARAMETERS
    __module__ = "bilevel"

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        indices = self._apply(X)[0]
        classes: NDArray[Any] = self.classes_[indices]
        return classes

    def predict_proba(self, X: Any) -> Floats:
        """For each row, the probability of each of `classes_`."""
        return self._apply(X)[1]


class BilevelRegressor(RegressorMixin, _Linear):  # type: ignore[misc]
    __doc__ = "Least squares with a tuned ridge penalty." + PARAMETERS
    __module__ = "bilevel"

    def _targets(self, y: NDArray[Any], weights: Floats | None) -> tuple[Floats, str]:
        # Centred targets keep their digits in single precision.
        targets = y.astype(np.float64)
        self._offset = float(np.average(targets, weights=weights)) if self.fit_intercept else 0.0
        return targets - self._offset, "squared"

    def _set_weights(self, y: Floats) -> None:
        super()._set_weights(y)
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0] + self._offset
        for column in self.effects_.keys() & {"estimate", "low", "high"}:
            self.effects_[column][0] += self._offset
        if "p_value" in self.effects_ and self.fit_intercept:
            # It is that of the centred targets.
            self.effects_["p_value"][0] = np.nan

    def predict(self, X: Any) -> Floats:
        """The amount for each row."""
        amounts: Floats = self._apply(X)[0] + self._offset
        return amounts
