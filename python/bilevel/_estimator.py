"""What the estimators for scikit-learn share: checking rows, and giving them to the agents."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("the estimators need scikit-learn 1.6 or later") from error

from . import _native, _pickle, _rows
from ._errors import InputError
from ._model import Model
from ._request import Request
from ._sites import checked_weights, rows_by_site, warning_of_weights
from ._tree import Floats

Fitted = TypeVar("Fitted", bound="Estimator")

DEFAULT_AGENTS = 5
# The least that leaves an agent a row to validate on, with a fifth set aside.
ROWS_PER_AGENT = 5


def site_name(site: Any) -> str:
    return f"site {site}"


def take(X: Any, rows: NDArray[np.intp]) -> Any:
    return getattr(X, "iloc", X)[rows]


class Estimator(BaseEstimator):  # type: ignore[misc]
    agents: int
    _problem: str | None = None
    _model: Model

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
            X, y, weights = take(X, kept), y[kept], self._scaled(weights[kept])
            sites = sites if sites is None else np.ravel(sites)[kept]
        if len(y) < 2:
            raise InputError("tuning needs 2 rows or more, and got 1 sample")
        targets, loss = self._targets(y, weights)
        parts = self._parts(X, targets, sites, weights)
        agents = min(self.agents, max(len(y) // ROWS_PER_AGENT, 1)) if sites is None else len(parts)
        self._learn(
            Request(
                self._problem, {"train": parts, "agents": agents, "loss": loss} | self._settings()
            )
        )
        return self

    def _scaled(self, weights: Floats) -> Floats:
        shares = weights / weights.max()
        return np.asarray(shares / shares.mean())

    def _targets(self, y: NDArray[Any], weights: Floats | None) -> tuple[Floats, str]:
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def _learn(self, request: Request) -> None:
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
                site_name(name),
                take(X, rows),
                targets[rows],
                as_is=True,
                weights=None if weights is None else weights[rows],
            )
            for name, rows in rows_by_site(sites)
        ]

    def _apply(self, X: Any, site: str | None = None) -> tuple[NDArray[Any], Floats]:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        # The rows take the form of those that the model learned from.
        if self._columns is None and _rows.is_frame(X):
            X = X.to_numpy()
        elif not _rows.is_frame(X) and not self._is_sparse:
            X = X.toarray() if _rows.is_sparse(X) else X
            X = X if self._columns is None else _Frame(self._columns, X)
        return self._model.apply(X, None, site)


class _Frame:
    """An array under the names of its columns."""

    dtypes = None

    def __init__(self, columns: list[Any], values: NDArray[Any]) -> None:
        self.columns, self.iloc = columns, values

    def __len__(self) -> int:
        return len(self.iloc)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def _targets(self, y: NDArray[Any], weights: Floats | None) -> tuple[Floats, str]:
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            among = "" if weights is None else " among the rows that have a weight"
            raise InputError(f"there is only one class{among}, {self.classes_.tolist()[0]!r}")
        return indices.astype(np.float64), "logistic" if len(self.classes_) == 2 else "softmax"
