"""Linear models for scikit-learn, whose penalties are tuned by agents that share no rows."""

import warnings
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("the estimators need scikit-learn 1.6 or later") from error

from . import _native, _pickle, _rows
from ._errors import InputError
from ._request import Request
from ._sites import checked_weights, rows_by_site, warning_of_weights
from ._solve import conclude, interruptible, warn
from ._tree import Floats

Fitted = TypeVar("Fitted", bound="_Estimator")

DEFAULT_AGENTS = 5
# The least that leaves an agent a row to validate on, with a fifth set aside.
ROWS_PER_AGENT = 5

PARAMETERS = """

    The agents tune the penalty on a fifth of their rows, on several such splits if the rows are
    few, and then fit the weights on all rows. X may be an array, a sparse matrix or a data frame.
    Dense features are scaled, NaN is imputed, and a frame's columns of text are categories.

    Args:
        agents: How many agents get a random part of the rows, if `fit` is given no `sites`.
        topology: Who talks to whom, as for `bilevel run`.
        penalty: "shared", "per-feature" or, by default, "shrunk": per feature, but drawn toward a
            shared one where the rows are few.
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
        summary_: The summary of the last run that tuned the penalty.
"""


class _Estimator(BaseEstimator):  # type: ignore[misc]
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return _pickle.stamped(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_pickle.opened(state))

    @warning_of_weights
    def fit(self: Fitted, X: Any, y: Any, sites: Any = None, sample_weight: Any = None) -> Fitted:
        """Learns from the rows. `sites` names the site that holds each; each site is an agent.

        `sample_weight` says how much each row counts, in training and in validation.
        """
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        X = self._checked(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        if isinstance(sites, str):
            raise InputError(f"sites must hold each row's site, as X.pop({sites!r}) would")
        check_consistent_length(X, y, sites)
        weights = checked_weights(sample_weight, len(y))
        if weights is not None:
            kept = np.flatnonzero(weights)
            X, y, weights = getattr(X, "iloc", X)[kept], y[kept], weights[kept]
            sites, weights = (
                sites if sites is None else np.ravel(sites)[kept],
                weights / weights.mean(),
            )
        if len(y) < 2:
            raise InputError("tuning needs 2 rows or more, and got 1 sample")
        targets, loss = self._targets(y, weights)
        parts = self._parts(X, targets, sites, weights)
        seed = int(check_random_state(self.random_state).randint(2**31))
        settings = {
            "train": parts,
            "agents": min(self.agents, max(len(y) // ROWS_PER_AGENT, 1))
            if sites is None
            else len(parts),
            "loss": loss,
            "no_intercept": not self.fit_intercept,
            "seed": seed,
        } | {
            key: getattr(self, key)
            for key in ("topology", "penalty", "scale", "rounds", "precision", "device", "threads")
        }

        request = Request(None, settings)
        with interruptible() as stop:
            runs = _native.tune_and_refit(request.native, stop)
        (tuned, notes), (result, _) = conclude(runs[0], request), conclude(runs[-1], request)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        self.summary_ = tuned.summary
        # A site may well lack a class, and the notes know classes only by their indices.
        warn(note for note in notes if "`merge`" not in note)
        if result.status == "budget":
            advice = "allow more rounds, or scale the features"
            warnings.warn(f"the weights have not converged; {advice}", ConvergenceWarning, 3)
        self._model = result._linear()
        self.features_ = np.array(self._model.features, object)
        self.penalties_ = result.feature_weights["penalty"][: len(self.features_)]
        self._set_weights(result.y)
        return self

    def _targets(self, y: NDArray[Any], weights: Floats | None) -> tuple[Floats, str]:
        raise NotImplementedError

    def _checked(self, X: Any, reset: bool) -> Any:
        if _rows.is_frame(X) and 0 not in X.shape:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )

    def _parts(
        self, X: Any, targets: Floats, sites: Any, weights: Floats | None
    ) -> list[_native.Arrays]:
        self._columns = list(X.columns) if _rows.is_frame(X) else None
        self._is_sparse = _rows.is_sparse(X)
        if sites is None:
            return [_rows.table("X", X, targets, as_is=True, weights=weights)]
        return [
            _rows.table(
                f"site {name}",
                getattr(X, "iloc", X)[rows],
                targets[rows],
                as_is=True,
                weights=None if weights is None else weights[rows],
            )
            for name, rows in rows_by_site(sites)
        ]

    def _set_weights(self, y: Floats) -> None:
        count, scaling = len(self.features_), self._model.scaling
        self.coef_ = y[:, :count] / (scaling["deviation"] if scaling else 1)
        offset = self.coef_ @ scaling["mean"] if scaling else 0
        self.intercept_ = y[:, count:].sum(axis=1) - offset

    def _apply(self, X: Any) -> tuple[NDArray[Any], Floats]:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        # The rows take the form of those that the model learned from.
        if self._columns is None and _rows.is_frame(X):
            X = X.to_numpy()
        elif not _rows.is_frame(X) and not self._is_sparse:
            X = X.toarray() if _rows.is_sparse(X) else X
            X = X if self._columns is None else _Frame(self._columns, X)
        return self._model.apply(X)


class _Frame:
    """An array under the names of its columns."""

    dtypes = None

    def __init__(self, columns: list[Any], values: NDArray[Any]) -> None:
        self.columns, self.iloc = columns, values

    def __len__(self) -> int:
        return len(self.iloc)


class BilevelClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = "Logistic or softmax regression with a tuned ridge penalty." + PARAMETERS
    __module__ = "bilevel"

    def _targets(self, y: NDArray[Any], weights: Floats | None) -> tuple[Floats, str]:
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            among = "" if weights is None else " among the rows that have a weight"
            raise InputError(f"there is only one class{among}, {self.classes_.tolist()[0]!r}")
        return indices.astype(np.float64), "logistic" if len(self.classes_) == 2 else "softmax"

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        indices = self._apply(X)[0]
        classes: NDArray[Any] = self.classes_[indices]
        return classes

    def predict_proba(self, X: Any) -> Floats:
        """For each row, the probability of each of `classes_`."""
        return self._apply(X)[1]


class BilevelRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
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

    def predict(self, X: Any) -> Floats:
        """The amount for each row."""
        amounts: Floats = self._apply(X)[0] + self._offset
        return amounts
