"""Additive models for scikit-learn, with curves and site effects."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length

from . import _native, _rows
from ._estimator import DEFAULT_AGENTS, Classifier, Estimator, site_name, take
from ._request import Request
from ._sites import rows_by_site
from ._solve import conclude, interruptible, warn
from ._tree import Floats

PARAMETERS = """

    Each numeric column gets a curve, each column of text an effect for each category, and each site
    effects of its own. Their penalties maximize the evidence, so all rows train and nothing is random.
    A `sample_weight` of whole numbers counts rows; any other is scaled to a mean of 1.

    Args:
        agents: How many agents get a part of the rows, if `fit` is given no `sites`.
        topology: Who talks to whom, as for `bilevel run`.
        site_effects: "none", "intercept" or "slopes". By default sites get intercepts, and slopes
            on clear evidence.
        threads: All cores by default. They never change a result.

    Attributes:
        terms_: Each term's penalty and degrees of freedom, as columns for `pandas.DataFrame`.
        curves_: Likewise each column's effect at some of its values, with a 95% band.
        site_effects_: Likewise what each site adds to the intercept and to the slopes.
        effects_: Likewise each term in one number, with its interval.
        summary_: The summary of the run.
"""


class _Additive(Estimator):
    _problem = "additive"

    def __init__(
        self,
        *,
        agents: int = DEFAULT_AGENTS,
        topology: str = "ring",
        site_effects: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.agents, self.topology = agents, topology
        self.site_effects, self.threads = site_effects, threads

    def _scaled(self, weights: Floats) -> Floats:
        return weights if np.all(weights % 1 == 0) else super()._scaled(weights)

    def _settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("topology", "site_effects", "threads")}

    def _learn(self, request: Request) -> None:
        with interruptible() as stop:
            result, notes = conclude(_native.solve(request.native, stop, None, None), request)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        warn(note for note in notes if "`merge`" not in note)
        if result.status != "converged":
            warnings.warn(f"the run ended as {result.status}", ConvergenceWarning, 4)
        self._model, self.summary_ = result._linear(), result.summary
        self.effects_ = result.effects
        self.terms_, self.curves_, self.site_effects_ = (
            result.terms,
            result.curves,
            result.site_effects,
        )

    def _apply_at(self, X: Any, sites: Any, part: int) -> NDArray[Any]:
        """The predictions or the probabilities, with the effects of each row's site."""
        if sites is None or np.ndim(sites) == 0:
            return self._apply(X, None if sites is None else site_name(sites))[part]
        X = X if _rows.is_frame(X) else X.tocsr() if _rows.is_sparse(X) else np.asarray(X)
        check_consistent_length(X, sites)
        groups = rows_by_site(sites)
        each = [self._apply(take(X, rows), site_name(site))[part] for site, rows in groups]
        order = np.argsort(np.concatenate([rows for _, rows in groups]))
        return np.asarray(np.concatenate(each)[order])


class AdditiveClassifier(Classifier, _Additive):
    __doc__ = "Logistic or softmax regression on curves, categories and site effects." + PARAMETERS
    __module__ = "bilevel"

    def predict(self, X: Any, sites: Any = None) -> NDArray[Any]:
        """The likeliest class of each row. `sites` names the site of each row, or of all."""
        indices = self._apply_at(X, sites, 0)
        return np.asarray(self.classes_[indices])

    def predict_proba(self, X: Any, sites: Any = None) -> Floats:
        """For each row, the probability of each of `classes_`."""
        return self._apply_at(X, sites, 1)


class AdditiveRegressor(RegressorMixin, _Additive):  # type: ignore[misc]
    __doc__ = "Least squares on curves, categories and site effects." + PARAMETERS
    __module__ = "bilevel"

    def _targets(self, y: NDArray[Any], weights: Floats | None) -> tuple[Floats, str]:
        return y.astype(np.float64), "squared"

    def predict(self, X: Any, sites: Any = None) -> Floats:
        """The amount for each row. `sites` names the site of each row, or of all."""
        return self._apply_at(X, sites, 0)
