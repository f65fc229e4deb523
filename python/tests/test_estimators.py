import pickle

import numpy as np
import pandas as pd
import pytest
from bilevel import BilevelClassifier, BilevelRegressor, solve
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")


@pytest.mark.parametrize("estimator", [BilevelClassifier, BilevelRegressor])
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator(rounds=300))


def test_the_weights_are_those_of_the_pooled_rows_under_the_tuned_penalty():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours = BilevelRegressor(precision="f64").fit(X, y, sites=np.where(X[:, 0] > 60, "old", "young"))

    def penalized(model):
        """Dividing each feature by the root of its penalty leaves a penalty of 1 on all."""
        roots = np.sqrt(ours.penalties_)
        return make_pipeline(StandardScaler(), FunctionTransformer(lambda X: X / roots), model)

    pooled = penalized(Ridge(len(y))).fit(X, y)
    assert ours.summary_["agents"] == 2
    assert ours.predict(X) == pytest.approx(pooled.predict(X), rel=1e-5)
    assert X @ ours.coef_ + ours.intercept_ == pytest.approx(ours.predict(X))

    X, y = datasets.load_wine(return_X_y=True)
    ours = BilevelClassifier(precision="f64").fit(X, y)
    model = LogisticRegression(C=1 / len(y), tol=1e-10, max_iter=10_000)
    expected = penalized(model).fit(X, y).predict_proba(X)
    assert ours.predict_proba(X) == pytest.approx(expected, abs=1e-4)


def test_it_cross_validates_like_ridge_in_a_pipeline():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours, theirs = (
        cross_val_score(
            make_pipeline(PolynomialFeatures(1), own), X, y, scoring="neg_root_mean_squared_error"
        )
        for own in (BilevelRegressor(), RidgeCV())
    )
    assert ours.mean() / theirs.mean() < 1.02


def test_a_frame_may_have_text_and_gaps_and_the_model_pickles():
    pumps = pd.read_csv(ROOT / "examples/pumps/north.csv").drop(columns="pump")
    X, y = pumps.drop(columns="state"), pumps["state"] == "fine"
    fitted = BilevelClassifier().fit(X, y)
    assert fitted.score(X, y) > 0.75 and "cooling=air" in fitted.features_
    restored = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(restored.predict_proba(X.convert_dtypes()), fitted.predict_proba(X))


def test_rows_may_come_in_another_form_than_in_training():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    forms = X, X.to_numpy(), sparse.csr_array(X)
    for trained in forms:
        fitted = BilevelClassifier(rounds=100).fit(trained, y)
        with pytest.warns(UserWarning, match="feature names"):
            first, *others = [fitted.predict_proba(own) for own in forms]
        assert all(own == pytest.approx(first) for own in others)


def test_nearly_separable_classes_never_make_the_solver_diverge():
    X, y = datasets.load_wine(return_X_y=True)
    *_, (rows, _) = KFold(shuffle=True, random_state=0).split(X)
    for seed in range(70, 100):
        assert solve(train=(X[rows], y[rows]), seed=seed).summary["validation_loss"] < 1


def test_no_intercept_means_none_and_a_short_budget_is_warned_of():
    X = 5 + np.random.default_rng(0).normal(size=(90, 3))
    fitted = BilevelRegressor(fit_intercept=False).fit(X, X @ [1, 2, 0])
    assert fitted.intercept_ == 0 and fitted.coef_ == pytest.approx([1, 2, 0], abs=0.02)
    with pytest.warns(ConvergenceWarning):
        BilevelRegressor(rounds=3).fit(X, X[:, 0])
