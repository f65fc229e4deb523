import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from bilevel import BilevelClassifier, BilevelRegressor, BilevelWarning, InputError, solve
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
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(checks, "the rows that tune the penalty are drawn at random")
    check_estimator(estimator(rounds=300), expected_failed_checks=expected)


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


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_equal_repeated_rows_at_a_fixed_penalty(form):
    X, y = datasets.load_diabetes(return_X_y=True)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    many, targets = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    scaled = many.std(axis=0) if form is np.asarray else 1

    ours = BilevelRegressor(precision="f64").fit(form(X), y, sample_weight=1e6 * counts)
    roots = scaled * np.sqrt(ours.penalties_)
    repeated = Ridge(len(many)).fit(many / roots, targets)
    assert ours.predict(form(X)) == pytest.approx(repeated.predict(X / roots), rel=1e-5)

    ours = BilevelClassifier(precision="f64").fit(form(X), y > 140, y % 2, sample_weight=counts)
    roots = scaled * np.sqrt(ours.penalties_)
    repeated = LogisticRegression(C=1 / len(many), tol=1e-12, solver="newton-cholesky")
    expected = repeated.fit(many / roots, targets > 140).predict_proba(X / roots)
    assert ours.predict_proba(form(X)) == pytest.approx(expected, abs=1e-5)


def test_weights_in_the_place_of_sites_are_noticed():
    X, y = datasets.load_diabetes(return_X_y=True)
    model, third = BilevelRegressor(), np.arange(len(y)) % 3
    with pytest.raises(InputError, match="fraction 0.5.*sample_weight="):
        model.fit(X, y, third / 2)
    for weights in third + 1, 1.0 * third, np.ones(len(y)):
        with pytest.warns(BilevelWarning, match="third argument"):
            model.fit(X, y, weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*third argument")
        assert model.fit(X, y, third).fit(X, y, sites=third + 1).summary_["agents"] == 3
    with pytest.raises(InputError, match="row 0 has the negative weight -1"):
        model.fit(X, y, sample_weight=third - 1)


@pytest.mark.parametrize("dtype", ["string", "Int64", "category", object])
@pytest.mark.parametrize("gap", [pd.NA, None, np.nan])
def test_a_missing_site_is_named(dtype, gap):
    X, y = datasets.load_diabetes(return_X_y=True)
    sites = pd.Series([1, 2, gap, *[1, 2, 3] * 19], dtype=dtype)
    with pytest.raises(InputError, match="row 2 has no site"):
        BilevelRegressor().fit(X[:60], y[:60], sites=sites)
